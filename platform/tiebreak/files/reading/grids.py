"""CSV, TSV and workbooks: rows of cells under a header, which may have a title above it."""

import csv
import io
import re
import zipfile
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from itertools import islice
from typing import TYPE_CHECKING, Any

from tiebreak.errors import BadInput
from tiebreak.files.reading import asides, sources
from tiebreak.files.reading.containers import Container
from tiebreak.files.reading.sources import Record
from tiebreak.files.reading.streams import BLOCK_BYTES, HEAD_BYTES, File
from tiebreak.files.writing import MARK
from tiebreak.text import shorten

if TYPE_CHECKING:
    from tiebreak.files.reading.arrays import Batch

DELIMITERS = ",;\t|"
# Excel's way of naming the delimiter, on a line of its own.
DECLARED = re.compile(r'"?sep=(.)"?[\r\n]')
SAMPLE_ROWS = 50
Cells = Sequence[Any]


def _width(cells: Cells) -> int:
    """How many are filled."""
    return sum(bool(str(cell).strip()) for cell in cells)


def find_header(rows: Sequence[Cells]) -> int:
    """The first row that names most of the columns in use below it. Titles and notes fill fewer."""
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


class Grid(Container):
    def names(self, header: Cells, line: int) -> list[str]:
        names = [self.file.scrub(str(cell)).strip() for cell in header]
        if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
            raise BadInput(f"{self.file.name}, {self.unit} {line}: two columns are named {shorten(repeated[0])!r}")
        return names

    def under_header(self, rows: Iterator[tuple[int, Cells]]) -> Iterator[tuple[int, list[str], Cells]]:
        """Each row's line, the columns' names and its cells. Comments, empty rows and repeated headers are left out."""
        sample = list(islice(rows, SAMPLE_ROWS))
        if not sample:
            return
        first = find_header([cells for _, cells in sample])
        line, header = sample[first]
        names = self.names(header, line)
        for some in (sample[first + 1 :], rows):
            for line, cells in some:
                if (
                    cells != header
                    and any(str(cell).strip() for cell in cells)
                    and not asides.is_comment(cells, len(header))
                ):
                    yield line, names, cells

    def records(self) -> Iterator[Record]:
        for number, (line, names, cells) in enumerate(self.under_header(self._rows())):
            if cause := asides.why_no_row(cells, first=not number):
                kept = {name: self.file.scrub(str(cell)) for name, cell in zip(names, cells, strict=False) if name}
                yield Record(line, kept, cause, self.file.name)
            else:
                yield self._record_of(line, names, cells)

    @abstractmethod
    def _rows(self) -> Iterator[tuple[int, Cells]]:
        """Yield every row with its line, those above the header included."""

    @abstractmethod
    def _record_of(self, line: int, names: list[str], cells: Cells) -> Record:
        """Make a record of a row of data."""


