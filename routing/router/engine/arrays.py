"""Frozen dataclasses of arrays, to and from what an npz file holds without pickle."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")
CHUNK = 1024


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def flatten(value: Any, prefix: str = "") -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for field in fields(value):
        part, name = getattr(value, field.name), prefix + field.name
        arrays |= flatten(part, f"{name}.") if is_dataclass(part) else {name: np.asarray(part)}
    return arrays


def rebuild(kind: type[T], arrays: Mapping[str, Array], prefix: str = "") -> T:
    """A field that the arrays lack takes its default."""
    parts: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        if isinstance(hint, type) and is_dataclass(hint):
            parts[name] = rebuild(hint, arrays, f"{prefix}{name}.")
        elif (array := arrays.get(prefix + name)) is not None:
            parts[name] = tuple(array.tolist()) if hint == tuple[str, ...] else array
    return kind(**parts)


def row_means(values: Array) -> Array:
    """The mean along the last axis of what is not NaN; NaN, with no warning, where nothing is."""
    counts = (~np.isnan(values)).sum(-1)
    return np.where(counts > 0, np.nansum(values, -1) / np.maximum(counts, 1), np.nan)
