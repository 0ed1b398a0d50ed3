"""Gives selection the stored rewards, and has a job store those that are missing."""

from datetime import timedelta
from typing import Any

import numpy as np
from django.db.models import Exists, OuterRef, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from annotations.changes import REFIT
from annotations.models import Response
from learning.columns import read_table
from learning.reward.jobs import SCORE
from learning.reward.models import KIND, StoredReward
from learning.selection import priors
from learning.stats.votes import Floats, Ints
from learning.versions.models import GateDecision, ModelVersion
from learning.versions.serving import active_version
from learning.versions.swapping import version_swapped
from tiebreak.jobs.models import Status
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

# After a failure, such as a missing encoder, refits do not ask again for this long.
PAUSE = timedelta(hours=1)


def unscored(project: Project, version: ModelVersion) -> QuerySet[Response]:
    scored = StoredReward.objects.filter(response=OuterRef("pk"), version=version)
    return Response.objects.filter(~Exists(scored), project=project, has_text=True)


@priors.register
def stored_rewards(project: Project, response_ids: Ints) -> Floats | None:
    version = active_version(project, KIND)
    if version is None:
        return None
    stored = read_table(StoredReward.objects.filter(version=version), {"score": np.float64})
    _, asked, found = np.intersect1d(response_ids, stored["pk"], assume_unique=True, return_indices=True)
    rewards = np.full(len(response_ids), np.nan)
    rewards[asked] = stored["score"][found]
    if len(asked) < len(response_ids) and unscored(project, version).exists():
        failures = project.jobs.filter(kind=SCORE, status=Status.FAILED, finished__gt=timezone.now() - PAUSE)
        if not failures.exists():
            enqueue(SCORE, project)
    return rewards if len(asked) else None


@receiver(version_swapped)
def rescore(decision: GateDecision, **_: Any) -> None:
    if decision.kind == KIND:
        # With no version left, a refit takes its scores out of the priorities.
        enqueue(SCORE if decision.version else REFIT, decision.project)
