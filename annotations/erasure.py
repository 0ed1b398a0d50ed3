"""Erasing a text from a project for good, or replacing it and keeping the votes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, Model, OuterRef, Q, Subquery

from annotations import budget, ledger, rekeying, rewrites
from annotations.changes import REFIT, pause_voting, refit_lock
from annotations.crowds.anonymisation import anonymise
from annotations.exports.messages import exported_prompt_keys
from annotations.models import Alias, Annotator, Assignment, Comparison, Judgment, Prompt, Response
from annotations.models.annotators import names_in_use
from annotations.splits.sides import follow_erasure
from annotations.text_places import COMPARISONS, CONTROLLER, LEARNERS, PROMPTS, RESPONSES, VOTES
from tiebreak import chat
from tiebreak.chat import pictures_in
from tiebreak.db import bulk
from tiebreak.erasure import texts
from tiebreak.erasure.texts import Hit
from tiebreak.errors import BadInput
from tiebreak.files import pictures, retraction, uploads
from tiebreak.files.erased_texts import Erasures
from tiebreak.files.models import Erasure, Imported
from tiebreak.files.provenance import sole_importer
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job, Status
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import Needle, Place, all_places, text_erased
from tiebreak.text import PICTURE, shorten, storable, tally

JOB = "erase"
# A name that holds the text is not rewritten, but replaced by a pseudonym, so that no two names become one.
ANNOTATORS = Place(Annotator, "annotators", remarks=["name"])
ALIASES = Place(Alias, "old names", remarks=["old", "new"])
MODELS = Place(Response, "retracted models", remarks=["model"])
NAMES = (ANNOTATORS, ALIASES, MODELS)
WITH_EXTERNAL_IDS = (Prompt, Comparison, Judgment)


@dataclass(frozen=True)
class ErasureRequest:
    """What to erase: either every text `containing` a phrase, or one `prompt`."""

    containing: str = ""
    # The `prompt_id` that the prompt came with, or its number here, as in `#12`.
    prompt: str = ""
    # None deletes what holds the text, and its votes.
    replace: str | None = None


def preview(project: Project, request: ErasureRequest, progress: Progress = silent) -> dict[str, Any]:
    """Count what `erase` would reach, and change nothing."""
    found = _Matches(project, request, progress)
    report, removed = found.report(erased=False), found.removed()
    with transaction.atomic():
        report = _with_versions(project, report, removed)
        transaction.set_rollback(True)
    return report


def erase(
    project: Project, request: ErasureRequest, *, actor: str, reason: str = "", progress: Progress = silent
) -> dict[str, Any]:
    """Remove the text from every table, stored file and cache of the project. It cannot be undone."""
    with sole_importer(project, progress), refit_lock(project, progress):
        found = _Matches(project, request, progress)
        report = found.report(erased=True)
        # First, since a folder cannot roll back: a failure then leaves no file that the next try would not find.
        uploads.delete_uploads(project)
        with transaction.atomic():
            pause_voting(project)
            report = _with_versions(project, report, found.removed(), actor)
            found.remove(actor)
            if gone := pictures.sweep(project):
                report["summary"].append(f"Pictures that no other row shows went too: {gone:,}.")
            counts = {name: report[name] for name in ("prompts", "responses", "votes", "others")}
            action = "erased a text" if request.replace is None else "replaced a text"
            reason = found.needle.scrub(reason) if found.needle else reason
            audit.record_correction(project, actor, action, reason=reason, **counts)
            if ledger.standing(project).exists() or project.fits.exists():
                enqueue(REFIT, project)
    budget.reconcile(project)
    texts.compact(progress)
    return report


def start_erasure(project: Project, request: ErasureRequest, *, actor: str, reason: str = "") -> Job:
    _needle_and_prompt(project, request)
    return enqueue(JOB, project, {"order": asdict(request), "actor": actor, "reason": reason})


def run_erasure(job: JobContext) -> dict[str, Any]:
    given = dict(job.arguments)
    if not given:
        # An earlier attempt removed the text, from this job too, and stopped before it had rewritten the files.
        texts.compact(job.progress)
        return {"summary": ["The text is erased."], "notes": []}
    return erase(job.project, ErasureRequest(**given.pop("order")), progress=job.progress, **given)


queue.register(JOB, run_erasure, label="Erase a text")


class _Matches:
    """The rows of a project that hold the text, found once for both the report and the removal."""

    def __init__(self, project: Project, request: ErasureRequest, progress: Progress) -> None:
        self.project, self.request = project, request
        self.needle, self.prompt = _needle_and_prompt(project, request)
        found = list(self._whole_prompt(self.prompt)) if self.prompt else []
        self.names: Counter[str] = Counter()
        self.in_use = names_in_use(project)
        # Another prompt or a response may say the same as one prompt, and was not asked for.
        everywhere = [one for one in all_places() if not (self.prompt and one in (PROMPTS, RESPONSES))]
        everywhere += [] if self.prompt else NAMES
        for done, place in enumerate(everywhere):
            progress(done, len(everywhere), f"Searching {place.label}")
            if self.needle:
                found += filter(self._is_erasable, texts.find(project, place, self.needle, self.in_use))
                self.names[place.label] += texts.count_names(project, place, self.needle)
        if self.prompt and pictures_in(self.prompt.messages):
            found += self._pictured_copies(self.prompt, found)
        # The jobs that ask for an erasure hold its text too.
        self.own_jobs = {hit.pk for hit in found if hit.place.model is Job and hit.row["kind"] == JOB}
        self.hits = [hit for hit in found if not (hit.place.model is Job and hit.pk in self.own_jobs)]

    def remove(self, actor: str) -> None:
        """Delete or rewrite the rows. The caller holds the locks, in a transaction."""
        project, keep_rows = self.project, self.request.replace is not None
        erasures = self._remember()
        follow_erasure(project, self.hits, keep_rows=keep_rows)
        if not keep_rows:
            going = _ids([hit for hit in self.hits if hit.is_content], RESPONSES)
            rewrites.move_off(going, but_not=_ids([hit for hit in self.hits if "rewrite" in hit.changes], VOTES))
            _move_tasks_off(going)
        texts.remove(project, [hit for hit in self.hits if hit.place not in NAMES], keep_rows=keep_rows)
        rewritten = [hit for hit in self.hits if keep_rows or not hit.is_content]
        prompts, responses = _ids(rewritten, PROMPTS), _ids(rewritten, RESPONSES)
        _drop_derived(Response.objects.filter(_among("pk", responses) | _among("prompt", prompts)))
        rekeying.rekey(project, prompts=prompts, responses=responses)
        # Old names first, since anonymising forgets those of the annotator.
        for hit in reversed([hit for hit in self.hits if hit.place in NAMES]):
            self._give_pseudonym(hit, erasures, actor)
        # A job that has yet to start needs its text, and will forget it when it runs.
        for job in project.jobs.filter(kind=JOB).exclude(status=Status.WAITING):
            is_this = job.arguments.get("order") == asdict(self.request)
            if is_this or (job.pk in self.own_jobs and not job.active):
                project.jobs.filter(pk=job.pk).update(arguments={}, error="", traceback="")
        text_erased.send(Project, project=project, models={hit.place.model for hit in self.hits})

    def report(self, *, erased: bool) -> dict[str, Any]:
        """Count what the erasure reaches, with a summary and notes for the curator."""
        removes = self.request.replace is None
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
            "backups": texts.backups_since(since) if (since := self._first_stored(self.hits)) else [],
        }
        collected = on_them.exclude(answer=None).count() * removes
        summary = _summary(report, removes, only_names=bool(+self.names))
        if self.prompt and not erased:
            summary.insert(0, f"The prompt is {_describe_prompt(self.prompt)}.")
        return report | {"summary": summary, "notes": list(self._notes(report, collected))}

    def removed(self) -> list[retraction.Removed]:
        """List, for each kind of trained model, the rows that go or that lose something which it reads."""
        found = []
        for kind in LEARNERS:
            rows: dict[type[Model], set[int]] = defaultdict(set)
            for hit in self.hits:
                if self._is_read_by(hit, kind):
                    rows[hit.place.model].add(hit.pk)
            # A version knows a prompt or a response by the votes on it, since those keep their ids through a merge.
            rows[Judgment] |= self._votes_on(*(rows.pop(model, set()) for model in (Prompt, Response, Comparison)))
            found.append(retraction.Removed(kind, "a text was erased", rows))
        return found

    def _is_read_by(self, hit: Hit, kind: str) -> bool:
        if hit.is_content and self.request.replace is None:
            return True
        if hit.place in (VOTES, COMPARISONS):
            # The controller reads the tools on offer from their metadata.
            return kind == CONTROLLER and '"tools"' in hit.row["metadata"] and "metadata" in hit.changes
        return kind in hit.place.teaches and not hit.changes.keys().isdisjoint(hit.place.learned or hit.place.columns)

    def _votes_on(self, prompts: set[int], responses: set[int], comparisons: set[int]) -> set[int]:
        """Find the votes on any of these, the retracted ones too."""
        parents = {"prompt_id": prompts, "response_a_id": responses, "response_b_id": responses}
        on_them = Q(*(_among(column, ids) for column, ids in parents.items()), _connector=Q.OR)
        comparisons = {
            *comparisons,
            *Comparison.objects.filter(on_them).values_list("pk", flat=True),
            *retraction.copies_pointing_at(self.project, Comparison, **parents),
        }
        stored = Judgment.objects.filter(_among("comparison", comparisons)).values_list("pk", flat=True)
        return {*stored, *retraction.copies_pointing_at(self.project, Judgment, comparison_id=comparisons)}

    def _whole_prompt(self, prompt: Prompt) -> Iterator[Hit]:
        changes = {"text": storable(self.request.replace or ""), "chat": "", "tools": ""} if prompt.has_text else {}
        stored = Prompt.objects.filter(project=self.project, key=prompt.key)
        for row, copy in texts.rows_with_copies(self.project, PROMPTS, stored, prompt.key):
            yield Hit(PROMPTS, row, changes, True, copy)

    def _pictured_copies(self, prompt: Prompt, found: Collection[Hit]) -> Iterator[Hit]:
        """Find the logs that ask the same about the same pictures. They spell it without the pictures' marks."""
        if not (text := prompt.text.replace(PICTURE, "").strip()):
            return
        needle, known = Needle(text, self.request.replace, whole=True), {(hit.place.model, hit.pk) for hit in found}
        for place in (one for one in all_places() if one.pictures and one not in (PROMPTS, RESPONSES)):
            for hit in texts.find(self.project, place, needle):
                stored = "".join(hit.row[column] for column in place.pictures)
                if (place.model, hit.pk) not in known and all(key in stored for key in pictures_in(prompt.messages)):
                    yield hit

    def _is_erasable(self, hit: Hit) -> bool:
        """Tell whether a hit is more than a name that stays: a member's, or that of a model in use."""
        if hit.place is ANNOTATORS:
            return hit.pk not in self._member_annotators and hit.row["name"] not in self._member_names
        return hit.place not in NAMES or any(self._name_goes(hit, column) for column in hit.changes)

    def _name_goes(self, hit: Hit, column: str) -> bool:
        return (column == "old" and not hit.row["reused"]) or hit.row[column] not in self.in_use

    @cached_property
    def _member_annotators(self) -> set[int]:
        return {*Annotator.objects.filter(project=self.project).exclude(member=None).values_list("pk", flat=True)}

    @cached_property
    def _member_names(self) -> set[str]:
        return {*self.project.members.values_list("name", flat=True)}

    def _remember(self) -> Erasures:
        """Store the erasure, so that later imports repeat it."""
        erasures, prompt = Erasures(self.project), self.prompt
        replacement = None if self.request.replace is None else storable(self.request.replace)
        if prompt is None:
            erasures.remember(self.request.containing, replacement, Erasure.Scope.TEXT)
        else:
            erasures.remember(prompt.key, replacement, Erasure.Scope.PROMPT)
            if prompt.chat:
                # As the exports for training write it.
                for key in exported_prompt_keys(prompt.messages, prompt.tools):
                    erasures.remember(key, replacement, Erasure.Scope.PROMPT)
            if self.needle:
                erasures.remember(prompt.text, replacement, Erasure.Scope.VALUE)
        erasures.allow(replacement or "")
        return erasures

    def _give_pseudonym(self, hit: Hit, erasures: Erasures, actor: str) -> None:
        columns = [name for name in hit.changes if hit.place is ANNOTATORS or self._name_goes(hit, name)]
        names = {name: erasures.pseudonym(hit.row[name]) for name in columns}
        if hit.place is ALIASES:
            self.project.aliases.filter(kind=hit.row["kind"], old=names.get("old"), reused=False).delete()
            self.project.aliases.filter(pk=hit.pk).update(**names)
        elif hit.copy:
            retraction.change_copy(hit.place.model, hit.copy, names)
        else:
            # The pseudonym is taken if the name was erased before, and given again.
            alias = "" if names["name"] in self.in_use else names["name"]
            anonymise(Annotator.objects.get(pk=hit.pk), actor=actor, alias=alias)

    def _first_stored(self, hits: Collection[Hit]) -> datetime | None:
        """Return the earliest moment at which the project may have held the text in these rows."""
        imported = dict(self.project.imports.values_list("pk", "created"))
        moments = (imported.get(hit.row.get("batch_id", 0)) or hit.row.get("created") for hit in hits)
        return min((moment or self.project.created for moment in moments), default=None)

    def _notes(self, report: dict[str, Any], collected: int) -> Iterator[str]:
        if collected:
            yield f"Votes that were cast here leave the work report too, so pay for them first: {collected:,}."
        going = {(hit.place.model, hit.pk) for hit in self.hits}
        shown = pictures_in(self.prompt.messages) if self.prompt else []
        if others := pictures.rows_showing(self.project, shown, but_not=going):
            yield f"Its pictures stay for as long as other rows show them: {tally(others)}."
        if report["uploads"]:
            yield f"Stored uploads and files of rejected rows all go, since any may hold it: {report['uploads']:,}."
        for label, count in (+self.names).items():
            yield f"The text is also in {count:,} of the names among {label}, which stay. Rename or anonymise those."
        if report["backups"]:
            yield f"These backups may hold it: {', '.join(one['file'] for one in report['backups'])}."


