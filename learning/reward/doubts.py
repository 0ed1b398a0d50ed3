"""The votes that the reward model finds least likely, and their place in the adjudication queue."""

from typing import TYPE_CHECKING

import numpy as np
from django.db.models import Q, QuerySet

from annotations.adjudicating import cause
from annotations.ledger import left_out
from annotations.models import Judgment
from learning.reward.models import KIND, Doubt
from learning.reward.network.examples import win_chance
from learning.stats.votes import Floats
from learning.versions.lineage import Lineage
from learning.versions.models import ModelVersion
from learning.versions.swapping import lock_versions
from tiebreak import bulk
from tiebreak.jobs.context import JobContext
from tiebreak.projects.models import Project

if TYPE_CHECKING:
    from learning.reward.dataset import Dataset
    from learning.reward.serving import RewardModel

DOUBTFUL_BELOW = 0.3


def standing_doubts(project: Project) -> QuerySet[Doubt]:
    """Return the active version's doubts, less the votes that were since revised or whose voter was left out."""
    doubts = Doubt.objects.filter(version__serving__project=project, version__kind=KIND, judgment__superseded=False)
    return doubts.exclude(judgment__annotator__in=left_out(project))


@cause("doubted", "Doubted by the reward model")
def doubted(project: Project) -> Q:
    return Q(pk__in=standing_doubts(project).filter(outvoted=False).values("judgment__comparison"))


def store_doubts(job: JobContext, version: ModelVersion, data: "Dataset", leads: Floats, limit: int) -> None:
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
        lock_versions(job.project)
        Doubt.objects.filter(version=version).delete()
        # A correction may have removed a vote since it was read.
        there = Judgment.objects.only("pk").in_bulk([row[0] for row in rows])
        rows = [row for row in rows if row[0] in there]
        bulk.insert(Doubt, ["judgment", "probability", "outvoted"], rows, version=version)


def renew_doubts(job: JobContext, model: "RewardModel", data: "Dataset", limit: int) -> None:
    """Have a stored version judge today's votes. On prompts that it trained on, its doubts from then stand."""
    examples, leads = data.examples, np.zeros(len(data.examples))
    learned = np.isin(data.judgment, Lineage.of(model.version).keys(Judgment))
    unseen = ~np.isin(examples.prompt, examples.prompt[data.example[learned]])
    for judgment, chance in Doubt.objects.filter(version=model.version).values_list("judgment", "probability"):
        if (at := np.searchsorted(data.judgment, judgment)) < len(data.judgment) and data.judgment[at] == judgment:
            leads[data.example[at]] = data.side[at] * np.log(max(chance, 1e-12) / (1 - chance))
    fresh = examples.take(unseen).trimmed()
    leads[unseen] = fresh.leads(model.score(fresh.replies, job.progress))
    store_doubts(job, model.version, data, leads, limit)
