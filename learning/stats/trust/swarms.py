"""Finds swarms: groups of accounts that move one model's score together, though none can be judged alone.

`find_swarms` tests new and single-minded accounts against everyone else. `find_partisans` looks for a camp among
established voters.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit, ndtri, softmax

from learning.stats import bradley_terry
from learning.stats.trust.mixture import TIE_CONCENTRATION, Mixture
from learning.stats.trust.observations import Observations, model_cells
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints, Votes, are_rivals, group_totals, sum_by
from learning.stats.witnesses import DECIMALS, pair_shares, task_shares

# The chance that a fair group loses its votes on any model.
FALSE_ALARMS = 0.005
MIN_ACCOUNTS = 5
# In share of wins: 0.15 is 65% where proven voters would give 50%.
MIN_EXCESS = 0.15
# How much a model's score differs, as a variance, from one honest voter to the next and between prompts or categories.
VOTER_VARIANCE, PROMPT_VARIANCE = 0.25, 0.5
# The number of votes at which a model's record in a category is half believed.
CATEGORY_PRIOR = 10
# An account is single-minded if this share of its votes, and at least this many, are on one model.
FOCUS, MIN_FOCUSED = 0.8, 3
# Among many models, it is enough to meet one this many times as often as the crowd does.
OVEREXPOSED = 3
# The smallest accounts are also tested apart, since many honest newcomers would dilute them.
SMALL_ACCOUNTS = (2, 3, 5)
# A study may well ask people about one model only. Such a group is suspect only if it nearly always votes one way.
ONE_WAY = 0.85
# How far a model's true score may be from the one that all the votes give, in log-odds.
SHIFTS = np.linspace(-3, 3, 13)
# Row g holds the chance of each shift for an honest voter, where the true one is SHIFTS[g].
TASTES = softmax(-np.square(SHIFTS[:, None] - SHIFTS) / (2 * (VOTER_VARIANCE + PROMPT_VARIANCE / 2)), axis=1)
# Each camp's way of voting, and its share of the voters.
CAMPS = [(way, size) for way in (1, -1) for size in (0.1, 0.2, 0.35, 0.5)]
# The log-odds that a partisan votes their way.
LOYALTY = 4.0


@dataclass(frozen=True, eq=False)
class Swarm:
    model: int
    rows: Ints  # the group's votes on that model
    accounts: int
    share: float  # of those votes that the model won, with ties as halves
    expected: float  # the share that the proven voters' scores predict


def find_swarms(votes: Votes, weights: Floats, decided: Bools, has_habit: Bools, enough: int) -> list[Swarm]:
    """Test single-minded accounts, and then those with under `enough` votes, against everyone else.

    `weights` is (votes,), and 0 for those that do not count. `decided` is (annotators,): a curator has set their trust.
    `has_habit` is (people,). These do not count as newcomers, or the honest newcomers would fail the test with them.
    """
    usable = are_rivals(votes.model_a, votes.model_b) & (weights > 0)
    rows, people = np.flatnonzero(usable), len(votes.annotators) + 1
    who, count = votes.annotator[rows] % people, (votes.count * task_shares(votes, usable))[rows]
    cast, open_to_doubt = sum_by(who, count, people).round(DECIMALS)[who], ~np.append(decided, True)[who]
    ends = np.concatenate([votes.model_a[rows], votes.model_b[rows]])
    cell = np.unique(ends * people + np.tile(who, 2), return_inverse=True)[1]
    on_model = group_totals(cell, np.tile(count, 2)).reshape(2, -1)
    usual = (group_totals(ends, np.tile(count, 2)) / max(count.sum(), 1)).reshape(2, -1)
    focused = open_to_doubt & (on_model >= np.maximum(np.minimum(FOCUS, OVEREXPOSED * usual) * cast, MIN_FOCUSED))
    swarms = list(_failing(votes, weights, rows, focused, rows[~focused.any(axis=0)], ONE_WAY))
    for limit in (enough, *(small for small in SMALL_ACCOUNTS if small < enough)):
        left = ~np.isin(rows, np.concatenate([rows[:0], *(swarm.rows for swarm in swarms)]))
        new = open_to_doubt & ~has_habit[who] & (cast < limit)
        swarms += _failing(votes, weights, rows, np.stack([new & left] * 2), rows[~new & left], 0.5)
    return swarms


def _failing(
    votes: Votes, weights: Floats, rows: Ints, suspect: Bools, proven: Ints, one_way: float
) -> Iterator[Swarm]:
    """Yield the worst swarm, and test again without its votes. `suspect` is (2, rows): about A's model, about B's."""
    if not (suspect.any() and len(proven)):
        return
    size, label = len(votes.models), votes.hard_labels()
    worth = votes.count * pair_shares(votes)
    weight = (weights * worth)[proven]
    pairs = bradley_terry.count_pairs(votes.model_a[proven], votes.model_b[proven], label[proven], weight, size)
    scores = bradley_terry.fit_scores(pairs)
    variance = 1 / (pairs.diagonal(bradley_terry.hessian_weights(scores, pairs)) + bradley_terry.PRIOR_PRECISION)
    reference = _Group(votes, proven, np.ones((2, len(proven)), np.bool_), weights * worth)
    while suspect.any():
        group = _Group(votes, rows, suspect, worth)
        share, expected = group.mean(group.won), group.mean(group.foretold_by(reference, scores, votes.category))
        from_rivals = _squares(group.model, group.rival, group.part * np.sqrt(variance[group.rival]), size)
        extra_variance = variance + from_rivals
        extra_variance += VOTER_VARIANCE * group.imbalance(reference, votes.annotator)
        extra_variance += PROMPT_VARIANCE * group.imbalance(reference, votes.prompt)
        extra_variance += PROMPT_VARIANCE * group.imbalance(reference, votes.category)
        # On the arcsine scale, a share of n votes has a variance of 1/n, however near it is to 0 or 1.
        middle = (share + expected) / 2
        gap = 2 * (np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(expected)))
        z = gap / np.sqrt(1 / np.maximum(group.votes, 1) + middle * (1 - middle) * extra_variance)
        accounts = np.bincount(np.unique(votes.annotator[group.rows] * size + group.model) % size, minlength=size)
        fails = (np.abs(z) > -ndtri(FALSE_ALARMS / 2 / size)) & (accounts >= MIN_ACCOUNTS)
        fails &= (np.abs(share - expected) >= MIN_EXCESS) & (np.maximum(share, 1 - share) >= one_way)
        if not fails.any():
            return
        # Of two models that met only each other, the one that was lifted is named.
        model = int(np.argmax((np.abs(z) + 1e-6 * z) * fails))
        theirs = group.rows[group.model == model]
        yield Swarm(model, theirs, int(accounts[model]), float(share[model]), float(expected[model]))
        suspect = suspect & ~np.isin(rows, theirs)


class _Group:
    """Some votes, each seen from the side of one of its models or both."""

    def __init__(self, votes: Votes, rows: Ints, sides: Bools, weights: Floats) -> None:
        side, place = np.nonzero(sides)
        self.rows, self.is_a, self.size = rows[place], side == 0, len(votes.models)
        a, b = votes.model_a[self.rows], votes.model_b[self.rows]
        self.model, self.rival = np.where(self.is_a, a, b), np.where(self.is_a, b, a)
        label, self.weight = votes.hard_labels()[self.rows], weights[self.rows]
        self.won, self.votes = np.where(self.is_a, label, 1 - label), sum_by(self.model, self.weight, self.size)
        self.part = self.weight / self.votes[self.model]

    def mean(self, values: Floats) -> Floats:
        return sum_by(self.model, self.part * values, self.size).clip(0, 1)

    def foretold_by(self, other: "_Group", scores: Floats, category: Ints) -> Floats:
        """Return each vote's chance by `scores`, moved by how the model did for the others in the same category."""
        ours, theirs = (expit(scores[one.model] - scores[one.rival]) for one in (self, other))
        keys = np.concatenate([category[one.rows] * self.size + one.model for one in (other, self)])
        cells, cell = np.unique(keys, return_inverse=True)
        cast, excess = (sum_by(cell[: len(theirs)], other.weight * one, len(cells)) for one in (1, other.won - theirs))
        return np.asarray(ours + (excess / (cast + CATEGORY_PRIOR))[cell[len(theirs) :]])

    def imbalance(self, other: "_Group", key: Ints) -> Floats:
        """Return for each model the variance that effects of `key`, of variance 1, add to the groups' difference."""
        keys, models = key[np.concatenate([self.rows, other.rows])], np.concatenate([self.model, other.model])
        return _squares(models, keys, np.concatenate([self.part, -other.part]) * (keys != UNKNOWN), self.size)


