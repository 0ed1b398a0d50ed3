"""How many votes each comparison has and wants."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce, Least

from annotations.models import Comparison, Judgment
from annotations.options import CollectingOptions
from tiebreak import bulk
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


def recount(comparisons: QuerySet[Comparison], votes: QuerySet[Judgment] | None = None) -> None:
    """Set `votes` from the judgments. The caller is in a transaction."""
    votes = Judgment.objects.counted() if votes is None else votes
    total = votes.filter(comparison=OuterRef("pk")).values("comparison").annotate(total=Sum("count")).values("total")
    # Locked first, so that the count sees any vote that was being stored meanwhile.
    locked = comparisons.select_for_update(no_key=True).order_by("pk").values_list("pk", flat=True)
    for chunk in bulk.chunks(list(locked)):
        Comparison.with_hidden.filter(pk__in=chunk).update(votes=Coalesce(Subquery(total), 0))


def follow_settings(project: Project, changed: set[str], **signal: Any) -> None:
    if "overlap" not in changed:
        return
    overlap = CollectingOptions.of(project).overlap
    for page in bulk.pages(Comparison.with_hidden.filter(project=project, askable=True)):
        with bulk.short_write():
            Comparison.with_hidden.filter(pk__in=[pk for (pk,) in page]).update(wanted=overlap)
