"""Chooses a model from predicted scores and costs, under a policy, and tunes the policy that keeps quality."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from routing.router.engine.dataset import Array, chunks
from tiebreak.errors import BadInput

# {model: {"input": ..., "output": ...}} in USD per million tokens, as in a prices file.
Prices = Mapping[str, Mapping[str, float]]
OUTPUT_PER_INPUT = 3
# Of two models with the same prediction, the cheaper wins.
MIN_WEIGHT = 1e-9
THOMPSON_DRAWS = 64
# The most pseudo-counts in a model's posterior. However many scores it has, few are from tasks like the one at hand.
MAX_EVIDENCE = 20
MAX_INVERSE_PROPENSITY = 50
# Quality is to be kept over at most MAX_HORIZON coming tasks, with a one-sided confidence of 95%.
MAX_HORIZON, Z_95 = 2000, 1.645
# Two costs are about the same if they differ by less than this share of the bill and of the saving.
SAME_COST = 0.1
# A weight is on a cliff if this many times as much loses the quality. SAME_COST is then a share of the best's cost.
CLIFF = 1.1
# The extra weights that are tried on a plateau, as shares of the weight at its end.
PLATEAU_STEPS = np.geomspace(0.99, 0.1, 12)


@dataclass(frozen=True)
class Policy:
    kind: Literal["keep_quality", "cost_weight", "quality_bar"] = "keep_quality"
    value: float = 0.95

    def __post_init__(self) -> None:
        if self.kind not in ("keep_quality", "cost_weight", "quality_bar"):
            raise BadInput(f"The policy must be keep_quality, cost_weight or quality_bar, not {self.kind!r}.")
        if self.kind == "cost_weight":
            if not 0 <= self.value < math.inf:
                raise BadInput(f"cost_weight must be finite and at least 0, not {self.value:g}.", field=self.kind)
        elif not 0 <= self.value <= 1:
            raise BadInput(f"{self.kind} must be from 0 to 1, not {self.value:g}.", field=self.kind)


@dataclass(frozen=True)
class Route:
    model: str
    predictions: dict[str, float]
    reason: str
    # The probability that this model was chosen, exploration included.
    probability: float
    explored: bool
    # The model that is best on average, and the chosen model's cost as a share of its cost.
    best: str
    relative_cost: float


def unit_prices(prices: Prices, models: Sequence[str]) -> Array:
    """Return each model's input price plus 3 times its output price, or raise if one is missing or invalid."""
    if missing := [model for model in models if not {"input", "output"} <= set(prices.get(model, ()))]:
        message = f"No price for {', '.join(map(repr, missing))}. Give each model an input and an output price."
        raise BadInput(message, field="prices", details={"models": missing})
    for model in models:
        if not all(0 <= prices[model][side] < math.inf for side in ("input", "output")):
            raise BadInput(f"The prices of {model!r} must be finite and at least 0.", field="prices")
    return np.array([prices[model]["input"] + OUTPUT_PER_INPUT * prices[model]["output"] for model in models], float)


def fill_costs(units: Array, given: Array) -> Array:
    """Fill each NaN in the costs, (rows, models), with the model's unit price times the size of the row.

    A row's size is its given costs over their unit prices. A row that gives none has the average size.
    """
    known = ~np.isnan(given)
    spent, listed = np.nansum(given, 1), known @ units
    sized = (listed > 0) & (spent > 0)
    size = np.full(len(given), spent[sized].sum() / listed[sized].sum() if sized.any() else 1.0)
    size[sized] = spent[sized] / listed[sized]
    return np.where(known, given, size[:, None] * units)


def relative_costs(costs: Array, best: int) -> Array:
    """Return costs as shares of the best model's, or of the most expensive model's where the best is free."""
    base = costs[..., best, None]
    base = np.where(base > 0, base, costs.max(-1, keepdims=True))
    return np.asarray(costs / np.where(base > 0, base, 1))


def best_at_weight(predictions: Array, costs: Array, weight: float) -> Array:
    return np.asarray((predictions - max(weight, MIN_WEIGHT) * costs).argmax(-1))


