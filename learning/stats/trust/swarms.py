"""Finds groups of accounts that move one model together, each with too few other votes to be judged alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri

from learning.stats import bradley_terry
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints, Votes, are_rivals, sum_by

# The chance that a fair group loses its votes on any model.
FALSE_ALARMS = 0.005
MIN_ACCOUNTS = 5
# In share of wins: 0.15 is 65% where proven voters would give 50%.
MIN_EXCESS = 0.15
# How much a model's score differs, as a variance, from one honest voter to the next and from prompt to prompt.
VOTER_VARIANCE, PROMPT_VARIANCE = 0.25, 0.5
# An account is single-minded if this share of its votes, and at least this many, are on one model.
FOCUS, MIN_FOCUSED = 0.8, 3
# Among many models, it is enough to meet one this many times as often as the crowd does.
OVEREXPOSED = 3
# The smallest accounts are also tested apart, since many honest newcomers would dilute them.
SMALL_ACCOUNTS = (2, 3, 5)
# A study may well ask people about one model only. Such a group is suspect only if it nearly always votes one way.
ONE_WAY = 0.85


@dataclass(frozen=True, eq=False)
class Swarm:
    model: int
    rows: Ints  # the group's votes on that model
    accounts: int
    share: float  # of those votes that the model won, with ties as halves
    expected: float  # the share that the proven voters' scores foretell


def find_swarms(votes: Votes, weights: Floats, vouched: Bools, lazy: Bools, enough: int) -> list[Swarm]:
    """Test single-minded accounts, and then those with under `enough` votes, against everyone else.

    `weights` is (votes,), and 0 for those that do not count. `vouched` is (annotators,): a curator has decided on them.
    `lazy` is (people,). They are no newcomers, or they would take the honest ones down with them.
    """
    rows = np.flatnonzero(are_rivals(votes.model_a, votes.model_b) & (weights > 0))
    people = len(votes.annotators) + 1
    who, count = votes.annotator[rows] % people, votes.count[rows]
    cast, open_to_doubt = sum_by(who, count, people)[who], ~np.append(vouched, True)[who]
    ends = np.concatenate([votes.model_a[rows], votes.model_b[rows]])
    cell = np.unique(ends * people + np.tile(who, 2), return_inverse=True)[1]
    on_model = sum_by(cell, np.tile(count, 2), 0)[cell].reshape(2, -1)
    usual = (sum_by(ends, np.tile(count, 2), 0)[ends] / max(count.sum(), 1)).reshape(2, -1)
    focused = open_to_doubt & (on_model >= np.maximum(np.minimum(FOCUS, OVEREXPOSED * usual) * cast, MIN_FOCUSED))
    swarms = list(_failing(votes, weights, rows, focused, rows[~focused.any(axis=0)], ONE_WAY))
    for limit in (enough, *(small for small in SMALL_ACCOUNTS if small < enough)):
        left = ~np.isin(rows, np.concatenate([rows[:0], *(swarm.rows for swarm in swarms)]))
        new = open_to_doubt & ~lazy[who] & (cast < limit)
        swarms += _failing(votes, weights, rows, np.stack([new & left] * 2), rows[~new & left], 0.5)
    return swarms


def _failing(
    votes: Votes, weights: Floats, rows: Ints, suspect: Bools, proven: Ints, one_way: float
) -> Iterator[Swarm]:
    """Yield the worst swarm, and test again without its votes. `suspect` is (2, rows): about A's model, about B's."""
    if not (suspect.any() and len(proven)):
        return
    size, label = len(votes.models), votes.hard_labels()
    weight = (weights * votes.count)[proven]
    pairs = bradley_terry.count_pairs(votes.model_a[proven], votes.model_b[proven], label[proven], weight, size)
    scores = bradley_terry.fit_scores(pairs)
    variance = 1 / (pairs.diagonal(bradley_terry.curves(scores, pairs)) + bradley_terry.PRIOR_PRECISION)
    reference = _Group(votes, proven, np.ones((2, len(proven)), np.bool_), weights)
    while suspect.any():
        group = _Group(votes, rows, suspect, np.ones(len(votes)))
        share = group.mean(np.where(group.is_a, label[group.rows], 1 - label[group.rows]))
        expected = group.mean(expit(scores[group.model] - scores[group.rival]))
        doubt = variance + _squares(group.model, group.rival, group.part * np.sqrt(variance[group.rival]), size)
        doubt += VOTER_VARIANCE * group.imbalance(reference, votes.annotator)
        doubt += PROMPT_VARIANCE * group.imbalance(reference, votes.prompt)
        # On the arcsine scale, a share of n votes has a variance of 1/n, however near it is to 0 or 1.
        middle = (share + expected) / 2
        gap = 2 * (np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(expected)))
        z = gap / np.sqrt(1 / np.maximum(group.votes, 1) + middle * (1 - middle) * doubt)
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
        weight = (weights * votes.count)[self.rows]
        self.votes = sum_by(self.model, weight, self.size)
        self.part = weight / self.votes[self.model]

    def mean(self, values: Floats) -> Floats:
        return sum_by(self.model, self.part * values, self.size).clip(0, 1)

    def imbalance(self, other: "_Group", key: Ints) -> Floats:
        """Return for each model the variance that effects of `key`, of variance 1, add to the groups' difference."""
        keys, models = key[np.concatenate([self.rows, other.rows])], np.concatenate([self.model, other.model])
        return _squares(models, keys, np.concatenate([self.part, -other.part]) * (keys != UNKNOWN), self.size)


def _squares(model: Ints, key: Ints, values: Floats, size: int) -> Floats:
    """Sum the values for each model and key, and return each model's sum of squares."""
    cells, cell = np.unique(key * size + model, return_inverse=True)
    return sum_by(cells % size, sum_by(cell, values, len(cells)) ** 2, size)
