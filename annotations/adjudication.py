"""The queue of comparisons that need a curator, and the rulings that settle them.

A ruling takes the place of a comparison's votes. It also holds for the comparison's twins: those with the same prompt
and the same two texts, whichever models wrote them.
"""

import json
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from django.db import transaction
from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q, QuerySet
from django.utils import timezone

from annotations import demand, ledger
from annotations.changes import REFIT
from annotations.keys import content_key
from annotations.models import Assignment, Comparison, Gold, Judgment, Response
from annotations.votes import WINNERS, Purpose, clean_reason, direction_of
from tiebreak.db import bulk
from tiebreak.errors import BadInput, Conflict
from tiebreak.jobs.queue import enqueue
from tiebreak.projects import audit
from tiebreak.projects.models import Project

LABELS = {"a": "A is better", "tie": "Tie", "both_bad": "Both are bad", "b": "B is better"}
# What a twin's ruling takes from its source.
COPIED_FIELDS = (
    *("project_id", "purpose", "graded", "both_bad", "count"),
    *("confidence", "reason", "time", "category", "metadata"),
)
Condition = Callable[[Project], Q]


@dataclass(frozen=True)
class Cause:
    """A reason for a comparison to be in the queue."""

    label: str
    condition: Condition


CAUSES: dict[str, Cause] = {}


def cause(name: str, label: str) -> Callable[[Condition], Condition]:
    """Register a function whose `Q` puts comparisons in the queue. It must not join to many rows: use `Exists`."""

    def register(condition: Condition) -> Condition:
        CAUSES[name] = Cause(label, condition)
        return condition

    return register


@cause("skipped", "Skipped")
def skipped(project: Project) -> Q:
    skips = Assignment.objects.filter(comparison=OuterRef("pk"), state=Assignment.State.SKIPPED, purpose=Purpose.VOTE)
    return Q(Exists(skips.exclude(annotator__in=ledger.left_out(project))))


def queue(project: Project, only: str = "") -> QuerySet[Comparison]:
    """Return the unsettled comparisons with any cause, or `only` one. They are by id, so a page reads few rows."""
    if only and only not in CAUSES:
        raise BadInput(f"The causes are: {', '.join(CAUSES)}.", field="cause")
    wanted = Q(*(each.condition(project) for name, each in CAUSES.items() if only in ("", name)), _connector=Q.OR)
    settled = ledger.has_ruling("pk") | ledger.has_active_gold("pk")
    return Comparison.objects.filter(wanted, ~settled, project=project, askable=True).order_by("pk")


def causes_of(project: Project, comparisons: list[Comparison]) -> dict[int, list[str]]:
    """Return the names of the causes that apply to each comparison, by its id."""
    tests = [ExpressionWrapper(each.condition(project), BooleanField()) for each in CAUSES.values()]
    rows = Comparison.objects.filter(pk__in=[each.pk for each in comparisons]).values_list("pk", *tests)
    return {pk: [name for name, holds in zip(CAUSES, met, strict=True) if holds] for pk, *met in rows}


@transaction.atomic
def rule(
    comparison: Comparison, winner: str, *, actor: str, reason: str = "", seen: int | None = None
) -> tuple[Judgment, bool]:
    """Settle a comparison and its twins, in place of their votes. Returns the ruling and whether it is new.

    `seen` is the ruling that the curator's page showed, or 0 for none. If given, no other is replaced.
    """
    if winner not in WINNERS:
        raise BadInput(f"The winner is one of: {', '.join(LABELS)}.", field="winner")
    reason, (twins, standing) = clean_reason(reason), _lock(comparison)
    if Gold.objects.filter(comparison=comparison, is_active=True).exists():
        raise Conflict("This comparison is gold. Change its gold answer instead.")
    if standing and (standing.winner, standing.reason) == (winner, reason):
        return standing, False
    _check_seen(standing, seen)
    _supersede(twins)
    ruling = Judgment.objects.create(
        project=comparison.project,
        key=secrets.token_hex(16),
        comparison=comparison,
        purpose=Purpose.RULING,
        preference=WINNERS[winner],
        graded=False,
        both_bad=winner == "both_bad",
        reason=reason,
        time=timezone.now(),
        category=comparison.prompt.category,
        metadata=json.dumps({"curator": actor}),
    )
    _after_change(ruling, twins, "rule on comparison", actor, reason)
    return ruling, True


@transaction.atomic
def withdraw(comparison: Comparison, *, actor: str, reason: str = "", seen: int | None = None) -> None:
    """Let the votes on a comparison and its twins decide again."""
    reason, (twins, standing) = clean_reason(reason), _lock(comparison)
    if standing is None:
        raise Conflict("This comparison has no ruling to withdraw.")
    _check_seen(standing, seen)
    _supersede(twins)
    _after_change(standing, twins, "withdraw ruling", actor, reason)


def _check_seen(standing: Judgment | None, seen: int | None) -> None:
    if standing and seen not in (None, standing.pk):
        ruled = f"{curator_of(standing)} ruled “{LABELS[standing.winner]}”"
        raise Conflict(f"While this page was open, {ruled}. Nothing was saved. Choose again to replace that ruling.")


def curator_of(ruling: Judgment) -> str:
    # An imported ruling's metadata may be any JSON.
    facts = json.loads(ruling.metadata or "{}")
    return str(facts.get("curator", "a curator")) if isinstance(facts, dict) else "a curator"


