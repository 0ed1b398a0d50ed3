"""Reads CSV, TSV and workbooks: rows of cells under a header, among which may be a title, comments and totals."""

import csv
import io
import re
import zipfile
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from itertools import chain, islice
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.files.readers import sources
from tiebreak.files.readers.records import CLOSING_FENCE, Format, Record
from tiebreak.files.readers.sources import BLOCK_BYTES, Batch, File, Wanted
from tiebreak.files.writers import MARK
from tiebreak.text import shorten

Cells = Sequence[Any]
DELIMITERS = ",;\t|"
# Excel's way of naming the delimiter, on a line of its own.
DECLARED = re.compile(r'"?sep=(.)"?[\r\n]')
SAMPLE_ROWS = 50
# A workbook is unpacked into memory whole.
MAX_WORKBOOK_BYTES = 2**30
TOTAL = re.compile(r"(?P<plainly>(?:grand |sub-?)?totals?)|sum|average|mean", re.I)
NUMBER = re.compile(r"[-+$€£]?[\d\s.,']*%?")
UNIT = re.compile(
    r"[(\[]?(?:[-–—%$]|m?s|secs?|seconds|min|h|usd|tokens|chars|count|votes|text|number|date)[)\]]?", re.I
)


def _width(cells: Cells) -> int:
    """Count the cells that are filled."""
    return sum(bool(str(cell).strip()) for cell in cells)


def _find_header(rows: Sequence[Cells]) -> int:
    """Return the index of the first row that names most of the columns in use below it. Titles fill fewer."""
    for number, row in enumerate(rows):
        below = [cells for cells in rows[number + 1 :] if _width(cells)]
        if _width(row) > 1 and not str(row[0]).startswith(("# ", "//")):
            usual = Counter(map(_width, below)).most_common(1)[0][0] if below else 0
            if _width(row) >= usual - 1 and (_width(row) >= usual or not str(row[0]).strip()):
                return number
            # Rows may be longer than their header, but a line of names above numbers or repeats is no title.
            if _width(row) > 2 and _width(row) >= _width(below[0]):
                return number
    return next((number for number, row in enumerate(rows) if _width(row)), 0)


def _is_comment(cells: Cells, columns: int) -> bool:
    """Tell a comment from a prompt that starts with "#": its "cells" are the clauses of a sentence."""
    if not str(cells[0]).startswith(("#", "//")) or len(cells) == columns or "\n" in cells[0]:
        return False
    return all(str(cell).startswith(" ") for cell in cells[1:])


def _why_not_data(cells: Cells, *, first: bool) -> str:
    """Name a row that only sums up or describes the others, or return "". The `first` is the one under the header."""
    filled = (text for cell in cells if (text := str(cell).strip()))
    label = next(filled)
    if label == "```" and next(filled, None) is None:
        return CLOSING_FENCE
    if total := TOTAL.fullmatch(label.removesuffix(":")):
        rest = list(filled)
        if all(map(NUMBER.fullmatch, rest)) and (total["plainly"] or len(rest) + 1 < len(cells)):
            return f"this is a row of totals ({label!r}), not of data; remove it"
    elif first and UNIT.fullmatch(label) and all(map(UNIT.fullmatch, filled)):
        return "this is a row of units, not of data; remove it"
    return ""


