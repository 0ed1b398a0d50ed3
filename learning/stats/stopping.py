"""Whether a comparison needs another vote. It runs inside a vote's transaction, so it imports only numpy.

The truth is A, a tie or B. A voter of weight w answers by `HONEST` with probability w, and otherwise at random.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from learning.stats.votes import Bools, Floats, Ints, sum_by

PROBABILITY = 0.9
# For an annotator whom the trust model has not seen yet: about its prior that someone is honest.
DEFAULT_WEIGHT = 0.85
TIE = 1
PRIOR = np.array([0.42, 0.16, 0.42])
# P(answer | truth), with a row for each truth.
HONEST = np.array([[0.8, 0.07, 0.13], [0.2, 0.6, 0.2], [0.13, 0.07, 0.8]])
# About four trusted voters who split evenly have shown a tie, though none of them said so.
EVEN_WEIGHT, EVEN_GAP = 3.5, 0.5


@dataclass(frozen=True, eq=False)
class Settlement:
    """Each array is (comparisons,)."""

    answer: Ints  # the most probable of 0 (A), 1 (a tie) and 2 (B)
    probability: Floats  # of that answer
    tie: Bools  # settled as a real tie
    settled: Bools  # ties included


def settle(
    comparison: Ints, preference: ArrayLike, weight: ArrayLike, size: int, probability: float = PROBABILITY
) -> Settlement:
    """The first three are (votes,). `comparison` is below `size`; `weight` is the voter's, or NaN if unknown."""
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
    return Settlement(answer, sure, settled & (answer == TIE), settled)


def is_settled(preference: ArrayLike, weight: ArrayLike, probability: float = PROBABILITY) -> bool:
    """For the votes on one comparison. A weight may be None or NaN."""
    return bool(settle(np.zeros(np.size(preference), np.int64), preference, weight, 1, probability).settled[0])


def wants_vote(cast: Ints, settled: Bools, overlap: int, max_overlap: int) -> Bools:
    """`overlap` votes always, then more up to `max_overlap` while the comparison is not settled."""
    return (cast < overlap) | (~settled & (cast < max_overlap))
