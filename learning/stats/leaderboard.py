"""From votes to a table of models, best first."""

import numpy as np

from learning.stats import bradley_terry
from learning.stats.standings import Leaderboard, Matchup, Standing, WinRates, empty_board, rating
from learning.stats.votes import UNKNOWN, Floats, Votes, sum_by

# Far finer than any interval, and coarse enough that equal records give equal scores.
DECIMALS = 6


def rank_models(votes: Votes, weights: Floats | None = None, *, plain: bool = False) -> Leaderboard:
    """Only votes between two different named models count. `plain` ignores `weights` and votes' strengths."""
    weight = votes.weighted_counts(None if plain else weights)
    label = votes.hard_labels() if plain else votes.soft_labels()
    a, b = votes.model_a, votes.model_b
    usable = (a != UNKNOWN) & (b != UNKNOWN) & (a != b) & (weight > 0)
    if not usable.any():
        return empty_board(_why_empty(votes, weight))
    a, b, count = a[usable], b[usable], votes.count[usable]
    played = sum_by(a, count, len(votes.models)) + sum_by(b, count, len(votes.models))
    present, place = np.flatnonzero(played), np.cumsum(played > 0) - 1
    fitted = bradley_terry.fit(
        bradley_terry.count_pairs(place[a], place[b], label[usable], weight[usable], len(present))
    )
    # Adding 0 turns -0.0 into 0.0.
    score, low, high = (np.round(values, DECIMALS) + 0 for values in (fitted.score, fitted.low, fitted.high))
    rank = np.searchsorted(np.sort(-score), -score) + 1
    standings = [
        Standing(
            name=votes.models[model],
            score=float(score[index]),
            low=float(low[index]),
            high=float(high[index]),
            rating=round(rating(float(score[index])), DECIMALS),
            rank=int(rank[index]),
            rank_low=int((low > high[index]).sum()) + 1,
            rank_high=int((high >= low[index]).sum()),
            group=1,
            votes=int(played[model]),
        )
        for index, model in enumerate(present)
    ]
    return Leaderboard(
        votes=int(count.sum()),
        models=sorted(standings, key=lambda one: (one["rank"], one["name"])),
        method="95% intervals treat votes as independent.",
        warnings=[],
        verdict="",
        tie_probability=float(weight[usable] @ (label[usable] == 0.5) / weight[usable].sum()),
        groups=1,
        style=[],
    )


class Ranking:
    def __init__(self, board: Leaderboard) -> None:
        self._board = board

    def board(self) -> Leaderboard:
        return self._board

    def matchup(self, name_a: str, name_b: str) -> Matchup:
        raise NotImplementedError

    def win_rates(self, limit: int) -> WinRates:
        raise NotImplementedError


def fit_ranking(
    votes: Votes, weights: Floats | None = None, *, plain: bool = False, style: Floats | None = None
) -> Ranking:
    return Ranking(rank_models(votes, weights, plain=plain))


def _why_empty(votes: Votes, weight: Floats) -> str:
    if not len(votes):
        return "There are no votes yet. Import some, or invite annotators."
    if not weight.any():
        return "Every vote has a weight of 0, so there is nothing to rank."
    return "No vote is between two different named models. Give model_a and model_b when you import."