class Delimited(Grid):
    def __init__(self, file: File) -> None:
        super().__init__(file)
        csv.field_size_limit(sources.MAX_ROW_CHARACTERS)
        with file.text() as text:
            head = text.read(HEAD_BYTES)
        declared = DECLARED.match(head)
        self.delimiter = declared[1] if declared else max(DELIMITERS, key=lambda one: _fit(head, one))
        self.format = "tsv" if self.delimiter == "\t" else "csv"
        sample = _sample(head, self.delimiter)
        header = sample[find_header(sample)] if sample else []
        # Typed by hand as "a, b, c". Only the header can tell, since a response may start with a space.
        self.spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])

    @cached_property
    def quoted(self) -> bool:
        """Many programs write a TSV with no quoting, so that a quote is part of its cell."""
        if self.delimiter != "\t" or not self._count_quotes():
            return True
        return not self._is_even(quoted=False) or self._is_even(quoted=True)

    def _is_even(self, *, quoted: bool) -> bool:
        """Whether every row is as wide as the header, when read that way."""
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
        with self.file.text() as text:
            reader = csv.reader(
                self.file.lines(text),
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
        return self.record(line, fields, suspect=any("\0" in cell for cell in cells))

    def batches(self, wanted: Callable[[str], bool]) -> Iterator["Batch"]:
        import pyarrow as pa

        if not self.spaced:
            with suppress(pa.ArrowException):
                if (batch := self._read_with_arrow(wanted)) is not None:
                    return iter([batch])
        return super().batches(wanted)

    def _read_with_arrow(self, wanted: Callable[[str], bool]) -> "Batch | None":
        """None, or an error, unless Arrow reads the file just as `records` does."""
        import pyarrow as pa
        from pyarrow import compute
        from pyarrow import csv as arrow_csv

        sample = list(islice(self._rows(), SAMPLE_ROWS))
        line, header = sample[find_header([cells for _, cells in sample])] if sample else (0, [])
        names = self.names(header, line)
        chosen = [name for name in names if name and wanted(name)]
        # Arrow lets a quote that is never closed swallow the rest of the file.
        if (
            not chosen
            or MARK in names
            or any("\n" in cell or "\r" in cell for cell in header)
            or (quotes := self._count_quotes() if self.quoted else 0) % 2
        ):
            return None
        with self.file.open() as stream:
            table = arrow_csv.read_csv(
                stream,
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=4 * BLOCK_BYTES,
                    skip_rows=line,
                    column_names=names,
                    encoding=self.file.encoding.removesuffix("-sig"),
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter, quote_char=self.quoted and '"', newlines_in_values=quotes > 0
                ),
                arrow_csv.ConvertOptions(
                    include_columns=chosen, column_types=dict.fromkeys(chosen, pa.dictionary(pa.int32(), pa.string()))
                ),
            ).unify_dictionaries()
        if not len(table):
            return None
        columns: dict[str, Any] = dict.fromkeys(filter(None, names))
        empty = []
        for name in chosen:
            column = table[name].combine_chunks()
            cells = column.dictionary.to_pylist()
            empty.append([not cell.strip() or cell == header[names.index(name)] for cell in cells])
            cells = pa.array([self.file.scrub(cell) for cell in cells], pa.large_string())
            columns[name] = pa.DictionaryArray.from_arrays(column.indices, cells)
        # A row that seems empty, or a second header, may have something in the columns that were left out.
        if all(map(any, empty)):
            rows = (pa.array(cells).take(columns[name].indices) for name, cells in zip(chosen, empty, strict=True))
            if compute.any(reduce(compute.and_, rows)).as_py():
                return None
        return len(table), columns

    def _count_quotes(self) -> int:
        with self.file.open() as stream:
            return sum(block.count(b'"') for block in iter(lambda: stream.read(BLOCK_BYTES), b"") if b'"' in block)


def _sample(head: str, delimiter: str) -> list[list[str]]:
    return list(islice(csv.reader(io.StringIO(head, newline=""), delimiter=delimiter), SAMPLE_ROWS))


def _fit(head: str, delimiter: str) -> tuple[bool, float, int]:
    """Whether every row is as wide as the header, its names times the share of rows that are, and its width.

    A share and not a count, since a wrong delimiter makes a row of each line in a quoted cell.
    """
    rows = _sample(head, delimiter)
    header = rows[find_header(rows)] if rows else []
    if _width(header) < 2:
        return False, 0, 0
    # Some programs leave out the last columns of every row where they are empty.
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    widths = (len(header), usual) if len(header) / 2 < usual < len(header) else (len(header),)
    share = sum(len(row) in widths for row in rows) / len(rows)
    return share == 1, _width(header) * share, len(header)


class Workbook(Grid):
    """Its sheet with the most cells."""

    format, unit = "xlsx", "row"

    def _record_of(self, line: int, names: list[str], cells: Cells) -> Record:
        # A workbook has no integers.
        whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
        return self.record(line, {name: cell for name, cell in zip(names, whole, strict=True) if name})

    def _rows(self) -> Iterator[tuple[int, Cells]]:
        from python_calamine import CalamineError, CalamineWorkbook

        with self.file.open() as stream:
            content = io.BytesIO(stream.read(sources.MAX_WORKBOOK_BYTES))
        try:
            if zipfile.is_zipfile(content):
                self._check_size(zipfile.ZipFile(content))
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

    def _check_size(self, archive: zipfile.ZipFile) -> None:
        if sum(member.file_size for member in archive.infolist()) > sources.MAX_WORKBOOK_BYTES:
            limit = sources.MAX_WORKBOOK_BYTES >> 30
            raise BadInput(f"{self.file.name}: the workbook unpacks to over {limit} GiB; save it as CSV")