def _with_versions(
    project: Project, report: dict[str, Any], removed: list[retraction.Removed], actor: str = ""
) -> dict[str, Any]:
    found = retraction.review_versions(project, actor=actor, removed=removed, dry_run=not report["erased"])
    return report | {"versions": found["versions"], "notes": found["notes"] + report["notes"]}


def _needle_and_prompt(project: Project, request: ErasureRequest) -> tuple[Needle | None, Prompt | None]:
    """Check the request, and return the text to search for and the prompt that it names. Either may be None."""
    if bool(request.containing) == bool(request.prompt):
        raise BadInput("Give either a text to erase or a prompt's id.", field="containing")
    if request.containing:
        return Needle.checked(request.containing, request.replace), None
    prompt = _find_prompt(project, storable(request.prompt).strip())
    if request.replace is not None and not (prompt.has_text and request.replace.strip()):
        raise BadInput("Only a prompt that has a text can be replaced, and not by nothing.", field="replace")
    needle = Needle(prompt.text, request.replace, whole=True) if prompt.text.replace(PICTURE, "").strip() else None
    if needle and request.replace is not None and needle.pattern.search(request.replace):
        raise BadInput("The replacement is the prompt itself.", field="replace")
    return needle, prompt


def _find_prompt(project: Project, name: str) -> Prompt:
    """Find the one prompt that `name` can mean, among the retracted ones too."""
    number = name.removeprefix("#")
    is_number = number.isdecimal() and len(number) < 19
    found = _prompts_with(project, "external_id", name) if name and not (is_number and name != number) else []
    if len(found) > 1:
        listed = "; ".join(map(_describe_prompt, found[:5]))
        raise BadInput(f"Several prompts came with that id. Name one by its number: {listed}.", field="prompt")
    if not found and is_number and (found := _prompts_with(project, "id", int(number))) and name == number:
        numbered = (model.objects.filter(project=project, external_id__regex="^[0-9]+$") for model in WITH_EXTERNAL_IDS)
        if any(rows.exists() for rows in numbered):
            raise BadInput(
                f"No prompt came with the prompt_id {name}, and the project's files have other ids that are numbers. "
                f"To erase {_describe_prompt(found[0])}, give '#{number}'.",
                field="prompt",
            )
    if not found:
        raise BadInput(f"{project.slug} has no prompt {shorten(name)!r}.", field="prompt")
    return found[0]


