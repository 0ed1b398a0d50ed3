"""Facts that a project holds only once, so that a row which says otherwise is refused at its own line."""

from collections.abc import Callable
from functools import cached_property

from annotations.formats.rows import Row
from annotations.models import Annotator, Gold, Judgment, Purpose
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects.models import Project, Role

# The subject (an annotator's name or a comparison's key) under each topic, and what is said of it.
Facts = dict[tuple[str, str], str]
KINDS = {Annotator.Kind.PERSON.value: "a person", Annotator.Kind.MODEL.value: "a judge model"}
OBJECTIONS: dict[str, Callable[[str, str], str]] = {
    "kind": lambda name, kind: (
        f"{name!r} is {KINDS[kind]} in this project or earlier in this import, "
        "and a name cannot be both a person and a model; see --annotator-kind"
    ),
    "gold": lambda *_: (
        "this contradicts the gold answer that the comparison has in this project or earlier in this import; "
        "edit that one in the admin"
    ),
    "ruling": lambda *_: "the comparison has another ruling in this project or earlier in this import",
}


class Claims:
    def __init__(self, project: Project) -> None:
        self.project = project

    @cached_property
    def known(self) -> Facts:
        return _stored(self.project)

    def add(self, row: Row) -> None:
        """The first to say a thing is believed, so a second pass over the file gives the same verdicts."""
        claimed = _claimed(row)
        for (topic, subject), said in claimed.items():
            if (held := self.known.get((topic, subject), said)) != said:
                raise BadInput(OBJECTIONS[topic](subject, held))
        self.known.update(claimed)

    def confirm(self, project: Project) -> None:
        """The file was checked before its turn came, and another import may have got in between."""
        for (topic, subject), held in _stored(project).items():
            if self.known.setdefault((topic, subject), held) != held:
                raise Conflict(f"Nothing was imported: {OBJECTIONS[topic](subject, held)}.")


def _claimed(row: Row) -> Facts:
    if row.vote is None and row.gold is None:
        return {}
    facts: Facts = {}
    comparison = next(iter(row.pairs))
    if row.gold:
        facts["gold", comparison] = _winner(row.gold.direction, row.responses[0].key, row.responses[1].key)
    if row.vote and row.vote.annotator:
        facts["kind", row.vote.annotator] = row.vote.annotator_kind
    if row.vote and row.vote.purpose == Purpose.RULING:
        facts["ruling", comparison] = _winner(row.vote.preference, row.responses[0].key, row.responses[1].key)
    return facts


def _stored(project: Project) -> Facts:
    if project.pk is None:
        return {}
    members = project.members.exclude(role=Role.SERVICE).values_list("name", flat=True)
    facts: Facts = {("kind", name): Annotator.Kind.PERSON.value for name in members}
    kinds = Annotator.objects.filter(project=project).values_list("name", "kind")
    facts |= {("kind", name): kind for name, kind in kinds}
    keys = ("comparison__key", "comparison__response_a__key", "comparison__response_b__key")
    # Found through their own small index, not among all the project's votes.
    rulings = Judgment.with_hidden.filter(purpose=Purpose.RULING, superseded=False)
    answers = {
        "gold": Gold.objects.filter(project=project).values_list("direction", *keys),
        "ruling": Judgment.objects.current()
        .filter(project=project, pk__in=rulings.values("pk"))
        .values_list("preference", *keys),
    }
    for topic, rows in answers.items():
        facts |= {(topic, key): _winner(preference, a, b) for preference, key, a, b in rows}
    return facts


def _winner(preference: int, a: str, b: str) -> str:
    return a if preference > 0 else b if preference < 0 else ""
