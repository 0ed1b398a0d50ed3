"""Turns a file into records. It imports no Django."""

import gzip
import io
import json
import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tiebreak.errors import BadInput
from tiebreak.text import UNSTORABLE

MAX_FILE_BYTES = 20 * 2**30
MAX_ROW_CHARACTERS = 16 * 2**20
SUSPECT_ESCAPE = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")


@dataclass(frozen=True)
class Source:
    path: Path
    # What the user calls it; an upload's path means nothing to them.
    name: str


@dataclass(frozen=True, slots=True)
class Record:
    line: int
    fields: dict[str, Any]
    # Why the line could not be read, if it could not.
    problem: str = ""


def _finite(spelling: str) -> float | None:
    """NaN and infinities are missing values: no export could write them."""
    return number if math.isfinite(number := float(spelling)) else None


class Reader:
    """Reads JSON Lines, gzipped or not."""

    format = "jsonl"

    def __init__(self, source: Source) -> None:
        self.source = source
        self.replaced_characters = 0
        self.position = 0
        try:
            self.size = source.path.stat().st_size
        except OSError as error:
            raise BadInput(f"{source.name}: {error.strerror}") from error
        if self.size > MAX_FILE_BYTES:
            raise BadInput(f"{source.name}: the file is over the limit of {MAX_FILE_BYTES >> 30} GiB")

    def __iter__(self) -> Iterator[Record]:
        try:
            with self.source.path.open("rb") as raw:
                unpacked: Any = gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # noqa: SIM115
                for record in self._records(io.TextIOWrapper(unpacked, encoding="utf-8-sig")):
                    self.position = raw.tell()
                    yield record
        except UnicodeDecodeError as error:
            raise BadInput(f"{self.source.name}: the file is not UTF-8 text") from error
        except (OSError, EOFError, zlib.error) as error:
            raise BadInput(f"{self.source.name}: cannot be read ({error})") from error

    def _records(self, text: IO[str]) -> Iterator[Record]:
        for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise BadInput(f"{self.source.name}, line {number}: over {MAX_ROW_CHARACTERS:,} characters in one row")
            if line.isspace():
                continue
            try:
                value = json.loads(line, parse_constant=_finite, parse_float=_finite)
                if SUSPECT_ESCAPE.search(line):
                    value = self._scrub(value)
            except (ValueError, RecursionError) as error:
                yield Record(number, {}, f"not valid JSON ({getattr(error, 'msg', 'too deep or too long')})")
            else:
                yield Record(number, value) if isinstance(value, dict) else Record(number, {}, "not a JSON object")

    def _scrub(self, value: Any) -> Any:
        if isinstance(value, str):
            value, count = UNSTORABLE.subn("\ufffd", value)
            self.replaced_characters += count
        elif isinstance(value, list):
            return [self._scrub(item) for item in value]
        elif isinstance(value, dict):
            return {self._scrub(key): self._scrub(item) for key, item in value.items()}
        return value
