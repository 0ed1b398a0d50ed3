"""What other people would answer on each vote. An annotator is judged only against this forecast.

It is two logistic regressions over the whole crowd: one for the side, among votes that take one, and one for a tie.
Since they are fitted, a crowd whose votes do not foretell each other has a flat forecast, which convicts nobody.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from learning.stats import bradley_terry
from learning.stats.trust.testimony import Testimony
from learning.stats.votes import UNKNOWN, Floats, Ints, sum_by

# Stronger than the leaderboard's, since a wild score would convict whoever disagrees with it.
SCORE_PRECISION = 1.0
# The log-odds that a known answer gives to its own side, and to a tie if it is one or is not.
GOLD_SIDE, GOLD_TIE = 2.5, (1.0, -2.0)
# Other people's votes outweigh the prior when there are more than this many: on a comparison, and on a pair of models.
COMPARISON_PRIOR, PAIR_PRIOR = 2.0, 4.0
# For each feature: the mean and the standard deviation of its coefficient's prior, and the least that it may be.
SIDE_FEATURES = {
    "lead": (1.0, 0.5, 0.3),
    "others": (1.5, 1.0, 0.3),
    "longer": (0.0, 2.0, -np.inf),
    "first": (0.0, 2.0, -np.inf),
}
TIE_FEATURES = {"crowd": (0.0, 0.5, -np.inf), "pair": (1.0, 0.5, 0.5), "others": (2.0, 1.0, 0.0)}
NEWTON_STEPS = 3


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each array is (votes,), in log-odds."""

    side: Floats  # of A, if a side is taken
    tie: Floats


class Regression:
    """A logistic regression with a normal prior. Each fit starts from the last."""

    def __init__(self, features: dict[str, tuple[float, float, float]]) -> None:
        self.usual, self.spread, self.least = np.array(list(features.values())).T
        self.coefficients = self.usual.copy()

    def fit_predict(self, features: Floats, outcome: Floats, weight: Floats, offset: float = 0) -> Floats:
        """Return the log-odds. `features` is (features, votes)."""
        for _ in range(NEWTON_STEPS):
            chance = expit(offset + self.coefficients @ features)
            slope = features @ (weight * (outcome - chance)) - (self.coefficients - self.usual) / self.spread**2
            hessian = (features * (weight * chance * (1 - chance))) @ features.T + np.diag(self.spread**-2)
            free = (self.coefficients > self.least) | (slope > 0)
            step = np.linalg.solve(hessian[np.ix_(free, free)], slope[free])
            self.coefficients[free] += step / max(1, np.abs(step).max())
            self.coefficients = np.maximum(self.coefficients, self.least)
        return np.asarray(offset + self.coefficients @ features)


