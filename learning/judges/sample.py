"""The uniform random sample of a project's comparisons, by which judges are measured and corrected.

Keys are hashes, so their order is a fair draw, and the queue's random share goes through the comparisons in that
order. It passes over those that people have labelled for another reason. They belong to the sample all the same.
"""

from django.db.models import Exists, Max, OuterRef, Q, QuerySet

from annotations import ledger
from annotations.models import Assignment, Comparison, Judgment
from annotations.models.comparisons import REQUESTED_FIRST
from annotations.votes import Reach
from tiebreak.db import bulk
from tiebreak.projects.models import Project


def extend_sample(project: Project) -> None:
    """Mark as random the votes on the comparisons that the draw has passed. The caller holds the refit lock."""
    comparisons = Comparison.objects.filter(project=project)
    if not (ledger.judges(project).exists() or comparisons.exclude(triage="").exists()):
        return
    _follow_draw(project, comparisons)
    # Two models that a curator asked about have a draw of their own, in the same order.
    requested = comparisons.filter(priority__gt=REQUESTED_FIRST).values_list("response_a__model", "response_b__model")
    for a, b in {tuple(sorted(pair)) for pair in requested.distinct()}:
        either, other = ledger.comparisons_between(project, a, b)
        _follow_draw(project, either | other)


def _follow_draw(project: Project, comparisons: QuerySet[Comparison]) -> None:
    unasked = ~Q(Exists(Assignment.objects.filter(comparison=OuterRef("pk"))))
    ahead = comparisons.filter(unasked, Q(wanted__gt=0) | Q(triage=Comparison.Triage.SETTLED), votes=0)
    frontier = ahead.order_by("key").values_list("key", flat=True).first()
    passed = comparisons.filter(key__lt=frontier) if frontier else comparisons
    # An imported vote was drawn from other comparisons than these.
    collected = Judgment.objects.filter(project=project, batch=None, comparison__in=passed)
    # A retraction can take the settled comparisons away, so for the hard ones only a vote shows how far the draw got.
    drawn = collected.filter(Q(reached_by=Reach.RANDOM) | Q(comparison__triage=Comparison.Triage.RELEASED))
    reached = drawn.aggregate(key=Max("comparison__key"))["key"] or ""
    escalated = Q(reached_by=Reach.ESCALATION, comparison__key__lte=reached)
    for page in bulk.pages(collected.filter(Q(reached_by=Reach.SELECTION) | escalated)):
        with bulk.short_write():
            Judgment.objects.filter(pk__in=bulk.listed(pk for (pk,) in page)).update(reached_by=Reach.RANDOM)
