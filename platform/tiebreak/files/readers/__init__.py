"""Reads a file by rows or by columns, whatever its format and however it was saved. It imports no Django.

`Reader` tells the format from the content, and hands the file to `json_text`, `spreadsheets` or `columnar`. Imports
go on from there through `tiebreak.files.pipeline`. The functions here are for input that is used but not stored, where
the first bad row is an error.
"""

import json
import re
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, TypeVar

from tiebreak.errors import BadInput, BadRow
from tiebreak.files.readers.json_text import PREAMBLE, JsonLines, json_format
from tiebreak.files.readers.records import Format, Record
from tiebreak.files.readers.sources import HEAD_BYTES, MAX_FILE_BYTES, ZIP_START, File, Source, Wanted
from tiebreak.files.readers.spreadsheets import Delimited, Spreadsheet, Workbook
from tiebreak.images.folders import Folder
from tiebreak.images.reading import Pictures
from tiebreak.progress import Progress, silent

__all__ = ["MAX_FILE_BYTES", "Reader", "Record", "Source"]

T = TypeVar("T")
# Where a row is, as in "votes.csv, line 3", and its fields or why they could not be read.
PlacedRow = tuple[str, Any]
# Not just any bracket: a title above a header may start with one.
JSON_START = re.compile(r'\s*(?:\{|\[\s*(?:[\[\]{"\d]|$))')
WORKBOOK_STARTS = (ZIP_START, b"\xd0\xcf\x11\xe0")
OTHER_COMPRESSION = {b"BZh9": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "Zstandard", b"7z\xbc\xaf": "7-Zip"}


class Reader:
    """A file, or a folder or zip of shards. Iterate over it for its records, or ask for its `columns`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._shards: list[Format] = []
        self._folders: dict[str, Folder | None] = {}
        held = ExitStack()
        # Removes what was unpacked from a zip. A caller that does not call it leaves that to the garbage collector.
        self.close = weakref.finalize(self, held.close)
        for shard in source.shards(held):
            self._folders[shard.name] = shard.folder
            with _read_errors(shard.name):
                self._shards.append(_detect_format(File(shard)))
        self.format = ", ".join(dict.fromkeys(shard.name for shard in self._shards))
        self.size = sum(shard.file.size for shard in self._shards)
        self._done, self._current = 0, self._shards[0]

    @property
    def position(self) -> int:
        """Return how many of `size` bytes have been read."""
        return self._done + self._current.file.position

    @property
    def replaced_characters(self) -> int:
        return sum(shard.cleaner.replaced for shard in self._shards)

    @property
    def cells(self) -> bool:
        """Tell whether the records so far are a spreadsheet's cells, which hold neither lists nor missing values."""
        return all(isinstance(shard, Spreadsheet) and not shard.is_our_export for shard in self._shards)

    def folder(self, record: Record) -> Folder | None:
        """Return the folder that the paths of a record's pictures lead into, if it has one."""
        return self._folders[record.file]

    def __iter__(self) -> Iterator[Record]:
        return self._read_shards(lambda shard: shard.records())

    def columns(self, wanted: Wanted, progress: Progress = silent) -> tuple[dict[str, Any], list[str]]:
        """Return the wanted columns as Arrow arrays, and the names of all. A row that cannot be read is an error."""
        from tiebreak.files.readers.arrays import join_batches

        batches, rows = [], 0
        for batch in self._read_shards(lambda shard: shard.batches(wanted)):
            batches.append(batch)
            rows += batch[0]
            progress(self.position, self.size, f"Reading {self.source.name}: {rows:,} rows")
        return join_batches(batches, wanted)

    def place(self, row: int) -> str:
        """Return the file and line of a row of `columns`, by reading up to there again. Raise if it is not data."""
        record = next(islice(self, row, None))
        return self._current.place(self._current.checked(record))

    def _read_shards(self, read: Callable[[Format], Iterator[T]]) -> Iterator[T]:
        self._done = 0
        for shard in self._shards:
            shard.cleaner.replaced = 0
        for shard in self._shards:
            self._current = shard
            with _read_errors(shard.file.name):
                yield from read(shard)
            self._done += shard.file.size


def _detect_format(file: File) -> Format:
    head = file.head()
    if head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        from tiebreak.files.readers.columnar import Arrow, Parquet

        return Parquet(file) if head.startswith(b"PAR1") else Arrow(file)
    if head.startswith(WORKBOOK_STARTS):
        return Workbook(file)
    for start, name in OTHER_COMPRESSION.items():
        if head.startswith(start):
            raise BadInput(f"{file.name}: it is packed with {name}; unpack it, or pack it with gzip")
    with file.text() as text:
        opening = text.read(HEAD_BYTES)
    if JSON_START.match(opening, PREAMBLE.match(opening).end()):  # type: ignore[union-attr]
        return json_format(file)
    # If the second line is JSON, the first is a bad row and not a header.
    if not opening.strip() or re.match(r'[^\n"]*\n\s*\{".*\}\s*\n', opening):
        return JsonLines(file)
    return Delimited(file, opening)


@contextmanager
def _read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise BadInput(f"{name}: the file is not text in one encoding throughout; save it as UTF-8") from error
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"{name}: cannot be read ({getattr(error, 'strerror', None) or error})") from error


def file_rows(source: Source, parse: Callable[[dict[str, Any]], T], pictures: Pictures | None = None) -> Iterator[T]:
    """Parse each row of a file. An error names the file and the line. `parse` may read paths with `pictures`."""
    reader = Reader(source)

    def rows() -> Iterator[PlacedRow]:
        for record in reader:
            if pictures is not None:
                pictures.folder = reader.folder(record)
            yield f"{record.file}, line {record.line}", record.problem or record.fields

    return _parse_rows(rows(), parse, f"{source.name}: the file has no rows")


def request_rows(rows: Sequence[dict[str, Any]], parse: Callable[[dict[str, Any]], T]) -> list[T]:
    """Parse each row of a request. An error names the row by its number."""
    placed = ((f"row {number}", row) for number, row in enumerate(rows, 1))
    try:
        return list(_parse_rows(placed, parse, "There are no rows."))
    except BadInput as error:
        raise BadRow(str(error)) from None


def _parse_rows(rows: Iterable[PlacedRow], parse: Callable[[dict[str, Any]], T], if_empty: str) -> Iterator[T]:
    place = ""
    for place, fields in rows:
        with errors_at(place):
            if isinstance(fields, str):
                raise BadInput(fields)
            parsed = parse(fields)
        yield parsed
    if not place:
        raise BadInput(if_empty)


@contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Put `place` before the message of any `BadInput`."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def read_document(source: Source, parse: Callable[[object], T], max_bytes: int) -> T:
    """Parse a small JSON file as a whole, such as a list of prices. Every error names the file."""
    try:
        with source.path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise BadInput(f"the file may be up to {max_bytes >> 20} MiB")
        return parse(json.loads(content))
    except OSError as error:
        raise BadInput(f"{source.name}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise BadInput(f"{source.name}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source.name}: {error}") from None
