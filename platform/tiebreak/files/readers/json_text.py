"""Reads JSON Lines, and JSON that is an array of rows or an object that holds one.

Files that were written by hand may have comments, trailing commas and an opening Markdown fence.
"""

import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from tiebreak.errors import BadInput
from tiebreak.files.readers import sources
from tiebreak.files.readers.records import CLOSING_FENCE, MAX_NESTING, TOO_DEEP, Format, Record
from tiebreak.files.readers.sources import BLOCK_BYTES, Batch, File, Wanted
from tiebreak.text import shorten

COMMENT = r"(?://|#)[^\r\n]*+|/\*(?:[^*/]++|\*(?!/)|/(?!\*))*+\*/"
SPACE = re.compile(rf"(?:[ \t\r\n]++|{COMMENT})*+")
# What may stand above the first row.
PREAMBLE = re.compile(rf"(?:\s++|{COMMENT}|```[^\r\n]*+)*+")
# A string, perhaps cut short, or else a comment or a trailing comma.
STRING_OR_EXTRA = re.compile(rf'("(?:[^"\\]++|\\.?)*+"?)|{COMMENT}|,(?=(?:\s++|{COMMENT})*+[\]}}])', re.S)
# NUL, or half of a surrogate pair.
UNSTORABLE_ESCAPE = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")
# An object with one of these holds the rows under it.
ROW_LISTS = ("pairs", "data", "rows", "records", "items", "examples", "votes", "comparisons", "battles", "results")
# promptfoo keeps its rows in `results.results`.
NESTED_ROWS = "results"
# An object with one of these is itself a row, though it may hold lists of objects.
ROW_FIELDS = {
    *("prompt", "responses", "response_a", "model_a", "winner", "chosen", "messages", "conversations", "input"),
    *("task", "signal", "fields", "annotations", "tools"),
}
LARGEST_EXACT_FLOAT = 2**53


def _finite(spelling: str) -> float | None:
    """Read a number. NaN and infinities become missing values, since no export could write them."""
    return number if math.isfinite(number := float(spelling)) else None


DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


def _strict_json(text: str) -> str:
    """Blank out comments and trailing commas, so that everything else keeps its line and column."""
    return STRING_OR_EXTRA.sub(lambda found: found[1] or re.sub(r"[^\r\n]", " ", found[0]), text)


def _may_be_unstorable(text: str) -> bool:
    # Finding a character is far quicker than counting it.
    if "\\" in text and UNSTORABLE_ESCAPE.search(text):
        return True
    is_nested = "[" in text or text.rfind("{") > 0
    return is_nested and text.count("[") + text.count("{") > MAX_NESTING


def _why_invalid(error: ValueError) -> str:
    return f"not valid JSON ({getattr(error, 'msg', 'a number is too long')})"


def _holds_rows(value: Any, name: str) -> bool:
    """Tell whether a file's only line is an object that holds rows, or else a row with a list of objects in it."""
    lists = [key for key, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict)]
    if name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        lists = [key for key in lists if key.lower() in ROW_LISTS]
    is_nested = isinstance(inner := value.get(NESTED_ROWS), dict) and NESTED_ROWS in inner
    return ROW_FIELDS.isdisjoint(value) and (bool(lists) or is_nested)


def _decode_line(line: str) -> Any:
    # Files that were joined end to end keep their byte-order marks.
    line = line.removeprefix("\ufeff")
    try:
        return DECODER.decode(line)
    except json.JSONDecodeError:
        # A line that was copied out of an array ends in a comma.
        return DECODER.decode(re.sub(r"(?<=\}),(?=\s*\Z)", "", _strict_json(line)))


def json_format(file: File) -> Format:
    """Choose JSON Lines if one of the first two lines is a whole row, or the first is broken. Otherwise choose JSON."""
    with file.text() as text:
        pieces = iter(lambda: text.readline(sources.MAX_ROW_CHARACTERS), "")
        rows = (piece for piece in pieces if not PREAMBLE.fullmatch(piece))
        first, second = (*islice(rows, 2), "", "")[:2]
    if first.lstrip().startswith("{"):
        try:
            return Json(file) if _holds_rows(_decode_line(first), file.name) and not second else JsonLines(file)
        except (ValueError, RecursionError) as error:
            row_follows = second.startswith("{") and first.rstrip()[-1] not in "[:" and first[-1] in "\r\n"
            if row_follows or _is_broken(first, error, alone=not second):
                return JsonLines(file)
    return Json(file)