class Spreadsheet(Format):
    def names(self, header: Cells, line: int) -> list[str]:
        names = [self.cleaner.clean(str(cell)).strip() for cell in header]
        if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
            raise BadInput(f"{self.file.name}, {self.unit} {line}: two columns are named {shorten(repeated[0])!r}")
        return names

    def under_header(self, rows: Iterator[tuple[int, Cells]]) -> Iterator[tuple[int, list[str], Cells]]:
        """Yield each row's line, the columns' names and its cells. Skip comments, empty rows and repeated headers."""
        if not (sample := list(islice(rows, SAMPLE_ROWS))):
            return
        first = _find_header([cells for _, cells in sample])
        line, header = sample[first]
        names = self.names(header, line)
        for line, cells in chain(sample[first + 1 :], rows):
            if cells != header and any(str(cell).strip() for cell in cells) and not _is_comment(cells, len(header)):
                yield line, names, cells

    def records(self) -> Iterator[Record]:
        for number, (line, names, cells) in enumerate(self.under_header(self._rows())):
            if cause := _why_not_data(cells, first=not number):
                kept = {name: self.cleaner.clean(str(cell)) for name, cell in zip(names, cells, strict=False) if name}
                yield Record(line, kept, cause, self.file.name)
            else:
                yield self._record_of(line, names, cells)

    @abstractmethod
    def _rows(self) -> Iterator[tuple[int, Cells]]:
        """Yield every row with its line, those above the header included."""

    @abstractmethod
    def _record_of(self, line: int, names: list[str], cells: Cells) -> Record:
        """Make a record of a row of data."""


class Delimited(Spreadsheet):
    def __init__(self, file: File, head: str) -> None:
        """Detect the delimiter from `head`, the start of the file's text."""
        super().__init__(file)
        csv.field_size_limit(sources.MAX_ROW_CHARACTERS)
        declared = DECLARED.match(head)
        self.delimiter = declared[1] if declared else max(DELIMITERS, key=lambda one: _delimiter_score(head, one))
        self.name = "tsv" if self.delimiter == "\t" else "csv"
        _, header = _sample(head, self.delimiter)
        # Typed by hand as "a, b, c". Only the header can tell, since a response may start with a space.
        self.spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])

    @cached_property
    def quoted(self) -> bool:
        """Tell whether quotes enclose cells. Many programs write a TSV in which a quote is just a character."""
        if self.delimiter != "\t" or not self._count_quotes():
            return True
        return not self._is_even(quoted=False) or self._is_even(quoted=True)

    def _is_even(self, *, quoted: bool) -> bool:
        """Tell whether every row is as wide as the header, when it is read that way."""
        try:
            return all(
                len(cells) == len(names) and not names[0].startswith('"')
                for _, names, cells in self.under_header(self._split(quoted))
            )
        except BadInput:
            return False

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        return self._split(self.quoted)

    def _split(self, quoted: bool) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(
            self.file.lines(),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=True,
        )
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if "limit" in str(error):
                raise self.file.too_long(line) from None
            raise BadInput(
                f"{self.file.name}, line {line}: a quoted cell does not end where it should ({error}). "
                'A quote inside a quoted cell is written twice, as "".'
            ) from None

    def _record_of(self, line: int, names: list[str], cells: Cells) -> Record:
        if _width(cells[len(names) :]):
            cause = f"{len(cells)} cells under {len(names)} columns; quote a cell that holds {self.delimiter!r}"
            kept = {**dict(zip(names, cells, strict=False)), "extra_cells": cells[len(names) :]}
            return Record(line, kept, cause, self.file.name)
        fields = {name: cell for name, cell in zip(names, cells, strict=False) if name}
        return self.record(line, fields, clean=any("\0" in cell for cell in cells))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        import pyarrow as pa

        if not self.spaced:
            with suppress(pa.ArrowException):
                if (batch := self._read_with_arrow(wanted)) is not None:
                    return iter([batch])
        return super().batches(wanted)

    def _read_with_arrow(self, wanted: Wanted) -> Batch | None:
        """Read the file with Arrow. If it would read it otherwise than `records`, return None or raise its error."""
        import pyarrow as pa
        from pyarrow import compute
        from pyarrow import csv as arrow_csv

        sample = list(islice(self._rows(), SAMPLE_ROWS))
        line, header = sample[_find_header([cells for _, cells in sample])] if sample else (0, [])
        names = self.names(header, line)
        chosen = [name for name in names if name and wanted(name)]
        if not chosen or MARK in names or any("\n" in cell or "\r" in cell for cell in header):
            return None
        # Arrow lets a quote that is never closed swallow the rest of the file.
        if (quotes := self._count_quotes() if self.quoted else 0) % 2:
            return None
        encoding = self.file.encoding.removesuffix("-sig")
        read = arrow_csv.ReadOptions(
            use_threads=False, block_size=4 * BLOCK_BYTES, skip_rows=line, column_names=names, encoding=encoding
        )
        parse = arrow_csv.ParseOptions(
            delimiter=self.delimiter, quote_char=self.quoted and '"', newlines_in_values=quotes > 0
        )
        types = dict.fromkeys(chosen, pa.dictionary(pa.int32(), pa.string()))
        convert = arrow_csv.ConvertOptions(include_columns=chosen, column_types=types)
        with self.file.open() as stream:
            table = arrow_csv.read_csv(stream, read, parse, convert).unify_dictionaries()
        if not len(table):
            return None
        columns: dict[str, Any] = dict.fromkeys(filter(None, names))
        empty = []
        for name in chosen:
            column = table[name].combine_chunks()
            cells = column.dictionary.to_pylist()
            empty.append([not cell.strip() or cell == header[names.index(name)] for cell in cells])
            cells = pa.array([self.cleaner.clean(cell) for cell in cells], pa.large_string())
            columns[name] = pa.DictionaryArray.from_arrays(column.indices, cells)
        # A row that seems empty, or a second header, may have something in the columns that were left out.
        if all(map(any, empty)):
            rows = (pa.array(cells).take(columns[name].indices) for name, cells in zip(chosen, empty, strict=True))
            if compute.any(reduce(compute.and_, rows)).as_py():
                return None
        return len(table), columns

    def _count_quotes(self) -> int:
        return sum(block.count(b'"') for block in self.file.blocks() if b'"' in block)


