"""What other people would answer on each vote. An annotator is judged only against this forecast.

It is two logistic regressions over the whole crowd: one for the side, among votes that take one, and one for a tie.
Since they are fitted, a crowd whose votes do not predict each other has a flat forecast, which counts against nobody.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit

from learning.stats import bradley_terry
from learning.stats.trust.observations import Observations, numbered
from learning.stats.votes import UNKNOWN, Floats, Ints, group_totals, sum_by
from learning.stats.witnesses import within_rankings

# A stronger prior than the leaderboard's, since a wild score would count against whoever disagrees with it.
SCORE_PRECISION = 1.0
# The log-odds that a known answer gives to its own side, and to a tie if it is one or is not.
GOLD_SIDE, GOLD_TIE = 2.5, (1.0, -2.0)
# Other people's votes outweigh the prior when there are more than this many: on a comparison, and on a pair of models.
COMPARISON_PRIOR, PAIR_PRIOR = 2.0, 4.0
# For each feature: the mean and the standard deviation of its coefficient's prior, and the least that it may be.
SIDE_FEATURES = {
    "score_gap": (1.0, 0.5, 0.3),
    "others": (1.5, 1.0, 0.3),
    "longer": (0.0, 2.0, -np.inf),
    "first": (0.0, 2.0, -np.inf),
}
TIE_FEATURES = {"crowd": (0.0, 0.5, -np.inf), "pair": (1.0, 0.5, 0.5), "others": (2.0, 1.0, 0.0)}
NEWTON_STEPS = 3
# A model's record on some prompts replaces its usual one from this squared distance, in standard errors. A team must
# also be this far from a coin, or people who click at random together would vouch for each other.
UNUSUAL, AGREED = 8.0, 3.0
# A shift in log-odds that marks a vote as cast on unusual prompts, and the log-odds at which outsiders overrule it.
NOTABLE_SHIFT, VETO = 0.3, 3.0
# The correlation of two votes on one comparison.
SAME_COMPARISON = 0.3


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each array is (votes,), in log-odds."""

    side: Floats  # of A, if a side is taken
    tie: Floats
    local: Floats  # what `LocalRecords` added to the two models' usual gap


class LocalRecords:
    """Finds where a model does unusually well or badly: in a category, or on the comparisons that one annotator saw.

    A red team or a language's native speakers have prompts of their own, on which another model may truly be better.
    A bloc would make such a record too, so outsiders who voted on the same prompts can overrule it.
    """

    def __init__(self, data: Observations) -> None:
        self.data, cells, category = data, data.model_cells, data.votes.category + 1
        in_category = np.tile(category[cells.rows], 2) * len(data.votes.models) + cells.model[cells.cell]
        self.category_cell = numbered(in_category) if np.any(category != category[:1]) else None
        self.own_ranking = np.tile(data.votes.cluster[cells.rows], 2) if data.votes.has_rankings else None
        own = numbered(category * data.people + data.who)
        # The share of its annotator's votes that are in other categories than each vote's.
        self.elsewhere = 1 - np.bincount(own)[own] / np.bincount(data.who)[data.who]

    def shifts(self, gap: Floats, weight: Floats) -> Floats:
        """Return what to add to each vote's `gap`, given the `weight` of each vote that takes a side."""
        data, rows, shift = self.data, self.data.model_cells.rows, np.zeros(len(gap))
        peers = data.others.total(weight)[rows]
        if self.category_cell is not None:
            records = (*self._record(weight * data.share), *self._record(weight * data.share * self.elsewhere))
            counts = [one[rows] for one in records]
            shift[rows] = _unusual_lead(self.category_cell, gap[rows], peers, counts, without=self.own_ranking)
            shift[data.votes.category == UNKNOWN] = 0
        if peers.any():
            shift[rows] += self._of_teams((gap + shift)[rows], weight, peers)
        return shift

    def _of_teams(self, gap: Floats, weight: Floats, peers: Floats) -> Floats:
        """Go by the votes of each annotator's peers. Here the outsiders are those whose own peers saw nothing odd."""
        cells, others = self.data.model_cells, self.data.others
        lead = partial(_unusual_lead, cells.cell, gap, np.maximum(peers - 1, 0), must_agree=True)

        def peers_record(weight: Floats) -> list[Floats]:
            return [(others.total(one) * self.data.share)[cells.rows] for one in self._record(weight)]

        record, outsiders = peers_record(weight), np.zeros(len(weight))
        unchecked = lead([*record, *np.zeros((2, len(gap)))])
        if (is_usual := np.abs(unchecked) < NOTABLE_SHIFT).all():
            return unchecked
        outsiders[cells.rows] = weight[cells.rows] * is_usual
        return lead([*record, *peers_record(outsiders)])

    def _record(self, weight: Floats) -> tuple[Floats, Floats]:
        return weight, weight * (self.data.side > 0)


