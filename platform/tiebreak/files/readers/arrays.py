"""Holds columns as Arrow arrays, whatever their values are, so that a large log is ranked without a loop over rows."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tiebreak.files.readers.sources import Batch, Wanted
from tiebreak.text import storable

# Marks a list or an object, kept as JSON in a column of text. Text that is read never holds NUL.
NESTED = "\0"


def as_array(column: Any) -> Any:
    """Convert a list, a numpy array, a series or an Arrow array. Numbers stay numbers if all values are."""
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        if not hasattr(column, "__len__"):
            column = list(column)
        # Naming the type saves a pass over the values.
        kind = pa.string() if isinstance(next(iter(column), None), str) else None
        try:
            column = pa.array(column, kind, from_pandas=True)
        except (pa.ArrowException, UnicodeError, OverflowError):
            return _text_array(column)
    if pa.types.is_dictionary(column.type):
        whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        all_in_use = not whole.null_count and len(whole.indices.unique()) == len(whole.dictionary)
        return whole if all_in_use else whole.dictionary_decode()
    return _text_array(column.to_pylist()) if pa.types.is_nested(column.type) else column


def _text_array(column: Iterable[Any]) -> Any:
    return pa.array([_text(value) for value in column], pa.large_string())


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value if value.isascii() and NESTED not in value else storable(value)
    if isinstance(value, list | dict):
        return NESTED + json.dumps(value, default=str)
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else str(value).removesuffix(".0")
    # The missing values of pandas, which need not be installed.
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return None if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def distinct(array: Any) -> tuple[Any, list[Any]]:
    """Return a code for each cell of an array from `as_array`, and the value of each code. Two values may be equal."""
    if pa.types.is_null(array.type):
        array = array.cast(pa.string())
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode(null_encoding="encode")
    if isinstance(coded, pa.ChunkedArray):
        coded = coded.combine_chunks()
    return coded.indices.to_numpy(), [_value(one) for one in coded.dictionary.to_pylist()]


def as_values(array: Any) -> list[Any]:
    """Return the cells of an array from `as_array`, as a file's records would hold them."""
    return list(map(_value, array.to_pylist()))


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return json.loads(cell[1:]) if cell.startswith((f"{NESTED}[", f"{NESTED}{{")) else cell
    return cell if isinstance(cell, int | None) else _text(cell)


def batch_of_rows(rows: Sequence[dict[str, Any]], wanted: Wanted) -> Batch:
    names = dict.fromkeys(name for row in rows for name in row)
    return len(rows), {name: _text_array(row.get(name) for row in rows) if wanted(name) else None for name in names}


def batch_of_table(table: Any, wanted: Wanted) -> Batch:
    columns = zip(table.column_names, table.columns, strict=True)
    return len(table), {name: as_array(column) if wanted(name) else None for name, column in columns}


def join_batches(batches: Sequence[Batch], wanted: Wanted) -> tuple[dict[str, Any], list[str]]:
    """Return the wanted columns whole, and the names of all. A column whose type varies becomes text."""
    names, columns = list(dict.fromkeys(name for _, batch in batches for name in batch)), {}
    for name in filter(wanted, names):
        parts = [batch.get(name, pa.nulls(size)) for size, batch in batches]
        kinds = {part.type for part in parts}
        kind = kinds.pop() if len(kinds) == 1 else pa.large_string()
        chunks = (chunk for part in parts for chunk in getattr(part, "chunks", [part]))
        columns[name] = pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)
    return columns, names
