"""The uniform random sample of a project's comparisons, by which judges are measured and corrected.

Keys are hashes, so their order is a fair draw, and the queue's random share goes through the comparisons in that
order. It passes over those that people have labelled for another reason. They belong to the sample all the same.
"""

from django.db.models import Exists, Max, OuterRef, Q, QuerySet

from annotations import ledger
from annotations.models import Assignment, Comparison, Judgment
from annotations.models.comparisons import REQUESTED
from annotations.votes import Reach
from tiebreak.db import bulk
from tiebreak.projects.models import Project


def extend_sample(project: Project) -> None:
    """Mark as random the votes on the comparisons that the draw has passed. The caller holds the refit lock."""
    if not ledger.judges(project).exists():
        return
    comparisons = Comparison.objects.filter(project=project)
    unasked = ~Q(Exists(Assignment.objects.filter(comparison=OuterRef("pk"))))
    ahead = comparisons.filter(unasked, Q(wanted__gt=0) | Q(triage=Comparison.Triage.SETTLED), votes=0)
    frontier = ahead.order_by("key").values_list("key", flat=True).first()
    _mark_random(project, comparisons.filter(key__lt=frontier) if frontier else comparisons)
    # Two models that a curator asked about have a draw of their own, in the same order.
    asked = Assignment.objects.filter(annotator__project=project, queue_reason=REQUESTED)
    pairs = asked.values_list("comparison__response_a__model", "comparison__response_b__model")
    for a, b, last in pairs.annotate(last=Max("comparison__key")):
        for theirs in ledger.comparisons_between(project, a, b):
            _mark_random(project, theirs.filter(key__lte=last))


def _mark_random(project: Project, comparisons: QuerySet[Comparison]) -> None:
    # An imported vote was drawn from other comparisons than these.
    chosen = Judgment.objects.filter(project=project, batch=None, reached_by__in=(Reach.SELECTION, Reach.ESCALATION))
    for page in bulk.pages(chosen.filter(comparison__in=comparisons)):
        with bulk.short_write():
            Judgment.objects.filter(pk__in=bulk.listed(pk for (pk,) in page)).update(reached_by=Reach.RANDOM)
