"""Collecting votes between two models: asking their comparisons first, or only those until the test decides."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from annotations import demand, ledger
from annotations.changes import REFIT, refit_lock
from annotations.inherited_metadata import COMPARISON_COLUMNS, comparison_rows
from annotations.keys import comparison_key
from annotations.models import Comparison, Focus, Response
from annotations.models.annotators import aliases_of
from annotations.models.comparisons import IN_FOCUS, REQUESTED, REQUESTED_FIRST, WANTS_VOTES, default_priority
from learning.compare.engine.question import Question, Report
from learning.compare.reports import check_models, report_at_last_refit
from tiebreak.db import bulk
from tiebreak.db.locks import Busy, give_way
from tiebreak.errors import Conflict
from tiebreak.files.provenance import sole_importer
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.webhooks.events import emit
from tiebreak.webhooks.models import Event

# The most comparisons that are queued at once. A focus queues more when under a tenth of that are waiting.
AT_ONCE = 5000
COULD_BE_ASKED = WANTS_VOTES | Q(triage=Comparison.Triage.SETTLED, askable=True)
ANNOUNCED = ("a", "b", "verdict", "win_rate", "low", "high", "votes", "prompts", "margin")


def queue_pair(project: Project, a: str, b: str, *, actor: str, progress: Progress = silent) -> int:
    """Put the two models' comparisons at the head of the queue, making any that are missing. Return how many."""
    check_models(project, a, b)
    with _alone(project, progress):
        queued = _ask_first(project, a, b, REQUESTED_FIRST)
        with transaction.atomic():
            audit.record(project, actor, "queued comparisons", f"{a} against {b}", comparisons=queued)
    return queued


def start_collecting(project: Project, question: Question, *, actor: str, progress: Progress = silent) -> int:
    """Hand out only this pair until the sequential test decides, and then nothing. Return how many were queued."""
    a, b = question.a, question.b
    check_models(project, a, b)
    if question.where or question.plain or question.criterion:
        raise Conflict("Collecting goes by all the pair's overall votes, by trust. Give no filter, criterion or plain.")
    with _alone(project, progress):
        if (focus := focus_of(project)) and {focus.model_a, focus.model_b} != {a, b}:
            raise Conflict(f"The project collects for {focus.model_a} against {focus.model_b}. Release it first.")
        queued = _ask_first(project, a, b, IN_FOCUS)
        asked = {"model_a": a, "model_b": b, "margin": question.margin}
        report = report_at_last_refit(project, _question(Focus(**asked)), progress)
        with transaction.atomic():
            _record(Focus.objects.update_or_create(project=project, defaults=asked)[0], report)
            audit.record(project, actor, "began collecting", f"{a} against {b}", margin=question.margin)
    return queued


def release(project: Project, *, actor: str, pair: set[str] | None = None, progress: Progress = silent) -> None:
    """Go back to handing out every comparison. Those that were made only for the pair are no longer asked."""
    with refit_lock(project, progress):
        if (focus := focus_of(project)) is None:
            raise Conflict("The project does not collect for one pair.")
        if pair and pair != {focus.model_a, focus.model_b}:
            raise Conflict(f"The project collects for {focus.model_a} against {focus.model_b}. Name those two.")
        for page in bulk.pages(Comparison.objects.filter(project=project, priority__gt=IN_FOCUS), "key"):
            with bulk.short_write():
                _set_priorities(project, [(default_priority(key), "", pk) for pk, key in page])
        with transaction.atomic():
            audit.record(project, actor, "ended collecting", f"{focus.model_a} against {focus.model_b}")
            focus.delete()
            enqueue(REFIT, project)


