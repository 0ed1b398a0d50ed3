"""The cost weight that keeps a share of the best model's quality, found from out-of-sample predictions."""

from dataclasses import dataclass

import numpy as np

from routing.router.engine.arrays import Array
from routing.router.engine.policies import by_weight

STEPS = 120
MAX_WEIGHT_OF_A_SCORE = 50
# The promise is to hold over the next HORIZON tasks, with SAFETY standard errors to spare: 19 times in 20.
SAFETY = 1.645
HORIZON = 2000


def completed(scores: Array, predictions: Array) -> Array:
    """Doubly robust scores: the prediction, plus the error where known over the share of rows where it is.

    A complete column comes back as it is.
    """
    known = ~np.isnan(scores)
    weight = 1 / np.maximum(known.mean(0), 1 / MAX_WEIGHT_OF_A_SCORE)
    return np.asarray(predictions + np.where(known, scores - predictions, 0) * weight)


def telling_weights(predictions: Array, costs: Array, steps: int = STEPS) -> Array:
    """From 0 to where the cheapest model always wins, closest together where most rows change their model."""
    some = slice(0, None, max(1, len(predictions) // 2000))
    predictions, costs = predictions[some], np.broadcast_to(costs, predictions.shape)[some]
    weights, rows = [np.zeros(0)], np.arange(len(predictions))
    chosen = by_weight(predictions, costs, 0)
    for _ in range(predictions.shape[1] - 1):
        saved = costs[rows, chosen, None] - costs
        lost = predictions[rows, chosen, None] - predictions
        switch = np.divide(lost, saved, out=np.full(saved.shape, np.inf), where=saved > 0)
        moves = np.isfinite(switch.min(1))
        weights.append(switch.min(1)[moves])
        chosen = np.where(moves, switch.argmin(1), chosen)
    found = np.concatenate(weights)
    if not len(found):
        return np.zeros(1)
    return np.unique([0, *np.quantile(found, np.linspace(0, 1, steps)).clip(0) * (1 + 1e-6), 2 * found.max()])


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """Moments of the score at each weight, from which any share of quality is answered at once."""

    weights: Array
    cost: Array
    quality: Array
    variance: Array
    covariance: Array  # with the best model's score
    best_quality: float
    best_variance: float
    best_cost: float
    rows: int

    @classmethod
    def measure(cls, predictions: Array, scores: Array, costs: Array, best: int) -> "Tradeoff":
        """`scores` are completed; `costs` is (models,)."""
        weights, rows, top = telling_weights(predictions, costs), np.arange(len(scores)), scores[:, best]
        moments, apart = np.empty((4, len(weights))), top - top.mean()
        for at, weight in enumerate(weights):
            chosen = by_weight(predictions, costs, weight)
            got = scores[rows, chosen]
            moments[:, at] = costs[chosen].mean(), got.mean(), got.var(), got @ apart / len(rows)
        cost, quality, variance, covariance = moments
        return cls(weights, cost, quality, variance, covariance, top.mean(), top.var(), costs[best], len(rows))

    def weight_for(self, share: float) -> float | None:
        """The cheapest weight at which score − share × the best model's is safely above 0, if any."""
        variance = np.maximum(self.variance - 2 * share * self.covariance + share**2 * self.best_variance, 0)
        margin = SAFETY * np.sqrt(variance * (1 / self.rows + 1 / HORIZON))
        safe = (self.quality - margin >= share * self.best_quality - 1e-9) & (self.cost <= self.best_cost + 1e-9)
        return float(self.weights[np.where(safe, self.cost, np.inf).argmin()]) if safe.any() else None
