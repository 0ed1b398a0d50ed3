"""The queue as a curator sees it."""

from django.db.models import F, QuerySet

from annotations.models import Comparison
from annotations.options import CollectingOptions
from learning.stats.selection import REASONS
from tiebreak.projects.models import Project

SHUFFLED, UNSETTLED = "shuffled", "unsettled"
EXPLANATIONS = REASONS | {
    SHUFFLED: "It waits behind the chosen batch, in shuffled order",
    UNSETTLED: "Its votes do not settle it yet, so it wants one more",
}


def queued(project: Project) -> QuerySet[Comparison]:
    """In the order of serving."""
    waiting = Comparison.objects.filter(project=project, votes__lt=F("wanted"))
    return waiting.select_related("prompt", "response_a", "response_b").order_by("-priority", "pk")


def reason_for(project: Project, comparison: Comparison) -> str:
    """A key of `EXPLANATIONS`, for a comparison that wants votes."""
    if comparison.votes >= CollectingOptions.of(project).overlap:
        return UNSETTLED
    return comparison.queue_reason if comparison.queue_reason in REASONS else SHUFFLED
