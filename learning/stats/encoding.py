"""Names to numbers, without a Python loop over the values."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from learning.stats.votes import UNKNOWN, Ints

# Small enough to stay in the processor's cache.
CHUNK = 4096


def encode(*columns: Any) -> tuple[list[Ints], tuple[str, ...]]:
    """Number the names in some columns together, in order of appearance. None, NaN and "" are UNKNOWN.

    A column is a list or an Arrow, numpy or pandas array. Numbers are taken as their text.
    """
    numbers: dict[str, int] = {}
    encoded = []
    for column in columns:
        places, values = distinct(column)
        known = [numbers.setdefault(name, len(numbers)) if name else UNKNOWN for name in map(_name, values)]
        encoded.append(np.array(known, np.int64)[places])
    return encoded, tuple(numbers)


def distinct(column: Any) -> tuple[Any, list[Any]]:
    """Each value's place among the column's distinct values, as an array of some integer type, and those values."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return _distinct_in_arrow(column)
    if hasattr(column, "to_numpy") and hasattr(column, "isna"):
        column = column.to_numpy(object, na_value=None)
    return _distinct_in_list(column if isinstance(column, list | tuple) else list(column))


def _distinct_in_arrow(array: Any) -> tuple[Any, list[Any]]:
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if array.null_count == len(array):
        return np.zeros(len(array), np.uint8), [None] * min(len(array), 1)
    coded = array.dictionary_encode(null_encoding="encode")
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.combine_chunks()
    # Unlike to_numpy, this does not import pandas.
    return np.from_dlpack(coded.indices), coded.dictionary.to_pylist()


def _distinct_in_list(column: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Python's strings keep their hashes, so looking them up costs less than handing them to Arrow."""
    places: defaultdict[Any, int] = defaultdict(count().__next__)
    parts: list[Any] = [np.zeros(0, np.uint8)]
    for start in range(0, len(column), CHUNK):
        chunk = column[start : start + CHUNK]
        found = itemgetter(*chunk)(places) if len(chunk) > 1 else (places[chunk[0]],)
        parts.append(np.frombuffer(bytearray(found), np.uint8) if len(places) <= 256 else np.array(found, np.int32))
    return np.concatenate(parts), list(places)


def _name(value: object) -> str:
    if value is None or value != value:
        return ""
    text = str(value)
    # Half an emoji becomes U+FFFD, as it does on import.
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
