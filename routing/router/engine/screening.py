"""Which batch of production scores is at fault, so that the others that came with it are not blamed."""

from collections.abc import Callable, Sequence

import numpy as np

from routing.router.engine.router import Router
from routing.router.engine.rows import Rows

# Honest scores rise one for one with calibrated predictions. Scrambled, constant and inverted ones do not.
LEAST_SLOPE = 0.3
# The standard errors by which a slope must also fall short of 1. Every batch is tested, and many are small.
CERTAINTY = 3


def agreement(router: Router, batch: Rows, *, by_model: bool = False) -> tuple[float, float]:
    """Regress a batch's scores on the router's out-of-sample predictions. Returns the slope and its standard error.

    With both centred, the slope is Σxy / Σx². Its error is clustered by task, and no less than the router's own
    left-out error implies, since a few equal scores have no spread. Both are NaN where the router knows no model.
    `by_model` centres each model on its own mean, which leaves only what differs between tasks.
    """
    batch = batch.for_models(router.models).merged()
    known = ~np.isnan(batch.scores)
    if not known.any():
        return np.nan, np.nan
    axis = 0 if by_model else None
    x, y = (np.where(known, one, 0) for one in (router.out_of_sample(batch), batch.scores))
    x, y = (known * (one - one.sum(axis) / np.maximum(known.sum(axis), 1)) for one in (x, y))
    if (spread := np.square(x).sum()) < 1e-12:
        return np.nan, np.nan
    usual = np.nanmean(np.square(router.record.predictions - router.record.scores))
    variance = max(np.square((x * (y - x)).sum(1)).sum(), usual * spread)
    return float((x * y).sum() / spread), float(np.sqrt(variance) / spread)


def objection(router: Router, batch: Rows) -> str:
    """Say why a batch cannot be believed, or nothing."""
    slope, error = agreement(router, batch)
    if slope < min(LEAST_SLOPE, 1 - CERTAINTY * error):
        return (
            f"Its scores do not follow the active version's predictions: the slope is {slope:.2f} "
            f"(standard error {error:.2f}), where honest scores give about 1. They may be scrambled, reversed, "
            "or on a narrower scale than the reference rows' scores."
        )
    return ""


def is_shuffled(candidate: Router, batch: Rows) -> bool:
    """Say whether scores seem to be on the wrong tasks: even a router that learned from them cannot follow them.

    The same is true of honest scores on a subject whose tasks are all alike, so this is no ground for a quarantine.
    """
    slope, error = agreement(candidate, batch, by_model=True)
    return slope < min(0.5, 1 - 2 * error)


def worst(batches: Sequence[int], harm: Callable[[Sequence[int]], float]) -> int:
    """Find the batch that does most harm by halving, since each call of `harm` trains a router."""
    while len(batches) > 1:
        middle = len(batches) // 2
        batches = max(batches[:middle], batches[middle:], key=harm)
    return batches[0]
