"""Fits and stores the strengths of a project's responses."""

import numpy as np

from learning.columns import Table
from learning.loading import LoadedVotes
from learning.ranking.models import Strength
from learning.stats.bradley_terry import count_pairs
from learning.stats.standings import Leaderboard
from learning.stats.strengths import Strengths, fit_strengths
from learning.stats.votes import Floats, sum_by
from learning.syncing import sync_rows
from tiebreak.jobs.context import JobContext

# One vote nudges every model's score, and with it every strength. Smaller changes are not written.
NOTICEABLE = 0.01
DECIMALS = 4


def find_strengths(loaded: LoadedVotes, weight: Floats, board: Leaderboard) -> Strengths:
    """For each of `loaded.response_ids`. One whose model is unnamed or unranked is shrunk toward 0."""
    votes, scores = loaded.votes, {model["name"]: model["score"] for model in board["models"]}
    prior = np.array([*(scores.get(name, 0.0) for name in votes.models), 0.0])[loaded.response_models]
    return fit_strengths(
        count_pairs(votes.response_a, votes.response_b, votes.soft_labels(), weight, len(prior)), prior
    )


def store_strengths(job: JobContext, loaded: LoadedVotes, weight: Floats, strengths: Strengths) -> int:
    """Returns how many rows were written. The caller holds the project's refit lock."""
    votes, size = loaded.votes, len(loaded.response_ids)
    count = votes.count * ((weight > 0) & (votes.response_a != votes.response_b))
    played = sum_by(votes.response_a, count, size) + sum_by(votes.response_b, count, size)
    columns: Table = {
        "pk": loaded.response_ids,
        "value": strengths.strength.round(DECIMALS),
        "variance": strengths.variance.round(DECIMALS),
        "votes": played.astype(np.int64),
    }
    wanted = {name: column[played > 0] for name, column in columns.items()}
    return sync_rows(job, Strength, wanted, "Storing strengths", NOTICEABLE)
