"""Holds scored tasks as arrays, in the form that the engine trains and evaluates on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiebreak.errors import BadInput

Array = NDArray[Any]
Vectors = Array | Sequence[Sequence[float] | Array]
# One {model: number} for each row.
ByModel = Sequence[Mapping[str, float] | None]


def chunks(count: int, size: int = 1024) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def row_means(values: Array) -> Array:
    """Return the mean along the last axis, skipping NaN. Unlike `np.nanmean`, it does not warn if all are NaN."""
    counts = (~np.isnan(values)).sum(-1)
    return np.where(counts > 0, np.nansum(values, -1) / np.maximum(counts, 1), np.nan)


def task_keys(tasks: Iterable[str]) -> Array:
    """Hash each task's text, or any stable name for it, to an int64 that is the same in every process."""
    digests = (blake2b(task.encode(errors="replace"), digest_size=8).digest() for task in tasks)
    return np.frombuffer(b"".join(digests), "<i8")


def to_matrix(rows: ByModel, models: Sequence[str]) -> Array:
    """Return the numbers as (rows, models), with NaN where a row lacks a model."""
    values = [[(row or {}).get(model, np.nan) for model in models] for row in rows]
    return np.array(values, np.float64).reshape(len(rows), len(models))


def select_columns(values: Array, have: Sequence[str], want: Sequence[str]) -> Array:
    """Rearrange the columns named `have` into the order of `want`. A column that is absent is NaN."""
    padded = np.column_stack([values, np.full(len(values), np.nan)])
    return padded[:, [have.index(model) if model in have else -1 for model in want]]


def stack_vectors(vectors: Vectors, size: int | None = None) -> Array:
    """Check the vectors and return them as (rows, size) float32. Without `size`, the first row sets it."""
    whose = "the first row's has" if size is None else "the router was trained on"
    size = (len(vectors[0]) if len(vectors) else 0) if size is None else size
    for at, vector in enumerate(vectors[:1] if isinstance(vectors, np.ndarray) else vectors):
        if len(vector) != size:
            message = f"Row {at + 1}: the embedding has {len(vector)} numbers, but {whose} {size}."
            raise BadInput(f"{message} All must come from one encoder.", field="embedding")
    with np.errstate(over="ignore"):
        matrix = np.asarray(vectors, np.float32).reshape(len(vectors), size)
    _raise_on_bad_row(~np.isfinite(matrix), "embedding", "must hold finite numbers")
    return matrix


@dataclass(frozen=True, eq=False)
class Rows:
    """The scores and costs of m models on n rows. Rows with the same key are about the same task."""

    models: tuple[str, ...]
    tasks: Array  # (n,) of str objects
    vectors: Array  # (n, size) float32
    scores: Array  # (n, m) from 0 to 1; NaN is missing
    costs: Array  # (n, m) in any one currency; NaN is missing
    tiers: Array  # (n,) of str objects; "" is none
    categories: Array  # (n,) of str objects; "" is none
    reference: Array  # (n,) bool: a trusted row, as opposed to one from production
    keys: Array  # (n,) int64

    @classmethod
    def build(
        cls,
        tasks: Sequence[str],
        vectors: Vectors,
        scores: ByModel,
        *,
        costs: ByModel | None = None,
        tiers: Sequence[str | None] | None = None,
        categories: Sequence[str | None] | None = None,
        reference: Sequence[bool] | Array | bool = False,
        keys: Array | None = None,
    ) -> "Rows":
        """Build rows from lists, with scores and costs as {model: number}. Keys default to `task_keys(tasks)`."""
        models, nothing = tuple(sorted({model for row in scores for model in row or ()})), [None] * len(tasks)
        return cls(
            models,
            np.array(tasks, object),
            stack_vectors(vectors),
            to_matrix(scores, models),
            to_matrix(costs or nothing, models),
            np.array([tier or "" for tier in tiers or nothing], object),
            np.array([category or "" for category in categories or nothing], object),
            np.broadcast_to(np.asarray(reference, bool), len(tasks)),
            task_keys(tasks) if keys is None else keys,
        )

    def __post_init__(self) -> None:
        if len({len(array) for array in self._per_row().values()}) > 1:
            raise ValueError("Every array needs one entry per row.")
        _raise_on_bad_row((self.scores < 0) | (self.scores > 1), "scores", "must be from 0 to 1")
        _raise_on_bad_row((self.costs < 0) | np.isinf(self.costs), "costs", "must be finite and at least 0")

    def __len__(self) -> int:
        return len(self.keys)

    def _per_row(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if name != "models"}

    def take(self, which: Array | slice) -> "Rows":
        return Rows(self.models, **{name: array[which] for name, array in self._per_row().items()})

    def for_models(self, models: Sequence[str]) -> "Rows":
        """Return the rows with only these models' columns, which is how a model is retired."""
        scores, costs = (select_columns(values, self.models, models) for values in (self.scores, self.costs))
        return replace(self, models=tuple(models), scores=scores, costs=costs)

    def scored(self) -> "Rows":
        """Drop the rows and the models that have no score."""
        known: Array = ~np.isnan(self.scores)
        rows = self.for_models([model for model, some in zip(self.models, known.sum(0), strict=True) if some])
        return rows if known.any(1).all() else rows.take(np.flatnonzero(known.any(1)))

    def merged(self, *, prefer_reference: bool = False) -> "Rows":
        """Return one row per task, in order of key, so that leaving a row out leaves its task out.

        Repeats are averaged. A production score replaces the reference score, or the reverse if `prefer_reference`.
        """
        keys, first, task = np.unique(self.keys, return_index=True, return_inverse=True)
        if len(keys) == len(self) and (first == np.arange(len(self))).all():
            return self
        preferred = (self.reference == prefer_reference)[:, None]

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
        """Return an int64 for each row that changes when its task or any of its scores does."""
        steps = np.nan_to_num(self.scores * 1e6 + 1).round().astype(np.int64)
        return np.asarray(self.keys + steps @ task_keys(self.models))


def _raise_on_bad_row(bad: Array, field: str, rule: str) -> None:
    if bad.any():
        raise BadInput(f"Row {bad.any(1).argmax() + 1}: `{field}` {rule}.", field=field)
