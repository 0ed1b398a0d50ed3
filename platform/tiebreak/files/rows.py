"""Rows of a file or a request that are used and not imported. The first bad one is an error that names its place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from tiebreak.errors import BadInput, BadRow
from tiebreak.files.reading import Reader, Source

T = TypeVar("T")
Placed = tuple[str, Any]


def file_rows(source: Source, parse: Callable[[dict[str, Any]], T]) -> Iterator[T]:
    records = ((f"{one.file or source.name}, line {one.line}", one.problem or one.fields) for one in Reader(source))
    return _parsed(records, parse, f"{source.name}: the file has no rows")


def request_rows(rows: Sequence[dict[str, Any]], parse: Callable[[dict[str, Any]], T]) -> list[T]:
    placed = ((f"row {number}", row) for number, row in enumerate(rows, 1))
    try:
        return list(_parsed(placed, parse, "There are no rows."))
    except BadInput as error:
        raise BadRow(str(error)) from None


def _parsed(rows: Iterable[Placed], parse: Callable[[dict[str, Any]], T], if_empty: str) -> Iterator[T]:
    """Each row is its fields, or why they could not be read."""
    place = ""
    for place, fields in rows:
        with faults_at(place):
            if isinstance(fields, str):
                raise BadInput(fields)
            parsed = parse(fields)
        yield parsed
    if not place:
        raise BadInput(if_empty)


@contextmanager
def faults_at(place: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None
