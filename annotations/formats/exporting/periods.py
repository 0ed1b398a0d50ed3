"""How `since` and `until` treat rulings, as the leaderboard does."""

from datetime import datetime

from django.db.models import Max, QuerySet

from annotations import ledger
from annotations.formats.exporting.selection import Selection
from annotations.models import Comparison, Judgment
from tiebreak.projects.models import Project


def ruling_times(
    project: Project, selection: Selection, among: QuerySet[Comparison] | None = None
) -> dict[str, datetime | None]:
    """Return the time of the last vote that each ruling replaces, by the ruling's key, if a period is asked for.

    A ruling stands for those votes, so it is in their period. One that replaces none keeps its own time.
    """
    if not (selection.since or selection.until):
        return {}
    rulings = Judgment.objects.rulings().filter(project=project)
    if among is not None:
        rulings = rulings.filter(comparison__in=among)
    replaced = _votes(project).filter(comparison__in=rulings.values("comparison"))
    last = dict(replaced.values("comparison").annotate(last=Max("time")).values_list("comparison", "last"))
    return {key: last[ruled] for key, ruled in rulings.values_list("key", "comparison") if ruled in last}


def _votes(project: Project) -> QuerySet[Judgment]:
    return ledger.standing(project).filter(ledger.IS_VOTE)
