"""The gate: a test of whether a newly trained candidate beats the version that serves, on the same held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from learning.stats.votes import Floats, Ints, sum_by

SWAP, NO_IMPROVEMENT, REGRESSION = "swap", "no-improvement", "regression"
NO_DATA, BELOW_THRESHOLD, WOULD_SWAP, ERROR = "no-data", "below-threshold", "would-swap", "error"
# Each bound is one-sided.
CONFIDENCE = 0.95
MIN_CLUSTERS = 5
# Two trainings on the same rows differ by about this much in single precision.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Verdict:
    decision: str
    reason: str
    # Mean scores, where higher is better; their difference; and its bounds.
    baseline: float | None = None
    candidate: float | None = None
    improvement: float | None = None
    low: float | None = None
    high: float | None = None
    rows: int = 0

    def overruled(self, decision: str, reason: str) -> "Verdict":
        """Return the same figures with another check's decision."""
        return replace(self, decision=decision, reason=reason)


def clustered_mean(values: Floats, clusters: Ints, confidence: float) -> tuple[float, float]:
    """Return the mean, and the distance to each of its one-sided t bounds. There must be two clusters or more."""
    from scipy.special import stdtrit  # Every process loads this module, and scipy loads slowly.

    mean = float(values.mean())
    totals = sum_by(np.unique(clusters, return_inverse=True)[1], values - mean, 0)
    error = np.sqrt(np.square(totals).sum() * len(totals) / (len(totals) - 1)) / len(values)
    return mean, float(stdtrit(len(totals) - 1, confidence) * error)


def judge(
    candidate: Floats,
    baseline: Floats,
    *,
    margin: float = 0.0,
    clusters: Ints | None = None,
    metric: str = "score",
    against: str = "the active version",
) -> Verdict:
    """Decide by a paired t-test whether the candidate should serve. Each row has a score, higher being better.

    It swaps if the mean gain reaches `margin` and its lower bound is above 0. An upper bound under 0 is a regression.
    Rows with the same entry in `clusters` are not taken to be independent.
    """
    candidate, baseline = np.asarray(candidate, np.float64), np.asarray(baseline, np.float64)
    if candidate.shape != baseline.shape:
        raise ValueError("The gate compares two versions on the same rows.")
    if not np.isfinite(candidate).all():
        return Verdict(REGRESSION, f"The candidate's {metric} is not a number on some rows.", rows=len(candidate))
    cluster = np.arange(len(candidate)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    groups, gains = int(cluster.max(initial=-1)) + 1, candidate - baseline
    if groups < MIN_CLUSTERS:
        reason = f"There are {groups} independent held-out cases, and a comparison needs {MIN_CLUSTERS}."
        return Verdict(BELOW_THRESHOLD, reason, rows=len(gains))
    gain, half_width = clustered_mean(gains, cluster, CONFIDENCE)
    low, high = gain - half_width, gain + half_width
    if high < -ROUNDING:
        decision, summary = REGRESSION, f"Worse than {against}"
    elif low <= ROUNDING:
        decision, summary = NO_IMPROVEMENT, f"Not clearly better than {against}"
    elif gain < margin:
        decision, summary = NO_IMPROVEMENT, f"Better than {against}, but by less than the margin of {margin:g}"
    else:
        decision, summary = SWAP, f"Better than {against}"
    reason = f"{summary}: {metric} {gain:+.4f} ({low:+.4f} to {high:+.4f}) on {len(gains):,} held-out rows."
    return Verdict(decision, reason, float(baseline.mean()), float(candidate.mean()), gain, low, high, len(gains))