def _is_broken(line: str, error: Exception, *, alone: bool) -> bool:
    """Tell whether a line that is not valid JSON would stay invalid, whatever lines followed it."""
    if not isinstance(error, json.JSONDecodeError) or error.msg == "Extra data":
        return False
    return alone or (line[-1] in "\r\n" and error.pos < len(line))


class JsonLines(Format):
    name = "jsonl"

    def records(self) -> Iterator[Record]:
        return self._records(self.file.lines(), 1)

    def _records(self, lines: Iterable[str], start: int) -> Iterator[Record]:
        for number, line in enumerate(lines, start):
            if line.strip() == "```" and number > 1:
                yield self.unreadable(number, CLOSING_FENCE, line)
            if not line.startswith("{") and PREAMBLE.fullmatch(line):
                continue
            try:
                value = _decode_line(line)
            except RecursionError:
                yield self.unreadable(number, TOO_DEEP, line)
            except ValueError as error:
                yield self.unreadable(number, _why_invalid(error), line)
            else:
                yield self.record(number, value, clean=_may_be_unstorable(line), raw=line)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        line = 1
        with self.file.text() as text:
            while block := text.read(4 * BLOCK_BYTES):
                block += text.readline(sources.MAX_ROW_CHARACTERS + 1)
                if len(block) - block.rfind("\n", 0, -1) - 1 > sources.MAX_ROW_CHARACTERS and "\r" not in block[:-2]:
                    raise self.file.too_long(line + block.count("\n", 0, -1))
                if (batch := _read_with_arrow(block, wanted)) is not None:
                    yield batch
                else:
                    yield from self.batches_of(self._records(io.StringIO(block, newline=""), line), wanted)
                line += block.count("\n") or block.count("\r")