def _squares(model: Ints, key: Ints, values: Floats, size: int) -> Floats:
    """Sum the values for each model and key, and return each model's sum of squares."""
    cells, cell = np.unique(key * size + model, return_inverse=True)
    return sum_by(cells % size, sum_by(cell, values, len(cells)) ** 2, size)


def find_partisans(data: Observations, mixture: Mixture, settled: Bools, ignored: Bools) -> list[Swarm]:
    """Return the votes of each camp that favours one model. `settled` is (annotators,); `ignored` is (votes,).

    It is a likelihood-ratio test for each model. Either every voter follows the model's true score, give or take their
    taste, or a share of them nearly always vote one way on it. The score is fitted anew under each hypothesis.
    """
    cells = _Cells(data, mixture, mixture.believed & ~np.append(settled, True), ignored)
    tested = np.bincount(cells.model[cells.cast > 1], minlength=cells.size) >= MIN_ACCOUNTS
    if not tested.any():
        return []
    honest, loyal = cells.if_honest(), {way: cells.if_loyal(way) for way in (1, -1)}
    mixed = (np.logaddexp(np.log1p(-size) + honest, np.log(size) + loyal[way][:, None]) for way, size in CAMPS)
    fits = np.array([cells.by_model(one) for one in mixed])
    gain = fits.max(axis=(0, 1)) - cells.by_model(honest).max(axis=0)
    swarms = []
    for model in np.flatnonzero(tested & (2 * gain > ndtri(FALSE_ALARMS / 2 / cells.size) ** 2)).tolist():
        camp, shift = np.unravel_index(fits[..., model].argmax(), fits.shape[:2])
        way, size = CAMPS[camp]
        swarms.append(cells.as_swarm(model, expit(logit(size) + loyal[way] - honest[:, shift]), SHIFTS[shift]))
    return [one for one in swarms if one.accounts >= MIN_ACCOUNTS and abs(one.share - one.expected) >= MIN_EXCESS]


