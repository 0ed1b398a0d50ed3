"""How sure a rule from repeated failures is, and which way its category is going."""

import numpy as np

from learning.stats.votes import Bools, Floats

MIN_NEGATIVES = 3
RECENT_DAYS = 7
DEFAULT_INTENSITY = 3.0
MAX_CONFIDENCE = 0.95


def trend(positives: int, negatives: int) -> str:
    """From the counts of the recent days."""
    if positives and not negatives:
        return "improving"
    if negatives > 2 and not positives:
        return "deteriorating"
    return "needs_attention" if negatives > positives else "stable"


def confidence(up: Bools, weight: Floats, intensity: Floats) -> float:
    """N / (N + P), where a negative weighs decay · (0.5 + 0.5·intensity/5) and a positive its decay. NaN is 3."""
    strength = 0.5 + 0.5 * np.nan_to_num(intensity, nan=DEFAULT_INTENSITY) / 5
    against = (weight * strength)[~up].sum()
    return min(float(against / (against + weight[up].sum())), MAX_CONFIDENCE)
