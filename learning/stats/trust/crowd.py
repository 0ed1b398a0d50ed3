"""How a crowd behaves as a whole."""

import math
from typing import Any

import numpy as np

from annotations.votes import CLASSES
from learning.stats.omissions import count_omissions
from learning.stats.trust.assessment import Assessment
from learning.stats.trust.testimony import Others
from learning.stats.votes import GOLD, UNKNOWN, Floats, Ints, Votes, sum_by


def krippendorff_alpha(item: Ints, value: Ints, count: Floats | Ints, levels: int) -> float:
    """Return ordinal alpha, 1 - observed / expected disagreement on one item, or NaN where it is undefined.

    The scale has no direction: each item also counts mirrored, so it does not matter which response is A.
    """
    table = sum_by(item * levels + value, count, (item.max(initial=0) + 1) * levels).reshape(-1, levels)
    table = table[table.sum(axis=1) > 1]
    # The diagonal, which would need each value's pairing with itself taken off, has no distance anyway.
    coincidences = (table / (table.sum(axis=1, keepdims=True) - 1)).T @ table
    totals = (table + table[:, ::-1]).sum(axis=0) / 2
    rank = np.cumsum(totals) - totals / 2
    distance = np.subtract.outer(rank, rank) ** 2
    expected = totals @ distance @ totals
    return float(1 - (totals.sum() - 1) * (coincidences * distance).sum() / expected) if expected else math.nan


def direction_alpha(votes: Votes) -> float:
    """Return alpha on A, neither or B, over comparisons whose prompt is known. Nobody agrees with themselves."""
    count = Others(votes).last_words(votes, votes.prompt != UNKNOWN)
    return krippendorff_alpha(votes.comparison, votes.answers(), count, 3)


def side_counts(votes: Votes) -> tuple[int, int]:
    """Votes for the left and for the right, among those whose sides are known."""
    shown = votes.preference * np.select([votes.flipped == 0, votes.flipped == 1], [1, -1], 0)
    return int(votes.count[shown > 0].sum()), int(votes.count[shown < 0].sum())


def summarise_crowd(votes: Votes, result: Assessment, flagged: int) -> dict[str, Any]:
    """`alpha` is over the votes that count, and `trusted_alpha` over those with a weight of a half or more."""
    counted = votes.take(result.counted)
    left, right = side_counts(counted)
    alpha, trusted_alpha = (
        direction_alpha(counted),
        direction_alpha(votes.take(result.counted & (result.weights >= 0.5))),
    )
    classed = result.counted | (result.heard & (votes.purpose == GOLD))
    classes = sum_by(result.classes[classed].astype(np.int64), votes.count[classed], len(CLASSES))
    return {
        "alpha": None if math.isnan(alpha) else round(alpha, 6),
        "trusted_alpha": None if math.isnan(trusted_alpha) else round(trusted_alpha, 6),
        "left": left,
        "right": right,
        "classes": dict(zip(CLASSES, classes.astype(int).tolist(), strict=True)),
        "flagged": flagged,
        "left_out": count_omissions(votes, result.omitted),
    }