def _unusual_lead(
    cell: Ints,
    gap: Floats,
    peers: Floats,
    counts: list[Floats],
    *,
    must_agree: bool = False,
    without: Ints | None = None,
) -> Floats:
    """Return how far A's log-odds in its cell, or B's if that is further, are from what `gap` foretold.

    `cell` is as in `ModelCells`. `counts` are the votes cast and those that A won, and then outsiders' part of both.
    Each of those votes has `peers` on its comparison. `without` is shaped like `cell`: the ranking to leave out of it.
    """

    def total(for_a: Floats, for_b: Floats) -> Floats:
        values = np.concatenate([for_a, for_b])
        if without is None:
            return sum_by(cell, values, 0)
        return group_totals(cell, values) - group_totals(own, np.where(without == UNKNOWN, 0, values))

    own = cell if without is None else within_rankings(without, cell)

    cast, won, outsiders_cast, outsiders_won = counts
    chance, inflated = expit(gap), cast * (1 + SAME_COMPARISON * peers)
    due, variance = cast * chance, inflated * chance * (1 - chance)
    votes, wins, expected = total(cast, cast), total(won, cast - won), total(due, cast - due)
    belief = expit(((wins - expected) ** 2 / (total(variance, variance) + 1) - UNUSUAL) / 2)
    if must_agree:
        belief *= expit((wins - votes / 2) ** 2 / (total(inflated, inflated) / 4 + 1) - AGREED)
    seen, usual = (wins + 0.5) / (votes + 1), (expected + 0.5) / (votes + 1)
    if outsiders_cast.any():
        lost = outsiders_cast - outsiders_won
        support = total(outsiders_won, lost) * np.log(seen / usual)
        support += total(lost, outsiders_won) * np.log((1 - seen) / (1 - usual))
        belief *= expit(support + VETO)
    lead = belief * (logit(seen) - logit(usual))
    of_a, of_b = (lead[cell] if without is None else lead).reshape(2, -1)
    return np.asarray(np.where(np.abs(of_a) >= np.abs(of_b), of_a, -of_b))


class Regression:
    """A logistic regression with a normal prior. Each fit starts from the last."""

    def __init__(self, features: dict[str, tuple[float, float, float]]) -> None:
        self.prior_mean, self.prior_sd, self.least = np.array(list(features.values())).T
        self.coefficients = self.prior_mean.copy()

    def fit_predict(self, features: Floats, outcome: Floats, weight: Floats, offset: float = 0) -> Floats:
        """Return the log-odds. `features` is (features, votes)."""
        for _ in range(NEWTON_STEPS):
            chance = expit(offset + self.coefficients @ features)
            penalty = (self.coefficients - self.prior_mean) / self.prior_sd**2
            gradient = features @ (weight * (outcome - chance)) - penalty
            hessian = (features * (weight * chance * (1 - chance))) @ features.T + np.diag(self.prior_sd**-2)
            free = (self.coefficients > self.least) | (gradient > 0)
            step = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
            self.coefficients[free] += step / max(1, np.abs(step).max())
            self.coefficients = np.maximum(self.coefficients, self.least)
        return np.asarray(offset + self.coefficients @ features)