def rename_curator(project: Project, names: Collection[str], alias: str) -> None:
    """Replace these names by `alias` on every ruling, superseded ones included."""
    rulings = Judgment.with_hidden.filter(project=project, purpose=Purpose.RULING, metadata__contains='"curator"')
    for ruling in rulings:
        if curator_of(ruling) in names:
            renamed = json.loads(ruling.metadata) | {"curator": alias}
            rulings.filter(pk=ruling.pk).update(metadata=json.dumps(renamed))


def _twins_of(comparisons: Iterable[Comparison]) -> list[list[Comparison]]:
    """Return each of these comparisons in a group with all its twins."""
    groups: dict[object, list[Comparison]] = defaultdict(list)
    wanted = {_twin_key(one): one for one in comparisons}
    for chunk in bulk.chunks(wanted.values(), bulk.CHUNK // 4):
        hashes = {side.text_hash for one in chunk for side in (one.response_a, one.response_b)}
        sides = Response.objects.filter(prompt__in={one.prompt_id for one in chunk}, text_hash__in=hashes)
        asked = set(map(_twin_key, chunk))
        for one in _with_hashes(Comparison.objects.filter(response_a__in=sides, response_b__text_hash__in=hashes)):
            if _twin_key(one) in asked:
                groups[_twin_key(one)].append(one)
    return list(groups.values())


def settle_twins(project: Project, among: Sequence[int] | None = None) -> None:
    """Make the newest ruling among twins hold for them all, so that no two of them disagree.

    A twin without a ruling of its own gets a copy. Copies are derived: they come and go with their source.
    """
    standing = Judgment.objects.rulings().filter(project=project)
    if among is not None:
        standing = standing.filter(comparison__in=among)
    if not standing.exists():
        return
    with transaction.atomic():
        groups = _twins_of(_with_hashes(Comparison.objects.filter(pk__in=standing.values("comparison"))))
        rulings = {one.comparison_id: one for one in standing}
        changed = [pk for twins in groups for pk in _settle(twins, rulings)]
        for chunk in bulk.chunks(changed):
            demand.reset_wanted(project, Comparison.objects.filter(pk__in=chunk))


def _settle(twins: list[Comparison], rulings: dict[int, Judgment]) -> Iterable[int]:
    """Copy the newest ruling to each twin that lacks it, and yield the ids of those that change."""
    own = [(rulings[one.pk], one) for one in twins if one.pk in rulings and not rulings[one.pk].copy_of]
    source, ruled = max(own, key=lambda pair: pair[0].pk, default=(None, twins[0]))
    for twin in twins:
        held, orientation = rulings.get(twin.pk), 1 if twin.response_a.text_hash == ruled.response_a.text_hash else -1
        agrees = held and source and direction_of(held.preference) == orientation * direction_of(source.preference)
        if held and source and agrees and held.copy_of in (None, source.pk):
            continue
        if held:
            _supersede([twin.pk])
        if source:
            facts = {name: getattr(source, name) for name in COPIED_FIELDS}
            key, preference = content_key("twin", source.key, twin.key), orientation * source.preference
            copy = Judgment(key=key, comparison=twin, preference=preference, copy_of=source.pk, **facts)
            # An import that is under way may hold a ruling on it. Publishing that settles the twins again.
            Judgment.objects.bulk_create([copy], ignore_conflicts=True)
        yield twin.pk


def _with_hashes(comparisons: QuerySet[Comparison]) -> QuerySet[Comparison]:
    sides = ("response_a", "response_b")
    needed = ("key", "prompt", *(f"{side}__text_hash" for side in sides))
    return comparisons.select_related(*sides).only(*needed).order_by("pk")


def _twin_key(comparison: Comparison) -> object:
    """Return what twins share. Where both sides say the same, a ruling is about the models, and has no twins."""
    texts = frozenset((comparison.response_a.text_hash, comparison.response_b.text_hash))
    return (comparison.prompt_id, texts) if len(texts) == 2 else comparison.pk


def _supersede(comparisons: Sequence[int]) -> None:
    # Hidden ones too: a comparison has room for one ruling, and a killed import must not hold it.
    standing = Judgment.with_hidden.filter(ledger.IS_RULING, comparison__in=comparisons, superseded=False)
    bulk.delete(standing.exclude(copy_of=None))
    standing.update(superseded=True)


def _lock(comparison: Comparison) -> tuple[list[int], Judgment | None]:
    """Lock a comparison and its twins against other curators. Returns their ids, and its current ruling."""
    twins = [one.pk for group in _twins_of([comparison]) for one in group]
    list(Comparison.objects.filter(pk__in=twins).select_for_update(no_key=True).order_by("pk").values("pk"))
    return twins, Judgment.objects.rulings().filter(comparison=comparison).first()


def _after_change(ruling: Judgment, twins: list[int], action: str, actor: str, reason: str) -> None:
    project, pk = ruling.project, ruling.comparison_id
    settle_twins(project, twins)
    demand.reset_wanted(project, Comparison.objects.filter(pk__in=twins))
    details = {"comparison": pk, "winner": ruling.winner, "twins": [twin for twin in twins if twin != pk]}
    audit.record(project, actor, action, ruling.comparison, reason=reason, **details)
    enqueue(REFIT, project)
