"""A record, which is one row as its file has it, and the base class of the formats that files are read in."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.files.readers.sources import Batch, File, Wanted
from tiebreak.files.writers import MARK, restore_row
from tiebreak.images.picture import data_url
from tiebreak.text import UNSTORABLE

ROWS_PER_BATCH = 10_000
MAX_NESTING = 100
TOO_DEEP = f"nested over {MAX_NESTING} levels deep"
CLOSING_FENCE = "this is a closing Markdown fence (```), not a row; remove it"
# How JPEG, PNG, WebP, GIF, BMP, TIFF and AVIF start. No text does.
PICTURE_START = re.compile(rb"(?s)\xff\xd8\xff|\x89PNG|RIFF....WEBP|GIF8[79]a|BM....\0{4}|II\*\0|MM\0\*|\0...ftyp")


@dataclass(frozen=True, slots=True)
class Record:
    # In a file without lines, the row's number.
    line: int
    fields: dict[str, Any]
    # Why the line could not be read, if it could not.
    problem: str = ""
    # The file's name, or the shard's.
    file: str = ""
    # The line itself, where it is not JSON.
    raw: str = ""


class Cleaner:
    """Makes values fit for both databases and every export, and counts the characters that it had to replace."""

    replaced = 0

    def clean(self, value: Any, depth: int = 0) -> Any:
        """Return the value in JSON's own types. Raise `RecursionError` if it is nested too deeply."""
        if isinstance(value, str):
            value, count = UNSTORABLE.subn("\ufffd", value)
            self.replaced += count
        elif isinstance(value, float):
            return value if math.isfinite(value) else None
        elif isinstance(value, list | tuple | dict):
            if depth >= MAX_NESTING:
                raise RecursionError
            if isinstance(value, dict):
                if isinstance(value.get("bytes"), bytes) and "path" in value:
                    # As `datasets` stores a picture. A broken one must not be taken for a path.
                    value = value | {"bytes": data_url(value["bytes"])}
                return {self.clean(key): self.clean(item, depth + 1) for key, item in value.items()}
            return [self.clean(item, depth + 1) for item in value]
        elif isinstance(value, bytes):
            return data_url(value) if PICTURE_START.match(value) else self.clean(value.decode(errors="replace"))
        elif not isinstance(value, int | None):
            # A date, a time or a decimal.
            return str(value)
        return value


class Format(ABC):
    """Reads one file that is in this format."""

    name: str
    # What a record's `line` counts.
    unit = "line"

    def __init__(self, file: File) -> None:
        self.file = file
        self.is_our_export = False
        self.cleaner = Cleaner()

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Yield the rows in the file's order, those that cannot be read included."""

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        """Yield the same rows as columns. A format that Arrow can read overrides this for speed."""
        return self.batches_of(self.records(), wanted)

    def batches_of(self, records: Iterable[Record], wanted: Wanted) -> Iterator[Batch]:
        from tiebreak.files.readers.arrays import batch_of_rows

        rows = (self.checked(record).fields for record in records)
        while some := list(islice(rows, ROWS_PER_BATCH)):
            yield batch_of_rows(some, wanted)

    def checked(self, record: Record) -> Record:
        if record.problem:
            raise BadInput(f"{self.place(record)}: {record.problem}")
        return record

    def place(self, record: Record) -> str:
        return f"{record.file}, {self.unit} {record.line}"

    def record(self, line: int, value: Any, *, clean: bool = True, raw: str = "") -> Record:
        """Make a record of a decoded row. A caller that knows it to be storable saves time with `clean=False`."""
        if not isinstance(value, dict):
            return self.unreadable(line, "not a JSON object", raw or json.dumps(value))
        if MARK in value:
            value, clean, self.is_our_export = restore_row(value), True, True
        try:
            return Record(line, self.cleaner.clean(value) if clean else value, file=self.file.name)
        except RecursionError:
            return self.unreadable(line, TOO_DEEP, raw)

    def unreadable(self, line: int, problem: str, raw: str = "") -> Record:
        return Record(line, {}, problem, self.file.name, raw)
