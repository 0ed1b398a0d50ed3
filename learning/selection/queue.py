"""The queue of comparisons that want votes, why each is in it, and the hook by which other models steer it."""

import logging
from collections.abc import Callable

from django.db.models import F, QuerySet

from annotations.models import Comparison
from annotations.models.comparisons import REQUESTED, SHUFFLED, in_focus
from annotations.options import CollectingOptions
from learning.stats.selection.strategies import REASONS
from learning.stats.votes import Floats, Ints
from tiebreak.projects.models import Project

UNSETTLED = "unsettled"
EXPLANATIONS = REASONS | {
    REQUESTED: "A curator asked for votes between its two models",
    SHUFFLED: "It waits behind the chosen batch, in shuffled order",
    Comparison.Triage.UNSURE.value: "Judges could not settle it",
    Comparison.Triage.RELEASED.value: "Judges no longer settle it, and it waits in shuffled order",
    UNSETTLED: "Its votes do not settle it yet, so it wants one more",
}
# Given ascending response ids, it returns a reward in log-odds for each (NaN where unknown), or None.
Prior = Callable[[Project, Ints], Floats | None]
logger = logging.getLogger(__name__)
_sources: list[Prior] = []


def waiting(project: Project) -> QuerySet[Comparison]:
    return Comparison.objects.filter(project=project, votes__lt=F("wanted"))


def queued(project: Project) -> QuerySet[Comparison]:
    """Return the waiting comparisons with their texts, in the order in which they are served."""
    served = waiting(project).filter(in_focus(project.pk))
    return served.select_related("prompt", "response_a", "response_b").order_by("-priority", "pk")


def reason_for(project: Project, comparison: Comparison) -> str:
    """Return why a comparison that wants votes is queued, as a key of `EXPLANATIONS`."""
    if comparison.votes >= CollectingOptions.of(project).overlap:
        return UNSETTLED
    reason = comparison.triage or comparison.queue_reason
    return reason if reason in EXPLANATIONS else SHUFFLED


def register_prior(source: Prior) -> Prior:
    """Add a model's view of responses without votes. It runs in each refit, so it must be quick and offline."""
    if source not in _sources:
        _sources.append(source)
    return source


def prior_rewards(project: Project, response_ids: Ints) -> Floats | None:
    """Return the first answer that a prior gives. One that fails is logged, since a refit can do without it."""
    for source in _sources:
        try:
            rewards = source(project, response_ids)
        except Exception:
            logger.exception("A prior for selection failed in project %s", project.slug)
            continue
        if rewards is not None:
            return rewards
    return None
