"""A trained router. It holds no prices, so they may change at any time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from routing.router.engine.arrays import Array, flatten, rebuild
from routing.router.engine.calibration import Calibrators, Tiers
from routing.router.engine.costs import Prices, filled_costs, relative, unit_prices
from routing.router.engine.policies import Policy, Route, Rule
from routing.router.engine.predictor import Predictor
from routing.router.engine.rows import ByModel, Rows, stacked, table
from routing.router.engine.tuning import MAX_HORIZON, Tradeoff, completed
from tiebreak.errors import BadInput

MIN_SCORES = 20
TUNING_ROWS = 20_000
DEFAULT_POLICY = Policy()
Vectors = Array | Sequence[Sequence[float] | Array]


@dataclass(frozen=True, eq=False)
class Record:
    """The training rows in order of key, with what was predicted for each when it was left out."""

    keys: Array
    digests: Array
    predictions: Array  # (n, models), calibrated
    scores: Array  # (n, models), NaN where missing


@dataclass(frozen=True, eq=False)
class Router:
    models: tuple[str, ...]
    predictor: Predictor
    calibrators: Calibrators
    record: Record
    # Keep quality is to hold over this many tasks.
    horizon: int = MAX_HORIZON

    def to_arrays(self) -> dict[str, Array]:
        return flatten(self)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Router":
        return rebuild(cls, arrays)

    @property
    def size(self) -> int:
        """The length of the vectors that it takes."""
        return len(self.predictor.space.centre)

    @cached_property
    def counts(self) -> Array:
        return np.asarray((~np.isnan(self.record.scores)).sum(0))

    def predict(self, tasks: Sequence[str] | Array, vectors: Vectors, tiers: Tiers | None = None) -> Array:
        """(tasks, models), calibrated, from 0 to 1."""
        if len(tasks) != len(vectors):
            raise ValueError("Every task needs one vector.")
        return self.calibrators.apply(self.predictor.predict(tasks, stacked(vectors, self.size)), tiers)

    def out_of_sample(self, rows: Rows) -> Array:
        """As `predict`, but a task that it was trained on gets the prediction made without it."""
        place = np.searchsorted(self.record.keys, rows.keys).clip(max=len(self.record.keys) - 1)
        new = self.record.keys[place] != rows.keys
        predictions: Array = self.record.predictions[place].astype(np.float64)
        predictions[new] = self.predict(rows.tasks[new], rows.vectors[new], rows.tiers[new])
        return predictions

    def route(
        self,
        tasks: Sequence[str],
        vectors: Vectors,
        prices: Prices,
        policy: Policy = DEFAULT_POLICY,
        *,
        explore: float = 0.0,
        seed: int | None = None,
        tiers: Tiers | None = None,
        costs: ByModel | None = None,
        exclude: Collection[str] = (),
    ) -> list[Route]:
        """A route for each task. A share `explore` is drawn by Thompson sampling. Models in `exclude` need no price."""
        if not 0 <= explore <= 1:
            raise BadInput(f"The share that explores must be from 0 to 1, not {explore:g}.", field="explore")
        units, offered = self.priced(prices, exclude)
        rule = self.rule(prices, policy, exclude)
        predictions = self.predict(tasks, vectors, tiers)
        spend = np.broadcast_to(units, predictions.shape)
        if costs is not None:
            spend = filled_costs(units, np.where(offered, table(costs, self.models), np.nan))
        spend = relative(spend, rule.best)
        chosen = usual = rule.choose(predictions, spend)
        chances = np.eye(len(self.models))[usual]
        if explore:
            random = np.random.default_rng(seed)
            shares = rule.thompson(np.where(offered, predictions, np.nan), spend, self.counts, random)
            chances = (1 - explore) * chances + explore * shares
            reach = chances.cumsum(1)
            chosen = (reach > random.random((len(reach), 1)) * reach[:, -1:]).argmax(1)
        routes = []
        for row, (values, at, greedy) in enumerate(zip(predictions.tolist(), chosen, usual, strict=True)):
            cost, chance = float(spend[row, at]), float(chances[row, at])
            named = {model: value for model, value in zip(self.models, values, strict=True) if model not in exclude}
            reason = rule.reason(self.models, values, cost, at, greedy)
            routes.append(
                Route(self.models[at], named, reason, chance, bool(at != greedy), self.models[rule.best], cost)
            )
        return routes

    def priced(self, prices: Prices, exclude: Collection[str] = ()) -> tuple[Array, Array]:
        """Each model's unit price, and whether it is offered."""
        offered, units = np.array([model not in exclude for model in self.models]), np.zeros(len(self.models))
        if not offered.any():
            raise BadInput(f"Every model that the router knows is excluded: {', '.join(self.models)}.")
        units[offered] = unit_prices(prices, [model for model in self.models if model not in exclude])
        return units, offered

    def rule(self, prices: Prices, policy: Policy, exclude: Collection[str] = ()) -> Rule:
        units, offered = self.priced(prices, exclude)
        proven = offered & (self.counts >= min(MIN_SCORES, self.counts[offered].max() / 2))
        best = int(np.where(proven, self._qualities, -np.inf).argmax())
        weight = policy.value if policy.kind == "cost_weight" else None
        if policy.kind == "keep_quality":
            tradeoff = self._tradeoffs(tuple(relative(units, best).tolist()), tuple(proven.tolist()), best)
            weight = tradeoff.weight_for(policy.value, self.horizon)
        return Rule(policy, best, proven, weight)

    @cached_property
    def _qualities(self) -> Array:
        # Unlike a plain mean, this does not flatter a model that was only sent easy tasks.
        return np.asarray(completed(self.record.scores, self.record.predictions).mean(0))

    @cached_property
    def _tradeoffs(self) -> Callable[[tuple[float, ...], tuple[bool, ...], int], Tradeoff]:
        predictions = self.record.predictions[:TUNING_ROWS].astype(np.float64)
        scores = completed(self.record.scores[:TUNING_ROWS], predictions)

        @lru_cache(maxsize=16)
        def measure(costs: tuple[float, ...], proven: tuple[bool, ...], best: int) -> Tradeoff:
            kept = np.array(proven)
            return Tradeoff.measure(predictions[:, kept], scores[:, kept], np.array(costs)[kept], sum(proven[:best]))

        return measure
