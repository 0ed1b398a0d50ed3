"""Isotonic calibrators: one overall, and one for each tier with enough rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from routing.router.engine.arrays import Array

MIN_TIER_ROWS = 200
MAX_TIERS = 32
MAX_BINS = 12
SCORES_PER_BIN = 100
# A little of the raw prediction stays, so that a flat stretch does not make tasks tie.
RAW_SHARE = 0.1
GRID = np.linspace(-0.25, 1.25, 301)

Tiers = Sequence[str | None] | Array


@dataclass(frozen=True, eq=False)
class Calibrators:
    tiers: tuple[str, ...]
    curves: Array  # (1 + tiers, GRID), the overall one first

    def apply(self, raw: Array, tiers: Tiers | None = None) -> Array:
        calibrated = np.interp(raw, GRID, self.curves[0])
        if tiers is not None:
            for tier, curve in zip(self.tiers, self.curves[1:], strict=True):
                within = np.asarray(tiers, object) == tier
                calibrated[within] = np.interp(raw[within], GRID, curve)
        return np.asarray(calibrated)


def fit_calibrators(raw: Array, scores: Array, tiers: Array) -> Calibrators:
    """`raw` must be out of sample."""
    names, counts = np.unique(tiers[tiers != ""], return_counts=True)
    kept = tuple(names[at] for at in np.argsort(-counts, kind="stable")[:MAX_TIERS] if counts[at] >= MIN_TIER_ROWS)
    parts = [np.ones(len(raw), bool), *(tiers == tier for tier in kept)]
    return Calibrators(kept, np.array([_curve(raw[part], scores[part]) for part in parts]))


def binned(predictions: Array, scores: Array, bins: int) -> tuple[Array, Array, Array]:
    """The mean prediction, mean score and count in bins of about equal size. Equal predictions share a bin."""
    known = ~np.isnan(scores)
    predictions, scores = predictions[known], scores[known]
    edges = np.quantile(predictions, np.linspace(0, 1, bins + 1)[1:-1])
    place = np.unique(np.searchsorted(edges, predictions), return_inverse=True)[1]
    counts = np.bincount(place)
    return np.bincount(place, predictions) / counts, np.bincount(place, scores) / counts, counts


def _curve(raw: Array, scores: Array) -> Array:
    """Straight lines through the centres of the isotonic blocks, and slope 1 beyond them."""
    bins = min(MAX_BINS, int((~np.isnan(scores)).sum()) // SCORES_PER_BIN)
    if bins < 2:
        return GRID.clip(0, 1)
    predicted, actual, counts = binned(raw, scores, bins)
    fit = isotonic_regression(actual, weights=counts)
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(predicted * counts, starts) / fit.weights
    curve = GRID + (1 - RAW_SHARE) * np.interp(GRID, centres, fit.x[starts] - centres)
    return np.asarray(curve.clip(0, 1))
