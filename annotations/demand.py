"""How many votes each comparison has and wants, and whether the study as a whole has finished."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from django.db.models import Case, Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum, When
from django.db.models.functions import Coalesce, Least
from django.dispatch import receiver

from annotations import budget, ledger
from annotations.changes import REFIT, data_revision
from annotations.models import Annotator, Assignment, Comparison, Gold, Judgment, Pairing, Prompt, Response
from annotations.models.comparisons import REQUESTED, WANTS_VOTES, in_focus
from annotations.options import CollectingOptions
from annotations.votes import Purpose
from tiebreak.db import bulk
from tiebreak.db.queries import count_of, prepared
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.configuration import settings_changed
from tiebreak.projects.models import Project
from tiebreak.webhooks import events
from tiebreak.webhooks.models import Event

Row = TypeVar("Row")


def with_room(comparisons: QuerySet[Comparison, Row], now: datetime) -> QuerySet[Comparison, Row]:
    """Keep the comparisons whose votes and open leases are fewer than the votes that they want."""
    # Asked for the open ones by name, PostgreSQL would walk the index of all open leases for every comparison.
    closed = [state for state in Assignment.State if state != Assignment.State.OPEN]

    def held(path: str) -> Q:
        return Q(**{f"{path}purpose": Purpose.VOTE, f"{path}expires__gt": now}) & ~Q(**{f"{path}state__in": closed})

    as_pair = Assignment.objects.filter(held(""), comparison=OuterRef("pk"), is_ranking=False)
    in_ranking = Pairing.objects.filter(held("assignment__"), comparison=OuterRef("pk"))
    return comparisons.filter(wanted__gt=F("votes") + count_of(as_pair) + count_of(in_ranking))


def recount(project: Project, comparisons: QuerySet[Comparison], *, hidden_too: bool = False) -> None:
    """Set each comparison's `votes` from its judgments. The caller is in a transaction."""
    judgments = Judgment.with_hidden if hidden_too else Judgment.objects
    votes = judgments.filter(ledger.is_counted(project), superseded=False, comparison=OuterRef("pk"))
    total = votes.values("comparison").annotate(total=ledger.places_filled()).values("total")
    # Locked first, so that the count sees any vote that was being stored meanwhile.
    locked = comparisons.select_for_update(no_key=True).order_by("pk").values_list("pk", flat=True)
    for chunk in bulk.chunks(list(locked)):
        Comparison.with_hidden.filter(pk__in=chunk).update(votes=Coalesce(Subquery(total), 0))


def recount_for(annotator: Annotator) -> None:
    """Recount the comparisons of an annotator whose votes have left the results or come back, in a transaction."""
    recount(annotator.project, Comparison.objects.filter(pk__in=annotator.judgments.values("comparison")))


def reset_wanted(project: Project, comparisons: QuerySet[Comparison]) -> None:
    """Set `wanted` to the overlap, or to 0 for those that are gold, ruled on, settled or left by a retraction."""
    # What came as gold, such as the starter set, does not join the study when it is retired.
    came_as_gold = Gold.objects.filter(comparison=OuterRef("pk"), batch=OuterRef("batch"))
    gold = ledger.has_active_gold("pk") | Exists(came_as_gold.exclude(source=Gold.Source.PROMOTED))
    # A comparison that no import brings is open only if a pool could have drawn it, or a curator asked for it.
    a, b = (Response.objects.filter(pk=OuterRef(side)).exclude(batch=None) for side in ("response_a", "response_b"))
    drawn = (
        Exists(a) & Exists(b) & (Exists(a.filter(prompt__is_pool=True)) & Q(implied=False) | Q(queue_reason=REQUESTED))
    )
    closed = Q(askable=False) | gold | ledger.has_ruling("pk") | (Q(batch=None) & ~drawn)
    closed |= Q(triage=Comparison.Triage.SETTLED)
    comparisons.update(wanted=Case(When(closed, then=0), default=CollectingOptions.of(project).overlap))


@receiver(settings_changed)
def follow_settings(project: Project, changed: set[str], **signal: Any) -> None:
    """Bring the budget, the counts and the results into line with the settings that have changed."""
    if changed & {"budget_votes", "budget_money"}:
        budget.reconcile(project)
    if "max_overlap" in changed:
        ceiling = CollectingOptions.of(project).ceiling
        for page in bulk.pages(Comparison.with_hidden.filter(project=project, wanted__gt=ceiling)):
            with bulk.short_write():
                Comparison.with_hidden.filter(pk__in=[pk for (pk,) in page], wanted__gt=ceiling).update(wanted=ceiling)
    if "overlap" in changed:
        for page in bulk.pages(Comparison.with_hidden.filter(project=project, askable=True)):
            with bulk.short_write():
                reset_wanted(project, Comparison.with_hidden.filter(pk__in=[pk for (pk,) in page]))
    # Many settings affect results, and a refit that changes nothing is cheap.
    steers_queue = changed & {"strategy", "random_share", "batch_size", "pool_depth"}
    if (Comparison if steers_queue else Judgment).objects.filter(project=project).exists():
        enqueue(REFIT, project)


@dataclass(frozen=True)
class StudyProgress:
    comparisons: int
    open: int
    # Votes wanted, and those of them that are cast. Votes beyond what a comparison wants are in neither.
    wanted: int
    filled: int

    @property
    def percent(self) -> int:
        return 100 * self.filled // self.wanted if self.wanted else 100


def study_progress(project: Project) -> StudyProgress:
    """Count the votes wanted and cast. It reads every comparison, so it is too slow for the voting path."""
    totals = Comparison.objects.filter(project=project).aggregate(
        total=Count("pk"),
        short=Count("pk", filter=WANTS_VOTES),
        places=Sum("wanted", default=0),
        filled=Sum(Least("votes", "wanted", output_field=Comparison._meta.get_field("votes")), default=0),
    )
    return StudyProgress(totals["total"], totals["short"], totals["places"], int(totals["filled"]))


@prepared
def _any_wanted(project: int) -> QuerySet[Comparison, int]:
    return Comparison.objects.filter(WANTS_VOTES, project=project).values_list("pk", flat=True)[:1]


def pools_ran_dry(project: Project) -> bool:
    """Tell whether no comparison wants a vote in a project with pools, from which only a refit draws more."""
    return _any_wanted.first(project.pk) is None and Prompt.objects.filter(project=project, is_pool=True).exists()


def _why_finished(project: Project) -> str | None:
    """Return why the study has finished, or None. A project that only imported its votes ran no study."""
    if budget.votes_left(project) == 0:
        reason = "budget_spent"
    elif not Comparison.objects.filter(WANTS_VOTES, in_focus(project.pk), project=project).exists():
        reason = "no_votes_wanted"
    else:
        return None
    return reason if budget.collected(project).exists() else None


def finish_is_awaited(project: Project) -> bool:
    """Tell whether a webhook is due to hear that the study has finished, if a refit wants no more votes."""
    if not events.listeners(project, Event.STUDY_FINISHED) or events.has_reached(project, Event.STUDY_FINISHED):
        return False
    return _why_finished(project) is not None


def note_finish(project: Project, revision: str, figures: dict[str, int]) -> None:
    """Tell webhooks if the study has finished. Call it in a refit's last transaction, once the queue is refreshed."""
    reason = _why_finished(project)
    if reason is None:
        events.leave(project, Event.STUDY_FINISHED)
    # Only the last vote's id is compared. A vote that the refit did not see has queued another.
    elif data_revision(project).partition(".")[0] == revision.partition(".")[0]:
        events.reach(project, Event.STUDY_FINISHED, {"reason": reason, **figures})
