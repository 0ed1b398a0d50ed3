"""Rebuilds everything that is derived from a project's votes."""

from typing import Any

import numpy as np

from annotations.changes import data_revision
from learning.loading import load_votes
from learning.pairs import store_pairs
from learning.ranking.history import current_fit, store_fit
from learning.ranking.models import Fit
from learning.stats.consensus import find_consensus
from learning.stats.leaderboard import rank_models
from learning.stats.trust.crowd import summarise_crowd
from learning.trust.assessing import assess_project
from learning.trust.storing import store_trust
from tiebreak.jobs.context import JobContext
from tiebreak.locks import exclusive


def refit(job: JobContext, *, if_stale: bool = False) -> dict[str, Any]:
    """Computes outside any transaction, so voting goes on. Running it twice changes nothing."""
    project = job.project
    with exclusive(f"refit {project.pk}", lambda: job.progress(0, None, "Waiting for another refit")):
        if if_stale and (fit := current_fit(project)):
            return {**fit.summary(), "pairs_changed": 0, "skipped": True}
        # Read first: a vote that arrives during the load then leaves this fit marked as stale.
        revision = data_revision(project)
        loaded = load_votes(project, job.progress)
        votes = loaded.votes

        trust = assess_project(project, loaded, job.progress)
        flagged = store_trust(job, loaded, trust)
        counted = votes.take(trust.counted)

        job.progress(0, None, "Finding the consensus")
        consensus = find_consensus(votes, loaded.texts, trust.weights * ~loaded.on_gold)
        pairs_changed = store_pairs(job, loaded, consensus)

        job.progress(0, None, "Ranking the models")
        fit = Fit(
            project=project,
            revision=revision,
            judgments=int(counted.count.sum()),
            comparisons=int(np.count_nonzero(np.bincount(counted.comparison))),
            pairs=len(consensus),
            leaderboard=rank_models(votes, trust.weights),
            plain_leaderboard=rank_models(counted, plain=True),
            crowd=summarise_crowd(votes, trust, flagged),
        )
        # Last, since a stored revision vouches for all the steps above.
        with job.commit():
            fit = store_fit(fit)
        job.progress(1, 1, f"Fitted {fit.judgments:,} votes")
    return {**fit.summary(), "pairs_changed": pairs_changed, "skipped": False}
