"""Votes at the weights of the last refit, and the comparisons on which they split."""

from django.db.models import Exists, F, FloatField, OuterRef, Q, QuerySet, Sum
from django.db.models.functions import Greatest

from annotations import ledger
from annotations.adjudicating import cause
from annotations.models import Judgment
from tiebreak.projects.models import Project

# The losing side needs this share of the weight that took a side, and half a vote. Two against one is a dispute.
MINORITY_SHARE = 0.3
MINORITY_WEIGHT = 0.5


def weight_of(condition: Q | None = None, times: F | int = 1) -> Sum:
    """The total weight of some judgments."""
    weight = ledger.trust() * F("count") * times
    return Sum(weight, filter=condition, default=0.0, output_field=FloatField())


def training_votes(project: Project) -> QuerySet[Judgment]:
    return ledger.counted(project).filter(ledger.trains(project))


@cause("disputed", "Disputed")
def disputed(project: Project) -> Q:
    votes = training_votes(project).filter(comparison=OuterRef("pk")).values("comparison")
    sides = votes.annotate(a=weight_of(Q(preference__gt=0)), b=weight_of(Q(preference__lt=0)))
    least = Greatest((F("a") + F("b")) * MINORITY_SHARE, MINORITY_WEIGHT)
    return Q(votes__gte=2) & Q(Exists(sides.filter(a__gte=least, b__gte=least)))
