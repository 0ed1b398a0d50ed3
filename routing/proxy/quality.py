"""Estimates the quality that routing kept, from the verdicts on a sample of duels. docs/methods.md has the formulas.

A duel's lead is 1 if the routed model won, -1 if the baseline did, and 0 for a tie. The quality kept is 1 plus the mean
lead over all requests, where one that went to the baseline itself is a tie.
"""

from dataclasses import dataclass

import numpy as np

from learning.stats.ranking.standings import LEAST_LABELS
from learning.stats.votes import Bools, Floats, Ints

Z_95 = 1.959964
PEOPLE, JUDGES, COMBINED = "people", "judges", "combined"


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Each array has an entry for each duel between a request's routed model and the baseline."""

    # Duels are a uniform sample only among the requests that one version sent to one model, at one rate.
    stratum: Ints
    # Repeats of a request share a comparison, and so a verdict.
    comparison: Ints
    # The mean lead, or NaN without a vote.
    people: Floats
    judges: Floats
    # Whether people got it as part of a uniform random sample.
    sampled: Bools


@dataclass(frozen=True)
class Quality:
    kept: float
    low: float
    high: float
    duels: int
    # PEOPLE, JUDGES or COMBINED, if any duel was needed.
    basis: str | None
    # The share of requests in strata without a verdict. The interval allows for any result there.
    unmeasured: float


def quality_kept(shares: Floats, verdicts: Verdicts) -> Quality | None:
    """Return the estimate with a 95% interval, or None without a verdict. `shares` is the strata's of all requests."""
    by_people, by_judges = ~np.isnan(verdicts.people), ~np.isnan(verdicts.judges)
    both = by_people & by_judges & verdicts.sampled

    def enough(labelled: Bools) -> bool:
        return len(np.unique(verdicts.comparison[labelled])) >= LEAST_LABELS

    basis = COMBINED if enough(both) else PEOPLE if enough(by_people) or not by_judges.any() else JUDGES
    if not (used := by_people if basis == PEOPLE else by_judges).any():
        return None
    stratum, counts = verdicts.stratum[used], np.bincount(verdicts.stratum[used], minlength=len(shares))
    cluster = np.unique(verdicts.comparison[used], return_inverse=True)[1]
    weights, measured, unmeasured = (
        shares[stratum] / counts[stratum],
        shares[counts > 0].sum(),
        shares[counts == 0].sum(),
    )
    if basis == COMBINED:
        lead, influence = _corrected(verdicts.people[used], verdicts.judges[used], both[used], weights)
        weights = weights * both[used]
    else:
        lead, influence = _mean((verdicts.people if basis == PEOPLE else verdicts.judges)[used], weights)
    # One more win and one more loss, so that a run of ties does not pass for certainty (Bonett and Price, 2012).
    variance = (
        np.square(np.bincount(cluster, influence)).sum()
        + 2 * (np.bincount(cluster, weights).max() / weights.sum()) ** 2
    )
    margin = Z_95 * np.sqrt(variance)
    low, high = measured * max(lead - margin, -1) - unmeasured, measured * min(lead + margin, 1) + unmeasured
    kept = 1 + float(np.clip(lead, -1, 1) * shares.sum())
    return Quality(kept, 1 + float(low), 1 + float(high), int(used.sum()), basis, float(unmeasured))


def _mean(values: Floats, weights: Floats) -> tuple[float, Floats]:
    """Return the weighted mean, and each value's part in its error."""
    weights = weights / weights.sum()
    mean = float(weights @ values)
    return mean, weights * (values - mean)


def _corrected(people: Floats, judges: Floats, labelled: Bools, weights: Floats) -> tuple[float, Floats]:
    """Return people's mean less λ times the judges' excess on the same duels, with the λ of least variance (PPI++)."""
    mean, error = _mean(np.where(labelled, people, 0), weights * labelled)
    (on_sample, sample_error), (on_all, all_error) = _mean(judges, weights * labelled), _mean(judges, weights)
    excess = sample_error - all_error
    share = float(np.clip(error @ excess / max(float(excess @ excess), 1e-18), 0, 1))
    return mean - share * (on_sample - on_all), error - share * excess
