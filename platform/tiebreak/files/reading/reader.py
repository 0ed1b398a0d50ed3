"""Decides what a file is from its content, and reads it by rows or by columns."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.files.reading.asides import PREAMBLE
from tiebreak.files.reading.containers import Container
from tiebreak.files.reading.grids import Delimited, Workbook
from tiebreak.files.reading.json_text import JsonLines, json_container
from tiebreak.files.reading.sources import Record, Source
from tiebreak.files.reading.streams import HEAD_BYTES, File
from tiebreak.progress import Progress, silent

# Not just any bracket: a title above a header may start with one.
JSON_START = re.compile(r'\s*(?:\{|\[\s*(?:[\[\]{"\d]|$))')
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
OTHER_PACKING = {b"BZh9": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "Zstandard", b"7z\xbc\xaf": "7-Zip"}


class Reader:
    """A file or a folder of shards. Iterate over it for its records, or ask for its `columns`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._parts: list[Container] = []
        for shard in source.shards():
            with _faults_named(shard.name):
                self._parts.append(_recognise(File(shard)))
        self.format = ", ".join(dict.fromkeys(part.format for part in self._parts))
        self.size = sum(part.file.size for part in self._parts)
        self._done, self._current = 0, self._parts[0]

    @property
    def position(self) -> int:
        """How many of `size` bytes have been read."""
        return self._done + self._current.file.position

    @property
    def replaced_characters(self) -> int:
        return sum(part.file.replaced_characters for part in self._parts)

    @property
    def cells(self) -> bool:
        """Whether the records so far are someone's cells, which can hold neither a list nor a missing value."""
        return all(isinstance(part, Delimited | Workbook) and not part.ours for part in self._parts)

    def __iter__(self) -> Iterator[Record]:
        return self._each(lambda part: part.records())

    def columns(self, wanted: Callable[[str], bool], progress: Progress = silent) -> tuple[dict[str, Any], list[str]]:
        """The wanted columns as Arrow arrays, and the names of all. The first row that cannot be read is an error."""
        from tiebreak.files.reading.arrays import join

        batches, rows = [], 0
        for batch in self._each(lambda part: part.batches(wanted)):
            batches.append(batch)
            rows += batch[0]
            progress(self.position, self.size, f"Reading {self.source.name}: {rows:,} rows")
        return join(batches, wanted)

    def place(self, row: int) -> str:
        """Return the file and line of a row of `columns`, by reading up to there again. Raise if it is no row."""
        record = next(islice(self, row, None))
        if record.problem:
            raise BadInput(f"{self._current.place(record)}: {record.problem}")
        return self._current.place(record)

    def _each(self, read: Callable[[Container], Iterator[Any]]) -> Iterator[Any]:
        self._done = 0
        for part in self._parts:
            part.file.replaced_characters = 0
        for part in self._parts:
            self._current = part
            with _faults_named(part.file.name):
                yield from read(part)
            self._done += part.file.size


def _recognise(file: File) -> Container:
    head = file.head()
    if head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        from tiebreak.files.reading.columnar import Arrow, Parquet

        return Parquet(file) if head.startswith(b"PAR1") else Arrow(file)
    if head.startswith(WORKBOOKS):
        return Workbook(file)
    for start, name in OTHER_PACKING.items():
        if head.startswith(start):
            raise BadInput(f"{file.name}: it is packed with {name}; unpack it, or pack it with gzip")
    with file.text() as text:
        opening = text.read(HEAD_BYTES)
    if JSON_START.match(opening, PREAMBLE.match(opening).end()):  # type: ignore[union-attr]
        return json_container(file)
    # Lines of JSON under one that is not: that one is a bad row, and no header.
    if not opening.strip() or re.match(r'[^\n"]*\n\s*\{".*\}\s*\n', opening):
        return JsonLines(file)
    return Delimited(file)


@contextmanager
def _faults_named(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise BadInput(f"{name}: the file is not text in one encoding throughout; save it as UTF-8") from error
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"{name}: cannot be read ({getattr(error, 'strerror', None) or error})") from error
