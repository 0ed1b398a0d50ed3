"""A vote log as columns. Each distinct value is parsed once, by the code that parses an imported row."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np
import pyarrow as pa

from annotations.formats.columns import Layout, find_layout, names_for
from annotations.formats.shapes.table import note_ignored
from annotations.formats.side_codes import grade_of, may_hold_codes, refuse_codes
from learning.logs.shaped import read_shaped
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.reading import Reader, Source
from tiebreak.files.reading.arrays import as_array, distinct
from tiebreak.files.shapes import Hints, list_columns
from tiebreak.progress import Progress

T = TypeVar("T")
# The fields that bear on a ranking. No other column is kept in memory.
USED = (
    *("model_a", "model_b", "winner", "loser", "preference", "count", "prompt", "prompt_id", "turn", "response_a"),
    *("response_b", "annotator", "annotator_kind", "confidence", "seconds", "shown_left", "purpose", "gold", "tie"),
)


@dataclass(frozen=True)
class Log:
    layout: Layout
    # An Arrow array for each field that the log has.
    arrays: Mapping[str, Any]
    # Where a row is, in words, from its position.
    place: Callable[[int], str]
    # What the user should know of how it was read.
    notes: list[str]

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __contains__(self, field: str) -> bool:
        return field in self.arrays

    def refuse(self, rows: Bools, cause: str) -> None:
        if rows.any():
            self.fail(int(rows.argmax()), cause)

    def fail(self, row: int, cause: str) -> NoReturn:
        raise BadInput(f"{self.place(row)}: {cause}") from None

    def read(self, field: str, parse: Callable[[dict[str, Any], str], T]) -> tuple[Ints, list[T]]:
        """Each row's place among the field's distinct values, and those, parsed."""
        codes, found = distinct(self.arrays[field]) if field in self else (np.broadcast_to(0, len(self)), [None])
        parsed: list[T] = []
        try:
            for value in found:
                parsed.append(parse({field: value}, field))
        except BadInput as error:
            self.fail(int(np.argmax(codes == len(parsed))), str(error))
        return codes, parsed

    def each(self, field: str, parse: Callable[[dict[str, Any], str], Any], dtype: type) -> Any:
        """A value for each row."""
        codes, parsed = self.read(field, parse)
        found: Any = np.array(parsed, dtype)
        return found[codes] if field in self else np.broadcast_to(found, len(self))

    def labels(self, *fields: str) -> tuple[list[Any], tuple[str, ...]]:
        """Names, numbered together in alphabetical order as a project's are. A blank is UNKNOWN."""
        columns = [self.read(field, values.label) for field in fields]
        names = sorted({name for _, found in columns for name in found} - {""})
        numbers = {"": UNKNOWN} | {name: number for number, name in enumerate(names)}
        return [np.array([numbers[name] for name in found], np.int32).take(codes) for codes, found in columns], tuple(
            names
        )

    def numbers(self, field: str, low: float, high: float) -> Floats:
        """NaN where there is none. Measurements are mostly distinct, so Arrow has the first try."""
        if field in self:
            try:
                found: Floats = self.arrays[field].cast(pa.float64()).to_numpy(zero_copy_only=False)
                if not ((found < low) | (found > high)).any():
                    return found
            except pa.ArrowException:
                pass
        return np.asarray(self.each(field, lambda row, name: values.number(row, name, low, high), np.float64))


def open_log(data: Any, mapping: Mapping[str, str] | None, winners: str, progress: Progress) -> Log:
    """From a path, a table, a data frame, a dict of columns or a list of rows."""
    place: Callable[[int], str]
    notes = None
    if isinstance(data, str | os.PathLike):
        reader = Reader(Source.named(os.fspath(data)))
        name, place = reader.source.name, reader.place
        if shaped := read_shaped(reader.source, Hints(mapping or {}, winners), USED, progress):
            (columns, place, notes), mapping, winners = shaped, None, "sides"
            names = list(columns)
        else:
            spellings = names_for(USED) | {values.bare(column) for column in (mapping or {}).values()}
            columns, names = reader.columns(lambda column: values.bare(column) in spellings, progress)
    else:
        name, place = "The votes", lambda row: f"Row {row + 1}"
        columns = _columns_of(data)
        names = list(columns)
    if not names:
        raise BadInput(f"{name}: there are no rows")
    try:
        layout = find_layout(names, mapping, winners)
        _check_fields(layout, names)
        if may_hold_codes(layout.columns, mapping or {}):
            column = layout.columns["preference"]
            given = distinct(as_array(columns[column]))[1]
            refuse_codes(column, {grade_of({column: value}, column) for value in given})
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    arrays = {field: as_array(columns[column]) for field, column in layout.columns.items() if field in USED}
    if len(sizes := {len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{field} has {len(array):,}" for field, array in arrays.items())
        raise BadInput(f"{name}: the columns must be equally long, but {lengths}")
    if sizes == {0}:
        raise BadInput(f"{name}: there are no rows")
    if notes is None:
        notes = note_ignored(column for column in names if column not in layout.columns.values())
    return Log(layout, arrays, place, notes)


def _columns_of(data: Any) -> dict[str, Any]:
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return {str(name): [row.get(name) for row in data] for name in names}
    if isinstance(data, pa.Table | pa.RecordBatch):
        return dict(zip(data.column_names, data.columns, strict=True))
    # A dict or a pandas frame.
    if hasattr(data, "items"):
        return {str(name): column for name, column in data.items()}
    if hasattr(data, "__arrow_c_stream__"):
        return _columns_of(pa.table(data))
    raise TypeError(f"rank() takes a path, a table, a data frame or columns, not {type(data).__name__}")


def _check_fields(layout: Layout, names: list[str]) -> None:
    has = layout.columns.keys()
    if not (has >= {"model_a", "model_b"} or "loser" in has):
        missing, example = "the two models", "--map model_a=COLUMN --map model_b=COLUMN"
    elif "winner" not in has and ("loser" in has or "preference" not in has):
        missing, example = "the winner", "--map winner=COLUMN"
    else:
        return
    raise BadInput(f"no column is known to hold {missing}. Say which with {example}. {list_columns(names)}")
