"""Reads Parquet, and Arrow's own files and streams."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from tiebreak.errors import BadInput
from tiebreak.files.readers.arrays import batch_of_table
from tiebreak.files.readers.records import Format, Record
from tiebreak.files.readers.sources import Batch, Wanted, check_size
from tiebreak.files.writers import MARK

ROWS_AT_ONCE = 256
# Fewer are taken where they would be more than this, as rows with pictures may be.
BYTES_AT_ONCE = 32 * 2**20
# A row group is unpacked into memory whole.
MAX_ROW_GROUP_BYTES = 4 * 2**30


class Arrow(Format):
    name, unit = "arrow", "row"

    def records(self) -> Iterator[Record]:
        number = 0
        for _, table in self._tables(lambda _: True, ROWS_AT_ONCE):
            encoded = [field for field in table.schema if _holds_json(field.type)]
            step = min(ROWS_AT_ONCE, _rows_that_fit(len(table), table.nbytes))
            for start in range(0, len(table), step):
                for row in _in_microseconds(table.slice(start, step)).to_pylist():
                    number += 1
                    row.update((field.name, _decoded(row[field.name], field.type)) for field in encoded)
                    yield self.record(number, row)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        for names, table in self._tables(wanted, 2**20):
            if MARK in names or any(_holds_json(field.type) for field in table.schema):
                yield from super().batches(wanted)
                return
            size, columns = batch_of_table(table, wanted)
            yield size, dict.fromkeys(names) | columns

    def _tables(self, wanted: Wanted, rows: int) -> Iterator[tuple[list[str], Any]]:
        """Yield the names of all columns, and some rows that have at least the wanted ones."""
        with self._opened() as stream:
            if self.file.head().startswith(b"ARROW1"):
                opened = pa.ipc.open_file(stream)
                batches = map(opened.get_batch, range(opened.num_record_batches))
            else:
                batches = pa.ipc.open_stream(stream)
            for batch in batches:
                batch.validate(full=True)
                yield batch.schema.names, batch

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self.file.open() as stream:
                yield stream
        except pa.ArrowException as error:
            raise BadInput(f"{self.file.name}: cannot be read as {self.name.title()} ({error})") from None


class Parquet(Arrow):
    name = "parquet"

    def _tables(self, wanted: Wanted, rows: int) -> Iterator[tuple[list[str], Any]]:
        from pyarrow import parquet

        with self._opened() as stream:
            opened = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            sizes = [opened.metadata.row_group(group).total_byte_size for group in range(opened.num_row_groups)]
            check_size(sum(sizes), f"{self.file.name}, unpacked")
            if max(sizes, default=0) > MAX_ROW_GROUP_BYTES:
                raise BadInput(f"{self.file.name}: a row group unpacks to over {MAX_ROW_GROUP_BYTES >> 30} GiB")
            names = opened.schema_arrow.names
            if all(map(wanted, names)):
                rows = min(rows, _rows_that_fit(opened.metadata.num_rows, sum(sizes)))
            for batch in opened.iter_batches(rows, columns=list(filter(wanted, names)), use_threads=False):
                yield names, batch


def _rows_that_fit(rows: int, size: int) -> int:
    return max(BYTES_AT_ONCE * rows // max(size, 1), 1)


def _holds_json(kind: Any) -> bool:
    return isinstance(kind, pa.JsonType) or any(_holds_json(kind.field(at).type) for at in range(kind.num_fields))


def _decoded(value: Any, kind: Any) -> Any:
    """Decode the values of Arrow's JSON type, which come as text. One that is not JSON after all stays text."""
    if isinstance(kind, pa.JsonType) and value is not None:
        with suppress(ValueError, RecursionError):
            return json.loads(value, parse_constant=lambda _: None)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {field.name: _decoded(value[field.name], field.type) for field in kind}
    if isinstance(value, list) and not pa.types.is_map(kind):
        return [_decoded(item, kind.value_type) for item in value]
    return value


def _in_microseconds(table: Any) -> Any:
    """Round times to microseconds, since Python's go no finer."""
    fields = (
        field.with_type(pa.timestamp("us", field.type.tz)) if pa.types.is_timestamp(field.type) else field
        for field in table.schema
    )
    return table.cast(pa.schema(fields), safe=False)