def _read_with_arrow(block: str, wanted: Wanted) -> Batch | None:
    """Read whole lines with Arrow, or return None if it would read them otherwise than `JsonLines.records`."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import json as arrow_json

    from tiebreak.files.readers.arrays import batch_of_table

    data = block.encode()
    codes = np.frombuffer(data, np.uint8)
    ends = np.append(np.flatnonzero(codes == ord("\n")), len(data))
    # "[" and "{" differ in one bit.
    brackets = np.diff(np.searchsorted(np.flatnonzero(codes | 0x20 == ord("{")), ends), prepend=0)
    if brackets.max() > MAX_NESTING or b"\\u0000" in data:
        return None
    try:
        options = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        table = arrow_json.read_json(pa.py_buffer(data), options)
    except pa.ArrowException:
        return None
    if len(table) != np.count_nonzero(brackets):
        return None
    for name, column in zip(table.column_names, table.columns, strict=True):
        # Arrow takes text that looks like a date for one, and rounds ids that are too long for an integer.
        retyped = pa.types.is_nested(column.type) or pa.types.is_temporal(column.type)
        rounded = pa.types.is_floating(column.type) and (np.abs(column.to_numpy()) >= LARGEST_EXACT_FLOAT).any()
        if wanted(name) and (retyped or rounded):
            return None
    return batch_of_table(table, wanted)


class _Cursor:
    """Decodes one value at a time from a window on the text, so that each has its line."""

    def __init__(self, file: File, text: IO[str]) -> None:
        self.file, self.text = file, text
        self.window, self.at, self.line = "", 0, 1
        # The latest value, as it was written.
        self.raw = ""
        self._read_more()
        self._move(PREAMBLE.match(self.window).end())  # type: ignore[union-attr]

    def _read_more(self) -> bool:
        # Read to the end of a line, so that no comment is cut in two.
        more = self.text.read(max(BLOCK_BYTES, len(self.window) - self.at)) + self.text.readline(BLOCK_BYTES)
        self.window, self.at = self.window[self.at :] + more, 0
        return bool(more)

    def _make_strict(self) -> bool:
        """Take comments and trailing commas out of the window, and say whether it had any."""
        rest = self.window[self.at :]
        self.window, self.at = _strict_json(rest), 0
        return self.window != rest

    def _move(self, to: int) -> None:
        self.line += self.window.count("\n", self.at, to)
        self.at = to

    def peek(self) -> str:
        """Return the next character that is not a space, or "" at the end."""
        while True:
            self._move(SPACE.match(self.window, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self.window) or not self._read_more():
                return self.window[self.at : self.at + 1]

    def take(self, allowed: str) -> str:
        if not (found := self.peek()) or found not in allowed:
            raise self.error(f"not valid JSON (Expecting {' or '.join(map(repr, allowed))})")
        self.at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self.window, self.at)
            except RecursionError:
                raise self.error(TOO_DEEP) from None
            except ValueError as error:
                fault = getattr(error, "pos", self.at) - self.at
                # A value that the window cuts short fails within its last word, or at the start of its last string.
                cut = len(self.window) - self.at - fault < len("-Infinity") or "Unterminated" in str(error)
                if cut and len(self.window) - self.at > sources.MAX_ROW_CHARACTERS:
                    raise self.file.too_long(self.line) from None
                if not (cut and self._read_more()) and not self._make_strict():
                    self._move(self.at + fault)
                    raise self.error(_why_invalid(error)) from None
            else:
                if end - self.at > sources.MAX_ROW_CHARACTERS:
                    raise self.file.too_long(self.line)
                start = self.at
                # A number may go on past the window.
                if len(self.window) - end > len("e+") or not self._read_more():
                    self.raw = self.window[self.at : self.at + end - start]
                    self._move(self.at + end - start)
                    return value

    def members(self, brackets: str) -> Iterator[None]:
        """Stop before each member of the array or object that comes next. The caller reads it."""
        self.take(brackets[0])
        while self.peek() != brackets[1]:
            yield
            if self.take("," + brackets[1]) != ",":
                return
        self.take(brackets[1])

    def keys(self) -> Iterator[str]:
        for _ in self.members("{}"):
            key = str(self.value())
            self.take(":")
            yield key

    def error(self, cause: str) -> BadInput:
        return BadInput(f"{self.file.name}, line {self.line}: {cause}")


class Json(Format):
    name = "json"

    def __init__(self, file: File) -> None:
        super().__init__(file)
        # "Line 1" would say nothing about a file that is all on it.
        with file.text() as text:
            self.unit = "line" if "\n" in text.read(BLOCK_BYTES).strip() else "row"

    def records(self) -> Iterator[Record]:
        for number, record in enumerate(self._records(), 1):
            yield record if self.unit == "line" else replace(record, line=number)

    def _records(self) -> Iterator[Record]:
        path = self._path_to_rows()
        with self.file.text() as text:
            cursor = _Cursor(self.file, text)
            # Some tools write one indented value after another.
            while start := cursor.peek():
                if start == "`":
                    yield self.unreadable(cursor.line, CLOSING_FENCE, "".join(map(cursor.take, "```")))
                elif start == "[":
                    yield from self._items(cursor)
                elif path:
                    yield from self._items(cursor, *path)
                else:
                    yield self._row(cursor)

    def _items(self, cursor: _Cursor, *path: str) -> Iterator[Record]:
        """Yield the rows of the array that the keys of `path` lead to."""
        if not path:
            yield from (self._row(cursor) for _ in cursor.members("[]"))
            return
        for key in cursor.keys():  # noqa: SIM118
            if key == path[0]:
                yield from self._items(cursor, *path[1:])
            else:
                _skip_value(cursor)

    def _row(self, cursor: _Cursor) -> Record:
        cursor.peek()
        line, value = cursor.line, cursor.value()
        return self.record(line, value, clean=_may_be_unstorable(cursor.raw))

    def _path_to_rows(self) -> tuple[str, ...]:
        """Return the keys under which an object at the top holds the rows, if it does."""
        with self.file.text() as text:
            cursor = _Cursor(self.file, text)
            if cursor.peek() != "{":
                return ()
            holds: dict[str, bool] = {}
            for key in cursor.keys():  # noqa: SIM118
                if key == NESTED_ROWS and cursor.peek() == "{":
                    inner = {name: _skip_value(cursor) for name in cursor.keys()}  # noqa: SIM118
                    if inner.get(key) and ROW_FIELDS.isdisjoint(holds):
                        return key, key
                else:
                    holds[key] = _skip_value(cursor)
        lists = [key for key, rows in holds.items() if rows]
        known = [key for key in lists if key.lower() in ROW_LISTS]
        if not known and not (lists and ROW_FIELDS.isdisjoint(holds)):
            return ()
        if len(found := known or lists) > 1:
            keys = " and ".join(repr(shorten(key)) for key in found[:2])
            raise BadInput(f"{self.file.name}: both {keys} hold rows. Save each in a file of its own.")
        return (found[0],)


def _skip_value(cursor: _Cursor) -> bool:
    """Skip a value, and say whether it was an array with objects in it."""
    if cursor.peek() != "[":
        cursor.value()
        return False
    return sum(isinstance(cursor.value(), dict) for _ in cursor.members("[]")) > 0