class Forecaster:
    """Forecasts each vote from other people's votes on its comparison, and from the record of its pair of models.

    That record includes the voter's own other votes: someone who alone rates a model may be right about it. It never
    includes the other pairs of the vote's ranking, which agree with it whoever made them.
    """

    def __init__(self, data: Observations) -> None:
        self.data, votes = data, data.votes
        self.scores = np.zeros(len(votes.models))
        self.sides, self.ties = Regression(SIDE_FEATURES), Regression(TIE_FEATURES)
        self.unnamed = (votes.model_a == UNKNOWN) | (votes.model_b == UNKNOWN)
        # Votes that nothing links to anyone else's are a pair of their own for each annotator.
        low, high = np.minimum(votes.model_a, votes.model_b), np.maximum(votes.model_a, votes.model_b)
        pair = np.where(data.unverifiable, -1 - data.who, (low + 1) * (len(votes.models) + 1) + high + 1)
        self.pair = numbered(pair)
        self.own_pair = numbered(self.pair * data.people + data.who)
        self.local_records = LocalRecords(data)
        # What is left out with a vote: its ranking's votes on its pair of models, and on each of the two.
        self.ranked_pair = self.ranked_model = None
        if votes.has_rankings:
            cells = data.model_cells
            self.ranked_pair = within_rankings(votes.cluster, self.pair)
            self.ranked_model = within_rankings(np.tile(votes.cluster[cells.rows], 2), cells.model[cells.cell])

    def forecast(self, credibility: Floats) -> Forecast:
        """Forecast every vote. `credibility` is (people,): how much each one's votes weigh in the forecast."""
        data = self.data
        truth = data.votes.truth
        gold = truth != UNKNOWN
        weight = credibility[data.who] * data.influence
        gap = self.leave_one_out_gaps(credibility)
        local = self.local_records.shifts(gap, weight * np.abs(data.side))
        return Forecast(
            side=np.where(gold, GOLD_SIDE * (1 - truth), self._side(weight, gap + local)),
            tie=np.where(gold, np.where(truth == 1, *GOLD_TIE), self._tie(weight, credibility)),
            local=local,
        )

    def _side(self, weight: Floats, gap: Floats) -> Floats:
        data = self.data
        side, others, decisive = data.side, data.others, weight * np.abs(data.side)
        residual = others.total(weight * side) - others.total(decisive) * np.tanh(gap / 2)
        residual /= others.total(weight) + COMPARISON_PRIOR
        features = np.stack([gap, residual, data.longer, self.unnamed & ~data.unverifiable])
        return self.sides.fit_predict(features, (side + 1) / 2, decisive * data.share)

    def leave_one_out_gaps(self, credibility: Floats) -> Floats:
        """Return A's Bradley-Terry score minus B's without the vote or its ranking. Its voter's others count fully.

        Scores are fitted once. From there, each vote takes one Newton step in its two models' scores.
        """
        data, size = self.data, len(self.scores)
        rows, cell = data.model_cells.rows, data.model_cells.cell
        a, b, won = data.votes.model_a[rows], data.votes.model_b[rows], (data.side[rows] + 1) / 2
        influence = (data.influence * data.share)[rows]
        weight = credibility[data.who[rows]] * influence
        pairs = bradley_terry.count_pairs(a, b, won, weight, size)
        self.scores = bradley_terry.fit_scores(pairs, SCORE_PRECISION, start=self.scores)
        chance = expit(self.scores[a] - self.scores[b])
        residual, variance = won - chance, chance * (1 - chance)
        withheld, own = influence - weight, np.minimum(influence, data.share[rows])

        def at_ends(group: Ints | None, for_a: Floats, for_b: Floats) -> Floats:
            return _totals(group, np.concatenate([for_a, for_b])).reshape(2, -1)

        gradients = at_ends(cell, withheld * residual, -withheld * residual)
        gradient_a, gradient_b = gradients - at_ends(self.ranked_model, own * residual, -own * residual)
        hessians = at_ends(np.concatenate([a, b]), weight * variance, weight * variance)
        hessians += at_ends(cell, withheld * variance, withheld * variance)
        hessian_a, hessian_b = hessians - at_ends(self.ranked_model, own * variance, own * variance) + SCORE_PRECISION
        shared = group_totals(self.pair[rows], weight * variance)
        shared += group_totals(self.own_pair[rows], withheld * variance)
        shared -= _totals(None if self.ranked_pair is None else self.ranked_pair[rows], own * variance)
        determinant = hessian_a * hessian_b - shared**2
        step = (gradient_a * (hessian_b - shared) - gradient_b * (hessian_a - shared)) / determinant
        gap = np.zeros(len(data.side))
        gap[rows] = self.scores[a] - self.scores[b] + step
        return gap

    def _tie(self, weight: Floats, credibility: Floats) -> Floats:
        data = self.data
        tied, others, own = (data.side == 0).astype(np.float64), data.others, np.minimum(data.influence, 1)
        worth = weight * data.share
        crowd = (worth @ tied + 0.5) / (worth.sum() + 1)
        withheld = (1 - credibility[data.who]) * data.influence * data.share

        def on_pair(values: Floats) -> Floats:
            total = group_totals(self.pair, worth * values) + group_totals(self.own_pair, withheld * values)
            return total - _totals(self.ranked_pair, own * data.share * values)

        pair = (on_pair(tied) + PAIR_PRIOR * crowd) / (on_pair(np.ones(len(tied))) + PAIR_PRIOR)
        residual = others.total(weight * (tied - pair)) / (others.total(weight) + COMPARISON_PRIOR)
        features = np.stack([np.ones(len(tied)), logit(pair) - logit(crowd), residual])
        return self.ties.fit_predict(features, tied, worth, logit(crowd))


def _totals(group: Ints | None, values: Floats) -> Floats:
    """Return `group_totals`, or the values themselves if each is a group of its own."""
    return values if group is None else group_totals(group, values)
