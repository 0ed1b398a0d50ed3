"""Names to numbers, by Arrow's dictionary encoding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from learning.stats.votes import UNKNOWN, Ints


def encode(*columns: Any) -> tuple[list[Ints], tuple[str, ...]]:
    """Number the names in some columns together, in order of appearance. None and "" are UNKNOWN.

    A column is a list or an Arrow, numpy or pandas array. Numbers are taken as their text.
    """
    numbers: dict[str, int] = {}
    encoded = []
    for column in columns:
        codes, names = _distinct(column)
        known = [UNKNOWN if name in (None, "") else numbers.setdefault(str(name), len(numbers)) for name in names]
        encoded.append(np.array(known, np.int64)[codes])
    return encoded, tuple(numbers)


def _distinct(column: Any) -> tuple[Any, Sequence[Any]]:
    """Each value's place among the distinct values, and those."""
    array = column if isinstance(column, pa.Array | pa.ChunkedArray) else _as_arrow(column)
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    coded = array.dictionary_encode(null_encoding="encode")
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.combine_chunks()
    return np.from_dlpack(coded.indices), coded.dictionary.to_pylist()


def _as_arrow(column: Any) -> Any:
    try:
        # Naming the type saves a pass over the values.
        return pa.array(column, pa.string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        return pa.array([None if one is None or one != one else _text(one) for one in column], pa.string())


def _text(value: object) -> str:
    return str(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
