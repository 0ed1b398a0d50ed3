"""What the votes on one comparison say together: which response won, and whether another vote is needed.

`is_settled` runs inside a vote's transaction, so this module does not import scipy until it must.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from annotations.votes import STRONGEST
from learning.stats.votes import RULING, Bools, Floats, Ints, Votes, sum_by
from learning.stats.witnesses import DECIMALS, once_per_group

# Fractional weights that cancel leave about this much behind.
ROUNDING = 1e-12
# How probable an answer must be to need no more votes.
PROBABILITY = 0.9
# For an annotator whom the trust model has not seen yet: about its prior that someone is honest.
DEFAULT_WEIGHT = 0.85
TIE = 1
PRIOR = np.array([0.42, 0.16, 0.42])
# An honest voter's P(answer | truth), with a row for each truth.
HONEST = np.array([[0.8, 0.07, 0.13], [0.2, 0.6, 0.2], [0.13, 0.07, 0.8]])
# About four trusted voters who split evenly have shown a tie, though none of them said so.
EVEN_WEIGHT, EVEN_GAP = 3.5, 0.5


@dataclass(frozen=True, eq=False)
class Consensus:
    """One entry per pair that has a winner. `chosen` and `rejected` are the two responses of `comparison`."""

    comparison: Ints
    chosen: Ints
    rejected: Ints
    margin: Floats
    probability: Floats
    votes: Ints

    def __len__(self) -> int:
        return len(self.comparison)


def find_consensus(votes: Votes, texts: Ints, weights: Floats | None = None) -> Consensus:
    """Return the preference pairs that the votes support. `texts` is (responses,) and equal for equal texts.

    Votes on the same prompt and the same two texts are pooled, under the lowest-numbered of their comparisons.
    The margin is the mean preference, by `weights`. The probability is P(p > 1/2) for p ~ Beta(1 + won, 1 + lost),
    where won and lost are the weighted soft labels. There is no pair if the texts are equal, if the margin is 0,
    or if half the weight favours neither side. A ruling outranks its whole pool, with a probability of 1.
    A ranking is one whole vote in each pool, even if equal texts bring several of its pairs there.
    """
    from scipy.special import betainc

    weight = votes.trusted_counts(weights)
    usable = (weight > 0) & (texts[votes.response_a] != texts[votes.response_b])
    votes, weight = votes.take(usable), weight[usable]
    first, pool, orientation = _pools(votes, texts)
    size, once = len(first), once_per_group(votes, pool)

    ruling = votes.purpose == RULING
    ruled = sum_by(pool, ruling, size) > 0
    weight = np.where(ruled[pool], ruling, weight * once)
    total = sum_by(pool, weight, size)
    mean = sum_by(pool, weight * votes.preference * orientation, size) / total
    undecided = sum_by(pool, weight * (votes.preference == 0), size) / total
    decided = (np.abs(mean) > ROUNDING) & (undecided < 0.5 - ROUNDING)

    first, mean, total = first[decided], mean[decided], total[decided]
    a, b = votes.response_a[first], votes.response_b[first]
    margin = np.minimum(np.abs(mean), STRONGEST)
    won = total * (margin / STRONGEST + 1) / 2
    return Consensus(
        comparison=votes.comparison[first],
        chosen=np.where(mean > 0, a, b),
        rejected=np.where(mean > 0, b, a),
        margin=margin,
        probability=np.where(ruled[decided], 1.0, betainc(1 + total - won, 1 + won, 0.5)),
        votes=sum_by(pool, votes.count * once, size)[decided].round(DECIMALS).astype(np.int64),
    )


def in_voted_pool(votes: Votes, texts: Ints, counted: Bools) -> Bools:
    """Tell which votes are on the same prompt and the same two texts as one that is `counted`."""
    pool = _pools(votes, texts)[1]
    return np.isin(pool, pool[counted])


def _pools(votes: Votes, texts: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each pool's first vote, each vote's pool, and each vote's orientation: 1 if like the first, else -1."""
    _, first_vote, comparison = np.unique(votes.comparison, return_index=True, return_inverse=True)
    a, b = texts[votes.response_a[first_vote]], texts[votes.response_b[first_vote]]
    keys = np.stack([np.maximum(a, b), np.minimum(a, b), votes.prompt[first_vote]])
    # The sort is stable, so each pool starts with its lowest comparison.
    order = np.lexsort(keys)
    starts = np.ones(len(order), np.bool_)
    starts[1:] = (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)
    pool = np.empty_like(order)
    pool[order] = np.cumsum(starts) - 1
    firsts = order[starts]
    orientation = np.where(a == a[firsts][pool], 1, -1)
    return first_vote[firsts], pool[comparison], orientation[comparison]


@dataclass(frozen=True, eq=False)
class Settlement:
    """Whether each comparison has enough votes. Each array is (comparisons,)."""

    answer: Ints  # the most probable of 0 (A), 1 (a tie) and 2 (B)
    probability: Floats  # of that answer
    settled: Bools  # a real tie is settled too


def settle(
    comparison: Ints, preference: ArrayLike, weight: ArrayLike, size: int, probability: float = PROBABILITY
) -> Settlement:
    """Work out which of `size` comparisons need no more votes. The first three arguments are (votes,).

    The truth is A, a tie or B, by `PRIOR`. A voter of weight w answers by `HONEST` with probability w, and otherwise
    at random. A weight of NaN stands for a voter who has not been assessed.
    """
    side, trust = np.sign(np.asarray(preference, np.int64)), np.asarray(weight, np.float64)
    trust = np.where(np.isnan(trust), DEFAULT_WEIGHT, trust).clip(0, 1)
    evidence = np.log(trust * HONEST[:, 1 - side] + (1 - trust) / 3)
    logs = np.log(PRIOR)[:, None] + np.array([sum_by(comparison, row, size) for row in evidence])
    belief = np.exp(logs - logs.max(axis=0))
    belief /= belief.sum(axis=0)
    total, gap = sum_by(comparison, trust, size), np.abs(sum_by(comparison, trust * side, size))
    even = (total >= EVEN_WEIGHT) & (gap < EVEN_GAP)
    answer = np.where(even | np.isclose(belief[0], belief[2], rtol=1e-9, atol=0), TIE, belief.argmax(axis=0))
    sure = belief[answer, np.arange(size)]
    settled = even | ((sure >= probability) & (total > 0))
    return Settlement(answer, sure, settled)


def is_settled(preference: ArrayLike, weight: ArrayLike, probability: float = PROBABILITY) -> bool:
    """Tell whether the votes on one comparison settle it. A weight may be None or NaN."""
    return bool(settle(np.zeros(np.size(preference), np.int64), preference, weight, 1, probability).settled[0])


def wants_vote(cast: Ints, settled: Bools, overlap: int, max_overlap: int) -> Bools:
    """Tell which comparisons want a vote: all up to `overlap`, and unsettled ones up to `max_overlap`."""
    return (cast < overlap) | (~settled & (cast < max_overlap))
