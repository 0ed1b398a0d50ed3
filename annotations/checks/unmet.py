"""What an annotator has not yet met."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from annotations.models import Assignment, Gold, Judgment


def never_met(annotator: int, comparison: str) -> Q:
    """For rows whose field `comparison` they were never given, in any role, and have no imported vote on."""
    mine = {"comparison": OuterRef(comparison), "annotator": annotator}
    return ~Q(Exists(Assignment.objects.filter(**mine))) & ~Q(Exists(Judgment.objects.filter(**mine)))


def unmet_gold(project: int, annotator: int) -> QuerySet[Gold]:
    return Gold.objects.filter(never_met(annotator, "comparison"), project=project, is_active=True)
