"""The trained router: how it is fitted, stored and asked for routes. It holds no prices, so they may change."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar, get_type_hints

import numpy as np

from routing.router.engine import policies
from routing.router.engine.dataset import Array, ByModel, Rows, Vectors, stack_vectors, to_matrix
from routing.router.engine.policies import Policy, Prices, Route, Rule, Tradeoff, doubly_robust_scores, relative_costs
from routing.router.engine.predictor import Calibrators, Predictor, StepProgress, Tiers, fit_calibrators, fit_predictor
from tiebreak.errors import BadInput

T = TypeVar("T")
# A model with fewer scores is chosen only by exploring.
MIN_SCORES = 20
TUNING_ROWS = 20_000
DEFAULT_POLICY = Policy()


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """The training rows in order of key, with their leave-one-out predictions."""

    keys: Array
    digests: Array
    predictions: Array  # (n, models), calibrated
    scores: Array  # (n, models), NaN where missing


@dataclass(frozen=True, eq=False)
class Router:
    models: tuple[str, ...]
    predictor: Predictor
    calibrators: Calibrators
    record: TrainingRecord
    # The number of coming tasks over which the policy keep_quality must hold.
    horizon: int = policies.MAX_HORIZON

    def to_arrays(self) -> dict[str, Array]:
        return _to_arrays(self)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Router":
        return _from_arrays(cls, arrays)

    @property
    def size(self) -> int:
        """Return the length of the vectors that the router takes."""
        return len(self.predictor.space.centre)

    @cached_property
    def counts(self) -> Array:
        return np.asarray((~np.isnan(self.record.scores)).sum(0))

    def predict(self, tasks: Sequence[str] | Array, vectors: Vectors, tiers: Tiers | None = None) -> Array:
        """Return the calibrated scores, (tasks, models), from 0 to 1."""
        if len(tasks) != len(vectors):
            raise ValueError("Every task needs one vector.")
        return self.calibrators.apply(self.predictor.predict(tasks, stack_vectors(vectors, self.size)), tiers)

    def out_of_sample(self, rows: Rows) -> Array:
        """Predict the rows' scores, using the leave-one-out prediction for a task that the router was trained on."""
        index = np.searchsorted(self.record.keys, rows.keys).clip(max=len(self.record.keys) - 1)
        new = self.record.keys[index] != rows.keys
        predictions: Array = self.record.predictions[index].astype(np.float64)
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
        """Choose each task's model, by Thompson sampling for the share `explore`. Excluded models need no price."""
        if not 0 <= explore <= 1:
            raise BadInput(f"The share that explores must be from 0 to 1, not {explore:g}.", field="explore")
        units, offered = self.priced(prices, exclude)
        rule = self.rule(prices, policy, exclude)
        predictions = self.predict(tasks, vectors, tiers)
        spend = np.broadcast_to(units, predictions.shape)
        if costs is not None:
            spend = policies.fill_costs(units, np.where(offered, to_matrix(costs, self.models), np.nan))
        spend = relative_costs(spend, rule.best)
        chosen = greedy_choices = rule.choose(predictions, spend)
        probabilities = np.eye(len(self.models))[greedy_choices]
        if explore:
            random = np.random.default_rng(seed)
            shares = rule.thompson(np.where(offered, predictions, np.nan), spend, self.counts, random)
            probabilities = (1 - explore) * probabilities + explore * shares
            cumulative = probabilities.cumsum(1)
            chosen = (cumulative > random.random((len(cumulative), 1)) * cumulative[:, -1:]).argmax(1)
        routes, best = [], self.models[rule.best]
        for row, (values, at, greedy) in enumerate(zip(predictions.tolist(), chosen, greedy_choices, strict=True)):
            cost, probability = float(spend[row, at]), float(probabilities[row, at])
            named = {model: value for model, value in zip(self.models, values, strict=True) if model not in exclude}
            reason = rule.reason(self.models, values, cost, at, greedy)
            routes.append(Route(self.models[at], named, reason, probability, bool(at != greedy), best, cost))
        return routes

    def priced(self, prices: Prices, exclude: Collection[str] = ()) -> tuple[Array, Array]:
        """Return each model's unit price, and whether it is offered."""
        offered, units = np.array([model not in exclude for model in self.models]), np.zeros(len(self.models))
        if not offered.any():
            raise BadInput(f"Every model that the router knows is excluded: {', '.join(self.models)}.")
        units[offered] = policies.unit_prices(prices, [model for model in self.models if model not in exclude])
        return units, offered

    def rule(self, prices: Prices, policy: Policy, exclude: Collection[str] = ()) -> Rule:
        units, offered = self.priced(prices, exclude)
        proven = offered & (self.counts >= min(MIN_SCORES, self.counts[offered].max() / 2))
        best = int(np.where(proven, self._qualities, -np.inf).argmax())
        weight = policy.value if policy.kind == "cost_weight" else None
        if policy.kind == "keep_quality":
            tradeoff = self._tradeoffs(tuple(relative_costs(units, best).tolist()), tuple(proven.tolist()), best)
            weight = tradeoff.weight_for(policy.value, self.horizon)
        return Rule(policy, best, proven, weight)

    @cached_property
    def _qualities(self) -> Array:
        # Unlike a plain mean, this does not flatter a model that was only sent easy tasks.
        return np.asarray(doubly_robust_scores(self.record.scores, self.record.predictions).mean(0))

    @cached_property
    def _tradeoffs(self) -> Callable[[tuple[float, ...], tuple[bool, ...], int], Tradeoff]:
        predictions = self.record.predictions[:TUNING_ROWS].astype(np.float64)
        scores = doubly_robust_scores(self.record.scores[:TUNING_ROWS], predictions)

        @lru_cache(maxsize=16)
        def measure(costs: tuple[float, ...], proven: tuple[bool, ...], best: int) -> Tradeoff:
            kept = np.array(proven)
            return Tradeoff.measure(predictions[:, kept], scores[:, kept], np.array(costs)[kept], sum(proven[:best]))

        return measure


