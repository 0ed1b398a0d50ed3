"""What the voters on a comparison say together."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from annotations.votes import STRONGEST
from learning.stats.votes import RULING, Floats, Ints, Votes, sum_by

# Fractional weights that cancel leave about this much behind.
ROUNDING = 1e-12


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
    """`texts` is (responses,) and equal for equal texts; `weights` is (votes,).

    Votes on the same prompt and the same two texts are pooled, under the lowest-numbered of their comparisons.
    The margin is the weighted mean preference. The probability is P(p > 1/2) for p ~ Beta(1 + won, 1 + lost),
    where won and lost are the weighted soft labels. There is no pair if the texts are equal, if the margin is 0,
    or if half the weight favours neither side. A ruling outranks its whole pool, with a probability of 1.
    """
    weight = votes.trusted_counts(weights)
    usable = (weight > 0) & (texts[votes.response_a] != texts[votes.response_b])
    votes, weight = votes.take(usable), weight[usable]
    leader, pool, facing = _pools(votes, texts)
    size = len(leader)

    ruling = votes.purpose == RULING
    ruled = sum_by(pool, ruling, size) > 0
    weight = np.where(ruled[pool], ruling, weight)
    total = sum_by(pool, weight, size)
    mean = sum_by(pool, weight * votes.preference * facing, size) / total
    undecided = sum_by(pool, weight * (votes.preference == 0), size) / total
    decided = (np.abs(mean) > ROUNDING) & (undecided < 0.5 - ROUNDING)

    leader, mean, total = leader[decided], mean[decided], total[decided]
    a, b = votes.response_a[leader], votes.response_b[leader]
    margin = np.minimum(np.abs(mean), STRONGEST)
    won = total * (margin / STRONGEST + 1) / 2
    return Consensus(
        comparison=votes.comparison[leader],
        chosen=np.where(mean > 0, a, b),
        rejected=np.where(mean > 0, b, a),
        margin=margin,
        probability=np.where(ruled[decided], 1.0, betainc(1 + total - won, 1 + won, 0.5)),
        votes=sum_by(pool, votes.count, size)[decided].astype(np.int64),
    )


def _pools(votes: Votes, texts: Ints) -> tuple[Ints, Ints, Ints]:
    """Each pool's leading vote; each vote's pool; and for each vote 1 if its A is the leader's A, else -1."""
    _, first_vote, comparison = np.unique(votes.comparison, return_index=True, return_inverse=True)
    a, b = texts[votes.response_a[first_vote]], texts[votes.response_b[first_vote]]
    keys = np.stack([np.maximum(a, b), np.minimum(a, b), votes.prompt[first_vote]])
    # The sort is stable, so each pool starts with its lowest comparison.
    order = np.lexsort(keys)
    starts = np.ones(len(order), np.bool_)
    starts[1:] = (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)
    pool = np.empty_like(order)
    pool[order] = np.cumsum(starts) - 1
    leaders = order[starts]
    facing = np.where(a == a[leaders][pool], 1, -1)
    return first_vote[leaders], pool[comparison], facing[comparison]
