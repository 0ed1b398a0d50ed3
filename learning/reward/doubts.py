"""The votes that the reward model finds least likely, and their place in the adjudication queue."""

from typing import TYPE_CHECKING

import numpy as np
from django.db.models import Q, QuerySet

from annotations.adjudicating import cause
from annotations.ledger import left_out
from learning.reward.models import KIND, DoubtedVote
from learning.reward.network.examples import win_chance
from learning.stats.votes import Floats
from learning.versions.models import ActiveVersion
from tiebreak import bulk
from tiebreak.jobs.context import JobContext
from tiebreak.projects.models import Project

if TYPE_CHECKING:
    from learning.reward.dataset import Dataset

DOUBTFUL_BELOW = 0.3


def standing_doubts(project: Project) -> QuerySet[DoubtedVote]:
    """Without the votes that were revised, or whose voter was left out, since training."""
    doubts = DoubtedVote.objects.filter(project=project, judgment__superseded=False)
    return doubts.exclude(judgment__annotator__in=left_out(project))


@cause("doubted", "Doubted by the reward model")
def doubted(project: Project) -> Q:
    return Q(pk__in=standing_doubts(project).filter(outvoted=False).values("judgment__comparison"))


def store_doubts(job: JobContext, data: "Dataset", leads: Floats, limit: int) -> None:
    """Those on `limit` comparisons where they carried the day, and on as many where they were outvoted.

    `leads` has one entry per example, from networks that did not train on its prompt.
    """
    chance = win_chance(leads[data.example] * data.side)
    doubtful = (chance < DOUBTFUL_BELOW) & ~np.isin(data.example, data.ruled)
    outvoted = (data.examples.label[data.example] - 0.5) * data.side < 0
    rows: list[tuple[int, float, bool]] = []
    for group in (doubtful & outvoted, doubtful & ~outvoted):
        found = np.unique(data.example[group])
        kept = group & np.isin(data.example, found[np.argsort(-np.abs(leads[found]), kind="stable")[:limit]])
        rows += zip(data.judgment[kept].tolist(), chance[kept].tolist(), outvoted[kept].tolist(), strict=True)
    with job.commit():
        # Two training runs with different arguments take turns here.
        list(ActiveVersion.objects.select_for_update().filter(project=job.project, kind=KIND))
        DoubtedVote.objects.filter(project=job.project).delete()
        bulk.insert(DoubtedVote, ["judgment", "probability", "outvoted"], rows, project=job.project)