def train(rows: Rows, calibrators: Calibrators | None = None, progress: StepProgress | None = None) -> Router:
    """Train a router, with no gate. If `calibrators` are given, they are kept instead of being fitted."""
    rows = rows.scored().merged()
    if not len(rows):
        raise BadInput("No row has a score to learn from.", field="scores")
    if not rows.vectors.shape[1]:
        raise BadInput("The embeddings are empty.", field="embedding")
    progress = progress or (lambda share, step: None)
    predictor, raw = fit_predictor(rows, progress)
    progress(0.85, "Calibrating")
    calibrators = calibrators or fit_calibrators(raw, rows.scores, rows.tiers)
    predictions = calibrators.apply(raw, rows.tiers).astype(np.float32)
    record = TrainingRecord(rows.keys, rows.digests(), predictions, rows.scores.astype(np.float32))
    # A router that was trained on few tasks will be judged on few, so its quality must hold over fewer.
    return Router(rows.models, predictor, calibrators, record, min(policies.MAX_HORIZON, max(len(rows) // 2, 1)))


def _to_arrays(value: Any, prefix: str = "") -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for field in fields(value):
        part, name = getattr(value, field.name), prefix + field.name
        arrays |= _to_arrays(part, f"{name}.") if is_dataclass(part) else {name: np.asarray(part)}
    return arrays


def _from_arrays(kind: type[T], arrays: Mapping[str, Array], prefix: str = "") -> T:
    """Rebuild nested dataclasses. A field that an older version did not store takes its default."""
    parts: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        if isinstance(hint, type) and is_dataclass(hint):
            parts[name] = _from_arrays(hint, arrays, f"{prefix}{name}.")
        elif (array := arrays.get(prefix + name)) is not None:
            parts[name] = tuple(array.tolist()) if hint == tuple[str, ...] else array
    return kind(**parts)