def follow_focus(job: JobContext) -> None:
    """Run the sequential test, and stop or go on collecting as it says. The caller holds the refit lock."""
    project = job.project
    # A merge of the two models leaves nothing to test or to ask.
    if (focus := focus_of(project)) is None or focus.model_a == focus.model_b:
        return
    report = report_at_last_refit(project, _question(focus), job.progress)
    with job.commit():
        _record(focus, report)
    if focus.decided is None and not _waiting(project)[AT_ONCE // 10 :].exists():
        # An import that holds the lock ends with a refit, which comes here again.
        with suppress(Busy), sole_importer(project, give_way):
            _ask_first(project, focus.model_a, focus.model_b, IN_FOCUS)


def focus_of(project: Project) -> Focus | None:
    """Return the project's focus, under the names that its models have now."""
    if focus := Focus.objects.filter(project=project).first():
        focus.model_a, focus.model_b = current_names(project, focus.model_a, focus.model_b)
    return focus


def current_names(project: Project, *models: str) -> list[str]:
    renamed = aliases_of(project)["model"]
    return [renamed.get(name, name) for name in models]


def with_collecting(project: Project, report: Report) -> Report:
    """Add whether the project collects for this pair or, if more votes would help, how many could be queued."""
    a, b = report["a"], report["b"]
    if (focus := focus_of(project)) and {focus.model_a, focus.model_b} == {a, b}:
        return {**report, "collecting": state_of(focus)}
    if report["verdict"] != "undecided":
        return report
    short = sum(one.filter(COULD_BE_ASKED)[:AT_ONCE].count() for one in ledger.comparisons_between(project, a, b))
    return {
        **report,
        "queueable": min(short + _unpaired(project, a, b).values("prompt").distinct()[:AT_ONCE].count(), AT_ONCE),
    }


def state_of(focus: Focus) -> str:
    return "decided" if focus.decided else "collecting" if _waiting(focus.project).exists() else "exhausted"


def _question(focus: Focus) -> Question:
    return Question(focus.model_a, focus.model_b, margin=focus.margin, sequential=True, named=False)


def _record(focus: Focus, report: Report) -> None:
    """Store the test's result, and announce a new verdict. If later votes undo it, collecting goes on."""
    verdict = report["verdict"]
    focus.decided = None if verdict == "undecided" else focus.decided or timezone.now()
    if focus.decided and verdict != focus.announced:
        focus.announced, figures = verdict, dict(report)
        emit(focus.project, Event.COMPARE_DECIDED, {name: figures[name] for name in (*ANNOUNCED, "slices")})
    focus.save(update_fields=["decided", "announced"])


@contextmanager
def _alone(project: Project, progress: Progress) -> Iterator[None]:
    """Keep out refits, which reorder the queue, and imports, whose hidden rows may have the keys of new ones."""
    try:
        with refit_lock(project, progress), sole_importer(project, give_way):
            yield
    except Busy:
        raise Conflict("An import or a correction is under way. Try again when it has finished.") from None


def _waiting(project: Project) -> QuerySet[Comparison]:
    return Comparison.objects.filter(WANTS_VOTES, project=project, priority__gt=IN_FOCUS)


def _unpaired(project: Project, a: str, b: str) -> QuerySet[Response]:
    """Select A's responses to the prompts that B has answered too, and on which the two have no comparison."""
    shown = Response.objects.filter(has_text=True).exclude(batch=None)
    theirs = shown.filter(prompt=OuterRef("prompt"), model=b)
    pair = Q(response_a__model=a, response_b__model=b) | Q(response_a__model=b, response_b__model=a)
    met = Comparison.with_hidden.filter(pair, prompt=OuterRef("prompt"))
    return shown.filter(Exists(theirs), ~Exists(met), project=project, model=a, prompt__has_text=True)


def _ask_first(project: Project, a: str, b: str, band: float) -> int:
    """Raise the pair's waiting comparisons above the priority `band`, and return how many wait there.

    Their order is the shuffle of their keys, so that the prompts which get votes are a random sample.
    """
    _make_missing(project, a, b)
    # Those that no import brings want no votes unless they are requested.
    askable = [
        one.filter(COULD_BE_ASKED | Q(batch=None, askable=True)) for one in ledger.comparisons_between(project, a, b)
    ]
    below = [row for one in askable for row in one.filter(priority__lte=band).values_list("key", "pk")]
    for chunk in bulk.chunks(sorted(below)[:AT_ONCE], 500):
        with bulk.short_write():
            _set_priorities(project, [(band + 1 + default_priority(key), REQUESTED, pk) for key, pk in chunk])
    return sum(one.filter(WANTS_VOTES, priority__gt=band).count() for one in askable)


def _set_priorities(project: Project, rows: list[tuple[float, str, int]]) -> None:
    # In key order, like every other writer that locks several comparisons.
    bulk.update(Comparison, ("priority", "queue_reason"), sorted(rows, key=lambda row: row[-1]))
    changed = Comparison.objects.filter(pk__in=bulk.listed(row[-1] for row in rows))
    # A curator's request overrules the judges, or people would be asked only about the close calls.
    changed.exclude(triage="").update(triage=Comparison.Triage.RELEASED)
    demand.reset_wanted(project, changed.filter(Q(batch=None) | Q(votes=0)))


def _make_missing(project: Project, a: str, b: str) -> None:
    """Make one comparison on each prompt that both models have answered, and on which they have none."""
    prompts = dict.fromkeys(_unpaired(project, a, b).order_by("key").values_list("prompt", flat=True)[:AT_ONCE])
    for chunk in bulk.chunks(prompts, 500):
        sides: dict[int, dict[str, Any]] = {prompt: {} for prompt in chunk}
        responses = Response.objects.filter(prompt__in=chunk, model__in=(a, b), has_text=True).exclude(batch=None)
        for prompt, model, *response in responses.order_by("key").values_list("prompt", "model", "key", "pk"):
            sides[prompt].setdefault(model, response)
        pairs = {}
        for prompt, responded in sides.items():
            # In the order of the hashes, so that neither model is likelier to be A.
            (first_key, first), (second_key, second) = responded.values()
            pairs[comparison_key(first_key, second_key)] = (prompt, first, second)
        rows = comparison_rows(pairs)
        with bulk.short_write():
            bulk.insert(Comparison, COMPARISON_COLUMNS, rows, project=project)