class _Cells:
    """Each vote seen from the sides of both its models, in cells: one tested annotator's votes on one model."""

    def __init__(self, data: Observations, mixture: Mixture, suspect: Bools, ignored: Bools) -> None:
        votes, people = data.votes, data.people
        rows = np.flatnonzero(are_rivals(votes.model_a, votes.model_b) & (data.influence > 0) & ~ignored)
        _, self.cell, _, self.model, discount = model_cells(votes, rows, people, data.share)
        a, b, side, who = votes.model_a[rows], votes.model_b[rows], data.side[rows], data.who[rows]
        influence, self.size, self.rows = (data.influence * data.share)[rows], len(votes.models), np.tile(rows, 2)
        decisive = influence * mixture.weight[who] * np.abs(side)
        scores = bradley_terry.fit_scores(bradley_terry.count_pairs(a, b, (side + 1) / 2, decisive, self.size))
        gap = scores[a] - scores[b] + mixture.forecast.local[rows]
        self.won, self.gap = np.append(side, -side), np.append(gap, -gap)
        self.count = np.tile(influence * suspect[who], 2)
        self.weight, self.cast = self.count * discount, sum_by(self.cell, self.count, len(self.model))
        # The log-odds of a tie: the voter's own rate, moved by how close the forecast finds this vote.
        cast, closeness = sum_by(who, influence, people), mixture.forecast.tie[rows]
        usual = sum_by(who, influence * expit(closeness), people) / np.maximum(cast, 1)
        mean = sum_by(who, influence * closeness, people) / np.maximum(cast, 1)
        ties = sum_by(who, influence * (side == 0), people) + TIE_CONCENTRATION * usual.clip(0.001, 0.999)
        own = logit(ties / (cast + TIE_CONCENTRATION)) - mean
        self.tie = np.tile(own[who] + closeness, 2)

    def if_honest(self) -> Floats:
        """Return (cells, SHIFTS): the log-likelihood of each cell's votes."""
        sides = (np.abs(self.won) * log_expit(self.won * (self.gap + shift)) for shift in SHIFTS)
        logs = np.column_stack([self._by_cell(one) for one in sides])
        top, ties = logs.max(axis=1), self._by_cell(log_expit(self.tie * (1 - 2 * np.abs(self.won))))
        return np.asarray(np.log(np.exp(logs - top[:, None]) @ TASTES.T) + (top + ties)[:, None])

    def if_loyal(self, way: int) -> Floats:
        return self._by_cell(log_expit(np.where(self.won == way, LOYALTY, -LOYALTY)))

    def by_model(self, logs: Floats) -> Floats:
        return np.array([sum_by(self.model, column, self.size) for column in logs.T])

    def as_swarm(self, model: int, chance: Floats, shift: float) -> Swarm:
        """Take the likeliest partisans, up to the votes that the camp has cast: some honest voters look the same."""
        cells = np.flatnonzero((self.model == model) & (self.cast > 0))
        cells = cells[np.argsort(-chance[cells], kind="stable")]
        cast = self.cast[cells]
        members = cells[: max(np.searchsorted(np.cumsum(cast) - cast / 2, chance[cells] @ cast), 1)]
        theirs = np.isin(self.cell, members)
        edges = self.won[theirs], expit(-self.tie[theirs]) * np.tanh((self.gap[theirs] + shift) / 2)
        share, expected = ((1 + float(np.average(edge, weights=self.count[theirs]))) / 2 for edge in edges)
        return Swarm(model, self.rows[theirs], len(members), share, expected)

    def _by_cell(self, values: Floats) -> Floats:
        return sum_by(self.cell, self.weight * values, len(self.model))
