"""Scored tasks, as arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from routing.router.engine.arrays import Array
from tiebreak.errors import BadInput

ByModel = Sequence[Mapping[str, float] | None]


def task_keys(tasks: Iterable[str]) -> Array:
    """An int64 for each text (a task, or any stable name for it), the same in every process."""
    digests = (blake2b(task.encode(errors="replace"), digest_size=8).digest() for task in tasks)
    return np.frombuffer(b"".join(digests), "<i8")


def table(rows: ByModel, models: Sequence[str]) -> Array:
    """(rows, models), NaN where a row says nothing of a model."""
    values = [[(row or {}).get(model, np.nan) for model in models] for row in rows]
    return np.array(values, np.float64).reshape(len(rows), len(models))


def columns(values: Array, have: Sequence[str], want: Sequence[str]) -> Array:
    """Columns named `have`, rearranged as `want`; NaN for those that are absent."""
    padded = np.column_stack([values, np.full(len(values), np.nan)])
    return padded[:, [have.index(model) if model in have else -1 for model in want]]


def stacked(vectors: Array | Sequence[Sequence[float] | Array], size: int | None = None) -> Array:
    """(rows, size) float32. Without `size`, the first row sets it."""
    whose = "the first row's has" if size is None else "the router was trained on"
    size = (len(vectors[0]) if len(vectors) else 0) if size is None else size
    for at, vector in enumerate(vectors[:1] if isinstance(vectors, np.ndarray) else vectors):
        if len(vector) != size:
            message = f"Row {at + 1}: the embedding has {len(vector)} numbers, but {whose} {size}."
            raise BadInput(f"{message} All must come from one encoder.", field="embedding")
    with np.errstate(over="ignore"):
        matrix = np.asarray(vectors, np.float32).reshape(len(vectors), size)
    _refuse(~np.isfinite(matrix), "embedding", "must hold finite numbers")
    return matrix


def _refuse(bad: Array, field: str, rule: str) -> None:
    if bad.any():
        raise BadInput(f"Row {bad.any(1).argmax() + 1}: `{field}` {rule}.", field=field)


@dataclass(frozen=True, eq=False)
class Rows:
    """n rows and m models. Rows with one key are about one task."""

    models: tuple[str, ...]
    tasks: Array  # (n,) of str objects
    vectors: Array  # (n, size) float32
    scores: Array  # (n, m) from 0 to 1; NaN is missing
    costs: Array  # (n, m) in any one currency; NaN is missing
    tiers: Array  # (n,) of str objects; "" is none
    categories: Array  # likewise
    reference: Array  # (n,) bool: trusted
    keys: Array  # (n,) int64

    @classmethod
    def build(
        cls,
        tasks: Sequence[str],
        vectors: Array | Sequence[Sequence[float] | Array],
        scores: ByModel,
        *,
        costs: ByModel | None = None,
        tiers: Sequence[str | None] | None = None,
        categories: Sequence[str | None] | None = None,
        reference: Sequence[bool] | Array | bool = False,
        keys: Array | None = None,
    ) -> "Rows":
        """From one entry per row, with scores and costs as {model: number}. Keys default to `task_keys(tasks)`."""
        models, nothing = tuple(sorted({model for row in scores for model in row or ()})), [None] * len(tasks)
        return cls(
            models,
            np.array(tasks, object),
            stacked(vectors),
            table(scores, models),
            table(costs or nothing, models),
            np.array([tier or "" for tier in tiers or nothing], object),
            np.array([category or "" for category in categories or nothing], object),
            np.broadcast_to(np.asarray(reference, bool), len(tasks)),
            task_keys(tasks) if keys is None else keys,
        )

    def __post_init__(self) -> None:
        if len({len(array) for array in self._per_row().values()}) > 1:
            raise ValueError("Every array needs one entry per row.")
        _refuse((self.scores < 0) | (self.scores > 1), "scores", "must be from 0 to 1")
        _refuse((self.costs < 0) | np.isinf(self.costs), "costs", "must be finite and at least 0")

    def __len__(self) -> int:
        return len(self.keys)

    def _per_row(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if name != "models"}

    def take(self, which: Array | slice) -> "Rows":
        return Rows(self.models, **{name: array[which] for name, array in self._per_row().items()})

    def for_models(self, models: Sequence[str]) -> "Rows":
        """With just these columns. This is how a model is retired."""
        scores, costs = (columns(values, self.models, models) for values in (self.scores, self.costs))
        return replace(self, models=tuple(models), scores=scores, costs=costs)

    def scored(self) -> "Rows":
        """Without the rows and the models that have no score."""
        known: Array = ~np.isnan(self.scores)
        rows = self.for_models([model for model, some in zip(self.models, known.sum(0), strict=True) if some])
        return rows if known.any(1).all() else rows.take(np.flatnonzero(known.any(1)))

    def merged(self, *, trusting: bool = False) -> "Rows":
        """One row per task, in order of key, so that leaving a row out leaves its task out.

        Repeats are averaged. For each model, production replaces the reference, or the reverse if `trusting`.
        """
        keys, first, task = np.unique(self.keys, return_index=True, return_inverse=True)
        if len(keys) == len(self) and (first == np.arange(len(self))).all():
            return self
        preferred = (self.reference == trusting)[:, None]

        def means(values: Array) -> Array:
            sums, counts = np.zeros((2, len(keys), len(self.models)))
            np.add.at(sums, task, np.nan_to_num(values))
            np.add.at(counts, task, ~np.isnan(values))
            return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)

        def merge(values: Array) -> Array:
            chosen = means(np.where(preferred, values, np.nan))
            return np.where(np.isnan(chosen), means(values), chosen)

        tiers, named = self.tiers[first], self.tiers != ""
        tiers[task[named]] = self.tiers[named]
        reference = np.bincount(task, self.reference, len(keys)) > 0
        scores, costs = merge(self.scores), merge(self.costs)
        return replace(self.take(first), scores=scores, costs=costs, tiers=tiers, reference=reference)

    def digests(self) -> Array:
        """(n,) int64, which changes when a row's task or any of its scores does."""
        steps = np.nan_to_num(self.scores * 1e6 + 1).round().astype(np.int64)
        return np.asarray(self.keys + steps @ task_keys(self.models))
