"""Logs whose votes are not simply columns, such as Label Studio's, read a record at a time as an import reads them."""

from collections.abc import Callable, Sequence
from typing import Any

from annotations.formats.shapes import detect
from tiebreak.errors import BadInput
from tiebreak.files.reading import Reader, Source
from tiebreak.files.shapes import Hints, take_sample
from tiebreak.progress import Progress

RECORDS_PER_REPORT = 5000


def read_shaped(
    source: Source, hints: Hints, fields: Sequence[str], progress: Progress
) -> tuple[dict[str, list[Any]], Callable[[int], str], list[str]] | None:
    """The columns of `fields`, where each row is, and notes. None for a plain log, which has a quicker way."""
    try:
        sample = take_sample(Reader(source), hints)
        shape = detect(sample, hints)
    except BadInput:
        # Reading it as a plain log says what a ranking lacks.
        return None
    if shape.is_plain:
        return None
    reader = Reader(source)
    columns: dict[str, list[Any]] = {name: [] for name in fields}
    places: list[tuple[str, int]] = []
    for count, record in enumerate(reader):
        if count % RECORDS_PER_REPORT == 0:
            progress(reader.position, reader.size, f"Reading {source.name}: {count:,} rows")
        try:
            if record.problem:
                raise BadInput(record.problem)
            rows = shape.rows(record.fields)
        except BadInput as error:
            raise BadInput(f"{record.file}, line {record.line}: {error}") from None
        for row in rows:
            places.append((record.file, record.line))
            for name, column in columns.items():
                column.append(row.get(name))
    try:
        notes = shape.finish()
    except BadInput as error:
        raise BadInput(f"{source.name}: {error}") from None
    filled = {name: column for name, column in columns.items() if any(value is not None for value in column)}
    return filled, lambda row: "{}, line {}".format(*places[row]), notes