def _prompts_with(project: Project, column: str, value: str | int) -> list[Prompt]:
    stored = Prompt.objects.filter(project=project, **{column: value})
    clue = f'"{column}":{chat.to_json(value)}'
    rows = (row for row, _ in texts.rows_with_copies(project, PROMPTS, stored, clue) if row[column] == value)
    by_key: dict[str, Prompt] = {}
    for row in rows:
        by_key.setdefault(row["key"], Prompt(**row))
    return list(by_key.values())


def _describe_prompt(prompt: Prompt) -> str:
    return f"#{prompt.pk}, {str(prompt)!r}"


def _summary(report: dict[str, Any], removes: bool, *, only_names: bool) -> list[str]:
    counts = {name: report[name] for name in ("prompts", "responses", "votes")} | report["others"]
    if not any(counts.values()):
        return ["Only names hold this text." if only_names else "No row of the project holds this text."]
    done, would = ("Erased from", "Would erase from") if removes else ("Replaced in", "Would replace in")
    votes = f"Votes that go with it: {report['votes_removed']:,}." if report["votes_removed"] else "Every vote is kept."
    return [f"{done if report['erased'] else would}: {tally(counts)}.", votes]


def _move_tasks_off(responses: Collection[int]) -> None:
    """Move each task on these responses to the next comparison in its answer, so that its other votes outlive them."""
    erased = _among("comparison__response_a", responses) | _among("comparison__response_b", responses)
    rest = Judgment.objects.current().filter(~erased, answer__assignment=OuterRef("pk")).order_by("pk")
    moved = {name: Subquery(rest.values(name)[:1]) for name in ("comparison", "flipped")}
    Assignment.objects.filter(erased, Exists(rest)).update(**moved, merged=F("pk"))


def _drop_derived(responses: Any) -> None:
    """Delete what was computed from these responses' texts, such as their style counts and rewards."""
    for field in bulk.references(Response):
        if not issubclass(field.model, Imported):
            bulk.delete(field.model._base_manager.filter(**{f"{field.name}__in": responses}))


def _ids(hits: Collection[Hit], place: Place) -> set[int]:
    return {hit.pk for hit in hits if hit.place is place and not hit.copy}


def _among(field: str, ids: Collection[int]) -> Q:
    return Q(**{f"{field}__in": bulk.listed(ids)})
