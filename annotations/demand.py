"""How many votes each comparison has and wants."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum, When
from django.db.models.functions import Coalesce, Least

from annotations import budget, ledger
from annotations.changes import REFIT
from annotations.models import Annotator, Comparison, Gold, Judgment, Response
from annotations.options import CollectingOptions
from tiebreak import bulk
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project


@dataclass(frozen=True)
class StudyProgress:
    comparisons: int
    open: int
    # Places wanted and filled; votes beyond a comparison's places are in neither.
    wanted: int
    filled: int

    @property
    def percent(self) -> int:
        return 100 * self.filled // self.wanted if self.wanted else 100


def study_progress(project: Project) -> StudyProgress:
    """Reads every comparison, so it is not for the voting path."""
    totals = Comparison.objects.filter(project=project).aggregate(
        total=Count("pk"),
        short=Count("pk", filter=Q(votes__lt=F("wanted"))),
        places=Sum("wanted", default=0),
        filled=Sum(Least("votes", "wanted", output_field=Comparison._meta.get_field("votes")), default=0),
    )
    return StudyProgress(totals["total"], totals["short"], totals["places"], int(totals["filled"]))


def recount(project: Project, comparisons: QuerySet[Comparison], *, hidden_too: bool = False) -> None:
    """Set `votes` from the judgments. The caller is in a transaction."""
    judgments = Judgment.with_hidden if hidden_too else Judgment.objects
    votes = judgments.filter(ledger.is_counted(project), superseded=False, comparison=OuterRef("pk"))
    total = votes.values("comparison").annotate(total=ledger.places_filled()).values("total")
    # Locked first, so that the count sees any vote that was being stored meanwhile.
    locked = comparisons.select_for_update(no_key=True).order_by("pk").values_list("pk", flat=True)
    for chunk in bulk.chunks(list(locked)):
        Comparison.with_hidden.filter(pk__in=chunk).update(votes=Coalesce(Subquery(total), 0))


def recount_for(annotator: Annotator) -> None:
    """After their votes have left the results, or come back. The caller is in a transaction."""
    recount(annotator.project, Comparison.objects.filter(pk__in=annotator.judgments.values("comparison")))


def reset_wanted(project: Project, comparisons: QuerySet[Comparison]) -> None:
    """Have these want the usual number of votes, or none if they are gold, ruled on or left from a retracted import."""
    # What came as gold, such as the starter set, does not join the study when it is retired.
    came_as_gold = Gold.objects.filter(comparison=OuterRef("pk"), batch=OuterRef("batch"))
    gold = ledger.has_active_gold("pk") | Exists(came_as_gold.exclude(source=Gold.Source.PROMOTED))
    # A comparison that no import brings is open only if a pool could have drawn it.
    in_pool = Response.objects.filter(prompt__is_pool=True).exclude(batch=None)
    drawn = Exists(in_pool.filter(pk=OuterRef("response_a"))) & Exists(in_pool.filter(pk=OuterRef("response_b")))
    closed = Q(askable=False) | gold | ledger.has_ruling("pk") | (Q(batch=None) & ~drawn)
    comparisons.update(wanted=Case(When(closed, then=0), default=CollectingOptions.of(project).overlap))


def follow_settings(project: Project, changed: set[str], **signal: Any) -> None:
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
    if "count_model_votes" in changed:
        for judge in Annotator.objects.filter(project=project, kind=Annotator.Kind.MODEL):
            with bulk.short_write():
                recount_for(judge)
    # Many settings bear on results, and a refit that changes nothing is cheap.
    steers_queue = changed & {"strategy", "random_share", "batch_size", "pool_depth"}
    if (Comparison if steers_queue else Judgment).objects.filter(project=project).exists():
        enqueue(REFIT, project)
