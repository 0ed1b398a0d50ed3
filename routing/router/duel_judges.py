"""Finds the judges whose verdicts on duels say nothing, because they follow the order of the answers."""

from typing import NamedTuple

from django.db.models import Count, Q

from annotations import ledger
from routing.router.models import Duel
from tiebreak.projects.models import Project

# Orders that disagree make a tie, which is right for equal answers. A judge that gives little else passes any model.
USELESS_SHARE, LEAST_VERDICTS = 0.9, 10


class Inconsistency(NamedTuple):
    judge: int
    name: str
    verdicts: int
    # Those whose two orders disagreed.
    share: float

    @property
    def is_useless(self) -> bool:
        return self.share >= USELESS_SHARE and self.verdicts >= LEAST_VERDICTS

    def __str__(self) -> str:
        effect = "so none of its verdicts is used" if self.is_useless else "which count as ties"
        return f"The judge {self.name} went by the order of the answers in {self.share:.0%} of the duels, {effect}."


def inconsistencies(project: Project) -> list[Inconsistency]:
    duels = Duel.objects.filter(project=project).values("comparison")
    verdicts = ledger.standing(project).filter(
        ledger.IS_VOTE, annotator__in=ledger.judges(project), comparison__in=duels
    )
    counts = {"all": Count("pk"), "torn": Count("pk", filter=Q(metadata__contains='"inconsistent":true'))}
    rows = verdicts.values_list("annotator", "annotator__name").annotate(**counts).order_by("annotator__name")
    return [Inconsistency(judge, name, cast, torn / cast) for judge, name, cast, torn in rows if torn]


def useless_judges(project: Project) -> list[int]:
    return [one.judge for one in inconsistencies(project) if one.is_useless]
