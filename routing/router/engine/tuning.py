"""The cost weight that keeps a share of the best model's quality, found from out-of-sample predictions."""

from dataclasses import dataclass

import numpy as np

from routing.router.engine.arrays import Array
from routing.router.engine.policies import by_weight

STEPS = 120
MAX_WEIGHT_OF_A_SCORE = 50
# The promise is to hold over a number of tasks to come, with SAFETY standard errors to spare: 19 times in 20.
SAFETY = 1.645
MAX_HORIZON = 2000
# Costs are about the same within this share of the bill and of the saving.
SAME_COST = 0.1
# A weight is on a cliff if this many times as much breaks the promise. Leaving one is worth SAME_COST of the best's.
CLIFF = 1.1
# As shares of the weight at which a plateau ends.
PLATEAU_STEPS = np.geomspace(0.99, 0.1, 12)


def horizon_for(rows: int) -> int:
    """A router that has met few tasks will be judged on few, so its promise must hold over fewer."""
    return min(MAX_HORIZON, max(rows // 2, 1))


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
        # No row changes its model on a plateau, so it has no weight of its own to choose.
        within = np.outer(weights[1:], PLATEAU_STEPS)
        wide = weights[1:] > 2 * weights[:-1]
        weights = np.union1d(weights, within[wide[:, None] & (within > weights[:-1, None])])
        moments, apart = np.empty((4, len(weights))), top - top.mean()
        for at, weight in enumerate(weights):
            chosen = by_weight(predictions, costs, weight)
            got = scores[rows, chosen]
            moments[:, at] = costs[chosen].mean(), got.mean(), got.var(), got @ apart / len(rows)
        cost, quality, variance, covariance = moments
        return cls(weights, cost, quality, variance, covariance, top.mean(), top.var(), costs[best], len(rows))

    def weight_for(self, share: float, horizon: int) -> float | None:
        """Return the cheapest weight that keeps the promise, or a far lower one that costs about the same, or None.

        The weight is the loss of predicted score that a task may suffer for its saving, so a lower one is safer.
        """
        variance = np.maximum(self.variance - 2 * share * self.covariance + share**2 * self.best_variance, 0)
        spare = self.quality - share * self.best_quality + 1e-9
        passes = spare >= SAFETY * np.sqrt(variance * (1 / self.rows + 1 / horizon))
        passes &= self.cost <= self.best_cost + 1e-9
        if not passes.any():
            return None
        cheapest = int(np.where(passes, self.cost, np.inf).argmin())
        bill = self.cost[cheapest]
        highest = self.weights[passes & (self.cost <= bill)].max()
        on_cliff = spare[self.weights <= CLIFF * self.weights[cheapest]][-1] < 0
        same_cost = self.cost <= bill + SAME_COST * (self.best_cost if on_cliff else min(bill, self.best_cost - bill))
        # No lower than a quarter: at a plateau's other edge, the least doubt sends an easy task to the dear model.
        safer = passes & same_cost & (highest / 4 <= self.weights) & (self.weights <= highest / 2)
        return float(self.weights[safer.argmax() if safer.any() else cheapest])