def _sample(head: str, delimiter: str) -> tuple[list[list[str]], list[str]]:
    """Return the first rows as this delimiter splits them, and the header among them."""
    rows = list(islice(csv.reader(io.StringIO(head, newline=""), delimiter=delimiter), SAMPLE_ROWS))
    return rows, rows[_find_header(rows)] if rows else []


def _delimiter_score(head: str, delimiter: str) -> tuple[bool, float, int]:
    """Score a delimiter by the share of rows that are as wide as the header: (share is 1, share × names, width).

    A count would not do, since a wrong delimiter makes a row of each line in a quoted cell.
    """
    rows, header = _sample(head, delimiter)
    if _width(header) < 2:
        return False, 0, 0
    # Some programs leave out the last columns of every row where they are empty.
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    widths = (len(header), usual) if len(header) / 2 < usual < len(header) else (len(header),)
    share = sum(len(row) in widths for row in rows) / len(rows)
    return share == 1, _width(header) * share, len(header)


class Workbook(Spreadsheet):
    """Reads the sheet that has the most cells."""

    name, unit = "xlsx", "row"

    def _record_of(self, line: int, names: list[str], cells: Cells) -> Record:
        # A workbook has no integers.
        whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
        return self.record(line, {name: cell for name, cell in zip(names, whole, strict=True) if name})

    def _rows(self) -> Iterator[tuple[int, Cells]]:
        from python_calamine import CalamineError, CalamineWorkbook

        content = io.BytesIO(self.file.head(MAX_WORKBOOK_BYTES))
        try:
            members = zipfile.ZipFile(content).infolist() if zipfile.is_zipfile(content) else []
            if sum(member.file_size for member in members) > MAX_WORKBOOK_BYTES:
                limit = MAX_WORKBOOK_BYTES >> 30
                raise BadInput(f"{self.file.name}: the workbook unpacks to over {limit} GiB; save it as CSV")
            content.seek(0)
            book = CalamineWorkbook.from_filelike(content)
            sheets = (book.get_sheet_by_name(name) for name in book.sheet_names)
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        except (CalamineError, zipfile.BadZipFile) as error:
            raise BadInput(
                f"{self.file.name}: not a workbook that can be read ({error}). Unpack a zip first."
            ) from None
        if sheet.height:
            yield from enumerate(sheet.iter_rows(), 1)
