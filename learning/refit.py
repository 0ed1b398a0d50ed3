"""Rebuilds everything that is derived from a project's votes."""

import time
from typing import Any

import numpy as np

from annotations.adjudicating import settle_twins
from annotations.changes import data_revision, refit_lock
from annotations.finishing import note_finish
from learning.loading import load_votes
from learning.pairs import find_pairs, store_pairs
from learning.ranking.fading import ranking_weights
from learning.ranking.history import current_fit, store_fit
from learning.ranking.models import Fit
from learning.ranking.strengths import find_strengths, store_strengths
from learning.ranking.updating import new_tally
from learning.selection.queueing import refresh_queue
from learning.stats import holdout
from learning.stats.leaderboard import fit_ranking, rank_models
from learning.stats.omissions import account_for
from learning.stats.trust.crowd import summarise_crowd
from learning.trust.assessing import assess_project
from learning.trust.storing import store_trust
from tiebreak.jobs.context import JobContext


def refit(job: JobContext, *, if_stale: bool = False) -> dict[str, Any]:
    """Computes outside any transaction, so voting goes on. Running it twice changes nothing."""
    project = job.project
    with refit_lock(project, job.progress):
        if if_stale and (fit := current_fit(project)):
            return {**fit.summary(), "pairs_changed": 0, "strengths_changed": 0, "skipped": True}
        settle_twins(project)
        # Read first: a vote that arrives during the load then leaves this fit marked as stale.
        revision, started = data_revision(project), time.monotonic()
        loaded = load_votes(project, job.progress)
        votes = loaded.votes

        trust = assess_project(project, loaded, job.progress)
        flagged = store_trust(job, loaded, trust)
        evidence = votes.take(trust.evidence)

        refresh_queue(job, loaded, trust)

        job.progress(0, None, "Finding the consensus")
        consensus = find_pairs(loaded, trust.weights)
        pairs_changed = store_pairs(job, loaded, consensus)

        job.progress(0, None, "Ranking the models")
        weights = ranking_weights(project, loaded, trust.weights)
        ranking = fit_ranking(votes, weights)
        tally = new_tally(project, loaded, weights, ranking, account_for(ranking.board(), votes, trust.omitted))

        job.progress(0, None, "Ranking the responses")
        worth = votes.trusted_counts(weights)
        strengths = find_strengths(loaded, worth, tally.leaderboard)
        strengths_changed = store_strengths(job, loaded, worth, strengths)

        job.progress(0, None, "Testing on held-out comparisons")
        held = holdout.held_out(loaded.texts[votes.response_a], loaded.texts[votes.response_b])
        fit = Fit(
            project=project,
            revision=revision,
            judgments=int(evidence.count.sum()),
            comparisons=int(np.count_nonzero(np.bincount(evidence.comparison))),
            pairs=len(consensus),
            leaderboard=tally.leaderboard,
            plain_leaderboard=account_for(rank_models(evidence, plain=True), votes, trust.omitted, plain=True),
            crowd=summarise_crowd(votes, trust, flagged),
            holdout=holdout.evaluate(votes, worth, held) or {},
        )
        tally.refit_seconds = time.monotonic() - started
        # Last, since a stored revision vouches for all the steps above.
        with job.commit():
            fit = store_fit(fit)
            tally.save()
            note_finish(project, revision, {"votes": fit.judgments, "comparisons": fit.comparisons, "pairs": fit.pairs})
        job.progress(1, 1, f"Fitted {fit.judgments:,} votes")
    return {**fit.summary(), "pairs_changed": pairs_changed, "strengths_changed": strengths_changed, "skipped": False}