class Forecaster:
    """On a comparison, only other people's votes count. A pair of models' record also takes in the voter's own other
    votes, as it must if they are honest: someone who alone rates a model may be right about it.
    """

    def __init__(self, testimony: Testimony) -> None:
        self.testimony = testimony
        votes = testimony.votes
        self.scores = np.zeros(len(votes.models))
        self.sides, self.ties = Regression(SIDE_FEATURES), Regression(TIE_FEATURES)
        self.unnamed = (votes.model_a == UNKNOWN) | (votes.model_b == UNKNOWN)
        # Votes that nothing links to anyone else's are a pair of their own for each annotator.
        low, high = np.minimum(votes.model_a, votes.model_b), np.maximum(votes.model_a, votes.model_b)
        pair = np.where(testimony.unwitnessed, -1 - testimony.who, (low + 1) * (len(votes.models) + 1) + high + 1)
        self.pair = _numbered(pair)
        self.own_pair = _numbered(self.pair * testimony.people + testimony.who)

    def forecast(self, credit: Floats) -> Forecast:
        """`credit` is (people,): how far each is believed as a witness."""
        testimony = self.testimony
        truth = testimony.votes.truth
        gold = truth != UNKNOWN
        weight = credit[testimony.who] * testimony.voice
        return Forecast(
            side=np.where(gold, GOLD_SIDE * (1 - truth), self._side(weight, credit)),
            tie=np.where(gold, np.where(truth == 1, *GOLD_TIE), self._tie(weight, credit)),
        )

    def _side(self, weight: Floats, credit: Floats) -> Floats:
        testimony = self.testimony
        side, others = testimony.side, testimony.others
        lead, decisive = self.leads(credit), weight * np.abs(side)
        surprise = others.total(weight * side) - others.total(decisive) * np.tanh(lead / 2)
        surprise /= others.total(weight) + COMPARISON_PRIOR
        features = np.stack([lead, surprise, testimony.longer, self.unnamed & ~testimony.unwitnessed])
        return self.sides.fit_predict(features, (side + 1) / 2, decisive)

    def leads(self, credit: Floats) -> Floats:
        """Return A's Bradley-Terry lead without the vote itself, and with its voter's others at full weight.

        Scores are fitted once. From there, each vote takes one Newton step in its two models' scores.
        """
        testimony, size = self.testimony, len(self.scores)
        rows, cell = testimony.model_cells.rows, testimony.model_cells.cell
        a, b, won = testimony.votes.model_a[rows], testimony.votes.model_b[rows], (testimony.side[rows] + 1) / 2
        voice = testimony.voice[rows]
        weight = credit[testimony.who[rows]] * voice
        pairs = bradley_terry.count_pairs(a, b, won, weight, size)
        self.scores = bradley_terry.fit_scores(pairs, SCORE_PRECISION, start=self.scores)
        chance = expit(self.scores[a] - self.scores[b])
        miss, spread = won - chance, chance * (1 - chance)
        withheld, own = voice - weight, np.minimum(voice, 1)

        def at_ends(group: Ints, for_a: Floats, for_b: Floats) -> Floats:
            return _totals(group, np.concatenate([for_a, for_b])).reshape(2, -1)

        slope_a, slope_b = at_ends(cell, withheld * miss, -withheld * miss) - [own * miss, -own * miss]
        curves = at_ends(np.concatenate([a, b]), weight * spread, weight * spread)
        curves += at_ends(cell, withheld * spread, withheld * spread)
        curve_a, curve_b = curves - own * spread + SCORE_PRECISION
        shared = _totals(self.pair[rows], weight * spread) + _totals(self.own_pair[rows], withheld * spread)
        shared -= own * spread
        step = (slope_a * (curve_b - shared) - slope_b * (curve_a - shared)) / (curve_a * curve_b - shared**2)
        lead = np.zeros(len(testimony.side))
        lead[rows] = self.scores[a] - self.scores[b] + step
        return lead

    def _tie(self, weight: Floats, credit: Floats) -> Floats:
        testimony = self.testimony
        tied, others, own = (testimony.side == 0).astype(np.float64), testimony.others, np.minimum(testimony.voice, 1)
        crowd = (weight @ tied + 0.5) / (weight.sum() + 1)
        withheld = (1 - credit[testimony.who]) * testimony.voice

        def on_pair(values: Floats) -> Floats:
            return _totals(self.pair, weight * values) + _totals(self.own_pair, withheld * values) - own * values

        pair = (on_pair(tied) + PAIR_PRIOR * crowd) / (on_pair(np.ones(len(tied))) + PAIR_PRIOR)
        surprise = others.total(weight * (tied - pair)) / (others.total(weight) + COMPARISON_PRIOR)
        features = np.stack([np.ones(len(tied)), logit(pair) - logit(crowd), surprise])
        return self.ties.fit_predict(features, tied, weight, logit(crowd))


def _totals(group: Ints, values: Floats) -> Floats:
    """Return for each entry the total of its group."""
    return sum_by(group, values, 0)[group]


def _numbered(key: Ints) -> Ints:
    return np.unique(key, return_inverse=True)[1]
