"""Erasing a text from a project for good, or replacing it and keeping the votes."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Q

from annotations import budget, keys, ledger
from annotations.changes import REFIT, refit_lock
from annotations.crowds.anonymising import anonymise
from annotations.crowds.models import EntryLink, Worker
from annotations.formats.rows import erased_gold_key, erased_response_key
from annotations.models import Alias, Annotator, Assignment, Comparison, Gold, Judgment, Prompt, Response
from tiebreak import bulk
from tiebreak.erasure import places, residue
from tiebreak.erasure.needle import ERASED, Needle
from tiebreak.erasure.places import Hit, Place
from tiebreak.errors import BadInput
from tiebreak.files import retraction, uploads
from tiebreak.files.models import Imported
from tiebreak.files.provenance import sole_importer
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.models import Job, Status
from tiebreak.jobs.queue import enqueue
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable, tally

JOB = "erase"
LEARNERS = ("reward", "router", "controller")
PROMPTS = Place(
    Prompt, "prompts", content=["text", "chat"], remarks=["external_id", "category"], as_json=["chat"], teaches=LEARNERS
)
RESPONSES = Place(
    Response,
    "responses",
    content=["text", "tool_calls"],
    names=["model"],
    as_json=["tool_calls"],
    teaches=LEARNERS,
    erased_key=lambda row, lookup: erased_response_key(lookup(Prompt, row["prompt_id"])["key"], row["text_hash"]),
)
VOTES = Place(Judgment, "votes", remarks=["reason", "metadata", "external_id", "category"], as_json=["metadata"])
# These two are not rewritten. An annotator who is only a name in a file is anonymised, and an old name is forgotten.
ANNOTATORS = Place(Annotator, "annotators", remarks=["name"])
ALIASES = Place(Alias, "old names", remarks=["old"])
places.register(
    PROMPTS,
    RESPONSES,
    VOTES,
    Place(Comparison, "comparisons", remarks=["metadata", "external_id"], as_json=["metadata"]),
    Place(
        Gold,
        "gold explanations",
        remarks=["explanation"],
        erased_key=lambda row, lookup: erased_gold_key(lookup(Comparison, row["comparison_id"])["key"]),
    ),
    Place(Assignment, "reasons for skipping", remarks=["skip_reason"], project_path="annotator__project"),
    Place(EntryLink, "entry links", remarks=["name"], names=["consent"]),
    Place(Worker, "workers", names=["worker_id", "study_id", "session_id"]),
)


@dataclass(frozen=True)
class Order:
    """Either `containing` or `prompt` says what to erase."""

    containing: str = ""
    # The id that the prompt came with, or else its number here. `#12` is always the number.
    prompt: str = ""
    # None deletes what holds the text, and its votes.
    replace: str | None = None


def preview(project: Project, order: Order, progress: Progress = silent) -> dict[str, Any]:
    """Count what `erase` would reach, and change nothing."""
    return _Search(project, order, progress).report(erased=False)


def erase(
    project: Project, order: Order, *, actor: str, reason: str = "", progress: Progress = silent
) -> dict[str, Any]:
    """Remove the text from every table, stored file and cache of the project. It cannot be undone."""
    with sole_importer(project, progress), refit_lock(project, progress):
        found = _Search(project, order, progress)
        report = found.report(erased=True)
        # First, since a folder cannot roll back: a failure then leaves no file that the next try would not find.
        uploads.delete_uploads(project)
        with transaction.atomic():
            found.remove(actor)
            counts = {name: report[name] for name in ("prompts", "responses", "votes", "others")}
            action = "erased a text" if order.replace is None else "replaced a text"
            reason = found.needle.scrub(reason) if found.needle else reason
            audit.record_correction(project, actor, action, reason=reason, **counts)
            if ledger.standing(project).exists() or project.fits.exists():
                enqueue(REFIT, project)
    budget.reconcile(project)
    residue.compact(progress)
    return report


def start_erasure(project: Project, order: Order, *, actor: str, reason: str = "") -> Job:
    _needle_and_prompt(project, order)
    return enqueue(JOB, project, {"order": asdict(order), "actor": actor, "reason": reason})


def run_erasure(job: JobContext) -> dict[str, Any]:
    given = dict(job.arguments)
    if not given:
        # An earlier attempt removed the text, from this job too, and stopped before it had rewritten the files.
        residue.compact(job.progress)
        return {"summary": ["The text is erased."], "notes": []}
    return erase(job.project, Order(**given.pop("order")), progress=job.progress, **given)


class _Search:
    def __init__(self, project: Project, order: Order, progress: Progress) -> None:
        self.project, self.order = project, order
        self.needle, prompt = _needle_and_prompt(project, order)
        found = list(self._whole_prompt(prompt)) if prompt else []
        self.names: Counter[str] = Counter()
        # Another prompt or a response may say the same as one prompt, and was not asked for.
        everywhere = [one for one in places.all_places() if not (prompt and one in (PROMPTS, RESPONSES))]
        everywhere += [] if prompt else [ANNOTATORS, ALIASES]
        for done, place in enumerate(everywhere):
            progress(done, len(everywhere), f"Searching {place.label}")
            if self.needle:
                found += places.find(project, place, self.needle)
                self.names[place.label] += places.count_names(project, place, self.needle)
        # The jobs that ask for an erasure hold its text too.
        self.requests = {hit.pk for hit in found if hit.place.model is Job and hit.row["kind"] == JOB}
        members = {*project.members.values_list("name", flat=True)}
        at_work = {*Annotator.objects.filter(project=project).exclude(member=None).values_list("pk", flat=True)}
        self.hits = [
            hit
            for hit in found
            if not (hit.place.model is Job and hit.pk in self.requests)
            and not (hit.place is ANNOTATORS and (hit.pk in at_work or hit.row["name"] in members))
        ]

    def remove(self, actor: str) -> None:
        project, keep_rows = self.project, self.order.replace is not None
        places.remove(
            project, [hit for hit in self.hits if hit.place not in (ANNOTATORS, ALIASES)], keep_rows=keep_rows
        )
        rewritten = [hit for hit in self.hits if keep_rows or not hit.is_content]
        prompts, responses = _ids(rewritten, PROMPTS), _ids(rewritten, RESPONSES)
        _drop_derived(Response.objects.filter(_among("pk", responses) | _among("prompt", prompts)))
        keys.rekey(project, prompts=prompts, responses=responses)
        for hit in (hit for hit in self.hits if hit.place is ANNOTATORS):
            self._anonymise(hit, actor)
        project.aliases.filter(pk__in=_ids(self.hits, ALIASES)).delete()
        # One that has yet to start needs its text, and forgets it in its turn.
        for job in project.jobs.filter(kind=JOB).exclude(status=Status.WAITING):
            is_this = job.arguments.get("order") == asdict(self.order)
            if is_this or (job.pk in self.requests and not job.active):
                project.jobs.filter(pk=job.pk).update(arguments={}, error="", traceback="")
        residue.text_erased.send(Project, project=project, models={hit.place.model for hit in self.hits})

    def report(self, *, erased: bool) -> dict[str, Any]:
        removes = self.order.replace is None
        stored = [hit for hit in self.hits if not hit.copy]
        about = [hit for hit in stored if hit.is_content]
        prompts, responses = _ids(about, PROMPTS), _ids(about, RESPONSES)
        sides = _among("comparison__response_a", responses) | _among("comparison__response_b", responses)
        on_them = ledger.standing(self.project).filter(_among("comparison__prompt", prompts) | sides)
        mentioning = ledger.standing(self.project).filter(_among("pk", _ids(stored, VOTES)))
        reached = _among("pk", responses) | _among("prompt", prompts if removes else ())
        others = Counter(hit.place.label for hit in stored if hit.place not in (PROMPTS, RESPONSES, VOTES))
        others += Counter({"retracted rows": len(self.hits) - len(stored)})
        report = {
            "erased": erased,
            "prompts": len(_ids(stored, PROMPTS)),
            "responses": Response.objects.filter(reached).count(),
            "votes": (on_them | mentioning).count(),
            "votes_removed": on_them.count() * removes,
            "others": dict(others),
            "uploads": len(uploads.stored_names(self.project)),
            "versions": self._versions(),
            "backups": residue.backups_since(since) if (since := self._arrival(self.hits)) else [],
        }
        collected = on_them.exclude(assignment=None).count() * removes
        return report | {"summary": _summary(report, removes), "notes": list(self._notes(report, collected))}

    def _whole_prompt(self, prompt: Prompt) -> Iterator[Hit]:
        changes = {"text": storable(self.order.replace or ""), "chat": ""} if prompt.has_text else {}
        stored = Prompt.objects.filter(pk=prompt.pk)
        for row, copy in places.rows_with_copies(self.project, PROMPTS, stored, prompt.key):
            yield Hit(PROMPTS, row, changes, True, copy)

    def _anonymise(self, hit: Hit, actor: str) -> None:
        if annotator := Annotator.objects.filter(pk=hit.pk).first():
            anonymise(annotator, actor=actor)
        elif hit.copy:
            retraction.rewrite_copy(hit.copy, hit.row | {"name": f"anonymous-{hit.pk:010x}"})

    def _arrival(self, hits: Collection[Hit]) -> datetime | None:
        """Return the earliest moment at which the project may have held the text in these rows."""
        imported = dict(self.project.imports.values_list("pk", "created"))
        moments = (imported.get(hit.row.get("batch_id", 0)) or hit.row.get("created") for hit in hits)
        return min((moment or self.project.created for moment in moments), default=None)

    def _versions(self) -> list[dict[str, Any]]:
        found = []
        for kind in LEARNERS:
            if since := self._arrival([hit for hit in self.hits if kind in hit.place.teaches]):
                versions = self.project.versions.filter(kind=kind, created__gte=since).order_by("number")
                serving = set(versions.exclude(serving=None).values_list("number", flat=True))
                numbers = versions.values_list("number", flat=True)
                found += [{"kind": kind, "version": number, "active": number in serving} for number in numbers]
        return found

    def _notes(self, report: dict[str, Any], collected: int) -> Iterator[str]:
        if collected:
            yield f"Votes that were cast here leave the work report too, so pay for them first: {collected:,}."
        if report["uploads"]:
            yield f"Stored uploads and files of rejected rows all go, since any may hold it: {report['uploads']:,}."
        for label, count in (+self.names).items():
            yield f"The text is also in {count:,} of the names among {label}, which stay. Rename or anonymise those."
        if report["versions"]:
            names = (f"{one['kind']} {one['version']}{' (active)' * one['active']}" for one in report["versions"])
            yield f"These trained versions may have learned from it, and stay: {', '.join(names)}. Train them again."
        if report["backups"]:
            yield f"These backups may hold it: {', '.join(one['file'] for one in report['backups'])}."


def _needle_and_prompt(project: Project, order: Order) -> tuple[Needle | None, Prompt | None]:
    """Check the order. A prompt without a text gives no needle."""
    if bool(order.containing) == bool(order.prompt):
        raise BadInput("Give either a text to erase or a prompt's id.", field="containing")
    if order.containing:
        return Needle.checked(order.containing, order.replace), None
    prompt = _find_prompt(project, storable(order.prompt).strip())
    if order.replace is not None and not (prompt.has_text and order.replace.strip()):
        raise BadInput("Only a prompt that has a text can be replaced, and not by nothing.", field="replace")
    needle = Needle(prompt.text, order.replace or ERASED, whole=True) if prompt.text.strip() else None
    if needle and order.replace is not None and needle.pattern.search(order.replace):
        raise BadInput("The replacement is the prompt itself.", field="replace")
    return needle, prompt


def _find_prompt(project: Project, name: str) -> Prompt:
    prompts, number = Prompt.objects.filter(project=project).order_by("pk"), name.removeprefix("#")
    found = list(prompts.filter(external_id=name)[:5]) if name else []
    if len(found) > 1:
        numbers = ", ".join(f"#{one.pk}" for one in found)
        raise BadInput(f"Several prompts came with that id. Name one by its number: {numbers}.", field="prompt")
    if not found and number.isdecimal() and len(number) < 19:
        found = list(prompts.filter(pk=int(number)))
    if not found:
        raise BadInput(f"{project.slug} has no prompt {shorten(name)!r}.", field="prompt")
    return found[0]


def _summary(report: dict[str, Any], removes: bool) -> list[str]:
    counts = {name: report[name] for name in ("prompts", "responses", "votes")} | report["others"]
    if not any(counts.values()):
        return ["No row of the project holds this text."]
    done, would = ("Erased from", "Would erase from") if removes else ("Replaced in", "Would replace in")
    votes = f"Votes that go with it: {report['votes_removed']:,}." if report["votes_removed"] else "Every vote is kept."
    return [f"{done if report['erased'] else would}: {tally(counts)}.", votes]


def _drop_derived(responses: Any) -> None:
    """Delete what was worked out from these responses' texts, such as their style counts and rewards."""
    for field in bulk.references(Response):
        if not issubclass(field.model, Imported):
            bulk.delete(field.model._base_manager.filter(**{f"{field.name}__in": responses}))


def _ids(hits: Collection[Hit], place: Place) -> set[int]:
    return {hit.pk for hit in hits if hit.place is place and not hit.copy}


def _among(field: str, ids: Collection[int]) -> Q:
    return Q(**{f"{field}__in": bulk.listed(ids)})