@dataclass(frozen=True, eq=False)
class Rule:
    """A policy with its cost weight worked out, for one version and one set of prices."""

    policy: Policy
    best: int
    # (models,) bool: offered, and with enough scores to be chosen without exploring.
    proven: Array
    # None under a quality bar, and where only the best model keeps the quality asked.
    weight: float | None

    def choose(self, predictions: Array, costs: Array) -> Array:
        """Return the index of each row's model. Both arrays are (rows, models), and costs are relative."""
        if self.policy.kind == "keep_quality" and self.weight is None:
            return np.full(len(predictions), self.best)
        return self._choose(np.where(self.proven, predictions, -np.inf), costs)

    def _choose(self, predictions: Array, costs: Array) -> Array:
        highest = best_at_weight(predictions, costs, self.weight or 0)
        if self.policy.kind != "quality_bar":
            return highest
        above = predictions >= self.policy.value
        cheapest = np.where(above, costs - MIN_WEIGHT * predictions, np.inf).argmin(-1)
        return np.where(above.any(-1), cheapest, highest)

    def thompson(self, predictions: Array, costs: Array, counts: Array, random: np.random.Generator) -> Array:
        """Return (rows, models): how often each model wins when its score is drawn from a Beta posterior.

        The posterior is Beta(1 + s·p, 1 + s·(1 − p)) for prediction p and s = √counts. Where p is NaN it never wins.
        """
        evidence, shares = np.minimum(np.sqrt(counts), MAX_EVIDENCE), np.empty(predictions.shape)
        for part in chunks(len(predictions)):
            absent = np.isnan(predictions[part, None])
            wins = np.where(absent, 0, predictions[part, None]) * evidence
            drawn = random.beta(1 + wins, 1 + evidence - wins, (len(wins), THOMPSON_DRAWS, len(counts)))
            winners = self._choose(np.where(absent, -np.inf, drawn), costs[part, None])
            shares[part] = (winners[:, :, None] == np.arange(len(counts))).mean(1)
        return shares

    def reason(self, models: tuple[str, ...], predictions: list[float], cost: float, chosen: int, greedy: int) -> str:
        name, best, value = models[chosen], models[self.best], self.policy.value
        facts = f"{name} is predicted to score {predictions[chosen]:.2f}"
        if chosen != self.best:
            facts += f", against {predictions[self.best]:.2f} for {best}, at {100 * cost:.3g}% of its cost"
        if chosen != greedy:
            why = f"It is being explored in place of {models[greedy]}"
        elif self.policy.kind == "quality_bar" and predictions[chosen] >= value:
            why = f"It is the cheapest model that reaches the bar of {value:g}"
        elif self.policy.kind == "quality_bar":
            why = f"No proven model reaches the bar of {value:g}, so the highest prediction wins"
        elif self.weight is None:
            why = f"It is the best model, and no cheaper routing is known to keep {100 * value:g}% of its quality"
        else:
            why = f"That is the best trade of score for cost at a cost weight of {self.weight:.3g}"
            if self.policy.kind == "keep_quality":
                why += f", which keeps {100 * value:g}% of the best model's quality overall"
        return f"{facts}. {why}."


def doubly_robust_scores(scores: Array, predictions: Array) -> Array:
    """Return prediction + (score − prediction) / p, or the prediction alone where the score is NaN.

    p is the share of rows that score the model, so a complete column is unchanged.
    """
    known = ~np.isnan(scores)
    weight = 1 / np.maximum(known.mean(0), 1 / MAX_INVERSE_PROPENSITY)
    return np.asarray(predictions + np.where(known, scores - predictions, 0) * weight)


def candidate_weights(predictions: Array, costs: Array, steps: int = 120) -> Array:
    """Return weights from 0 to where the cheapest model always wins, densest where most rows change their model."""
    some = slice(0, None, max(1, len(predictions) // 2000))
    predictions, costs = predictions[some], np.broadcast_to(costs, predictions.shape)[some]
    weights, rows = [np.zeros(0)], np.arange(len(predictions))
    chosen = best_at_weight(predictions, costs, 0)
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
    """The mean cost and the moments of the score at each cost weight, from which any share of quality is tuned."""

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
        """Route the rows at each candidate weight. `scores` are (rows, models) without NaN, and `costs` (models,)."""
        weights, rows, best_scores = candidate_weights(predictions, costs), np.arange(len(scores)), scores[:, best]
        # A plateau is a range of weights in which no row changes its model, so no candidate lies inside it.
        within = np.outer(weights[1:], PLATEAU_STEPS)
        wide = weights[1:] > 2 * weights[:-1]
        weights = np.union1d(weights, within[wide[:, None] & (within > weights[:-1, None])])
        moments, deviation = np.empty((4, len(weights))), best_scores - (mean := best_scores.mean())
        for at, weight in enumerate(weights):
            chosen = best_at_weight(predictions, costs, weight)
            got = scores[rows, chosen]
            moments[:, at] = costs[chosen].mean(), got.mean(), got.var(), got @ deviation / len(rows)
        cost, quality, variance, covariance = moments
        return cls(weights, cost, quality, variance, covariance, mean, best_scores.var(), costs[best], len(rows))

    def weight_for(self, share: float, horizon: int) -> float | None:
        """Return the cheapest weight that keeps `share` of the best's quality, or None if no weight does.

        With d = score − share × the best's score, a weight passes if mean(d) ≥ 1.645 sd(d) √(1/rows + 1/horizon). A far
        lower weight that costs about the same is preferred, since it lets a task lose less for its saving.
        """
        variance = np.maximum(self.variance - 2 * share * self.covariance + share**2 * self.best_variance, 0)
        spare = self.quality - share * self.best_quality + 1e-9
        passes = spare >= Z_95 * np.sqrt(variance * (1 / self.rows + 1 / horizon))
        passes &= self.cost <= self.best_cost + 1e-9
        if not passes.any():
            return None
        cheapest = int(np.where(passes, self.cost, np.inf).argmin())
        bill = self.cost[cheapest]
        highest = self.weights[passes & (self.cost <= bill)].max()
        on_cliff = spare[self.weights <= CLIFF * self.weights[cheapest]][-1] < 0
        same_cost = self.cost <= bill + SAME_COST * (self.best_cost if on_cliff else min(bill, self.best_cost - bill))
        # No lower than a quarter: at a plateau's other edge, the least doubt sends an easy task to a costly model.
        safer = passes & same_cost & (highest / 4 <= self.weights) & (self.weights <= highest / 2)
        return float(self.weights[safer.argmax() if safer.any() else cheapest])
