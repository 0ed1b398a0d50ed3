"""What every kind of file provides."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from tiebreak.errors import BadInput
from tiebreak.files.reading import sources
from tiebreak.files.reading.sources import Record
from tiebreak.files.reading.streams import File
from tiebreak.files.writing import MARK, restore

if TYPE_CHECKING:
    from tiebreak.files.reading.arrays import Batch

ROWS_PER_BATCH = 10_000


class Container(ABC):
    format: str
    # What a record's number counts.
    unit = "line"

    def __init__(self, file: File) -> None:
        self.file = file
        # Whether it has turned out to be one of our exports.
        self.ours = False

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """One at a time, in the file's order."""

    def batches(self, wanted: Callable[[str], bool]) -> Iterator["Batch"]:
        """The same rows as columns. A kind that Arrow can read overrides this."""
        return self.batches_of(self.records(), wanted)

    def batches_of(self, records: Iterable[Record], wanted: Callable[[str], bool]) -> Iterator["Batch"]:
        from tiebreak.files.reading.arrays import batch_of_rows

        rows = map(self._fields, records)
        while some := list(islice(rows, ROWS_PER_BATCH)):
            yield batch_of_rows(some, wanted)

    def _fields(self, record: Record) -> dict[str, Any]:
        if record.problem:
            raise BadInput(f"{self.place(record)}: {record.problem}")
        return record.fields

    def place(self, record: Record) -> str:
        return f"{record.file}, {self.unit} {record.line}"

    def record(self, line: int, value: Any, *, suspect: bool = True, raw: str = "") -> Record:
        """`suspect` says that the value may hold what cannot be stored, or be nested too deeply."""
        if not isinstance(value, dict):
            return self.unreadable(line, "not a JSON object", raw or json.dumps(value))
        if MARK in value:
            value, suspect, self.ours = restore(value), True, True
        try:
            return Record(line, self.file.scrub(value) if suspect else value, file=self.file.name)
        except RecursionError:
            return self.too_deep(line, raw)

    def unreadable(self, line: int, problem: str, raw: str = "") -> Record:
        return Record(line, {}, problem, self.file.name, raw)

    def too_deep(self, line: int, raw: str) -> Record:
        return self.unreadable(line, f"nested over {sources.MAX_NESTING} levels deep", raw)
