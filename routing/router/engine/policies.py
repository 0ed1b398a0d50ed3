"""From predictions and costs to a model, with the reason."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from routing.router.engine.arrays import Array, chunks
from tiebreak.errors import BadInput

Kind = Literal["keep_quality", "cost_weight", "quality_bar"]
DRAWS = 64
# However many scores a model has, few are from tasks like the one at hand.
MAX_EVIDENCE = 20
# Of two models that are predicted alike, the cheaper wins.
LEAST_WEIGHT = 1e-9


@dataclass(frozen=True)
class Policy:
    kind: Kind = "keep_quality"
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
    # The chance that this model was named, exploration included.
    probability: float
    explored: bool
    # The model that is best on average, and this one's cost as a share of that one's.
    best: str
    relative_cost: float


def by_weight(predictions: Array, costs: Array, weight: float) -> Array:
    return np.asarray((predictions - max(weight, LEAST_WEIGHT) * costs).argmax(-1))


@dataclass(frozen=True, eq=False)
class Rule:
    """A policy, made definite for one version and one set of prices."""

    policy: Policy
    best: int
    # (models,) bool: offered, and with enough scores to be named without exploring.
    proven: Array
    # None under a quality bar, and where only the best model keeps the quality asked.
    weight: float | None

    def choose(self, predictions: Array, costs: Array) -> Array:
        """Both are (rows, models), with costs relative to the best model's."""
        if self.policy.kind == "keep_quality" and self.weight is None:
            return np.full(len(predictions), self.best)
        return self._choose(np.where(self.proven, predictions, -np.inf), costs)

    def _choose(self, predictions: Array, costs: Array) -> Array:
        top = by_weight(predictions, costs, self.weight or 0)
        if self.policy.kind != "quality_bar":
            return top
        above = predictions >= self.policy.value
        cheapest = np.where(above, costs - LEAST_WEIGHT * predictions, np.inf).argmin(-1)
        return np.where(above.any(-1), cheapest, top)

    def thompson(self, predictions: Array, costs: Array, counts: Array, random: np.random.Generator) -> Array:
        """(rows, models): how often each model wins when scores are drawn from their Beta posteriors.

        A model whose prediction is NaN never does.
        """
        evidence, shares = np.minimum(np.sqrt(counts), MAX_EVIDENCE), np.empty(predictions.shape)
        for part in chunks(len(predictions)):
            absent = np.isnan(predictions[part, None])
            wins = np.where(absent, 0, predictions[part, None]) * evidence
            drawn = random.beta(1 + wins, 1 + evidence - wins, (len(wins), DRAWS, len(counts)))
            winners = self._choose(np.where(absent, -np.inf, drawn), costs[part, None])
            shares[part] = (winners[:, :, None] == np.arange(len(counts))).mean(1)
        return shares

    def reason(self, models: tuple[str, ...], predictions: list[float], cost: float, chosen: int, usual: int) -> str:
        name, best, value = models[chosen], models[self.best], self.policy.value
        facts = f"{name} is predicted to score {predictions[chosen]:.2f}"
        if chosen != self.best:
            facts += f", against {predictions[self.best]:.2f} for {best}, at {100 * cost:.3g}% of its cost"
        if chosen != usual:
            why = f"It is being explored in place of {models[usual]}"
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
