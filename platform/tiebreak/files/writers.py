"""Writes rows as JSON Lines, JSON, CSV or Parquet, a block at a time. It imports no Django."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from tiebreak.errors import BadInput
from tiebreak.files.drafts import draft_of
from tiebreak.images.picture import Picture

Row = dict[str, Any]
Blocks = Iterator[bytes]
# Each type is "string", "int64", "float64", "bool", "time", "json" (any value), [type] or {name: type}.
# Inside a list, "object" is one whose keys vary. Parquet holds it in its JSON type, which `datasets` decodes.
Columns = Mapping[str, Any]
# For these two types a row holds a picture's key. It is written as a `data:` URL, but in Parquet an "image" is the
# bytes, which `datasets` decodes.
PICTURE_TYPES = ("image", "data_url")

# An extra column that tells `restore_row` how cells were encoded, as in "escaped json:prompt empty:response_a".
MARK = "tiebreak_cells"
BLOCK_ROWS, BLOCK_ROWS_WITH_PICTURES = 200, 2
ROW_GROUP_BYTES = 16 << 20
ROW_GROUP_BLOCKS = 100
# A text that a spreadsheet would run, some even with the full-width signs. Apostrophes that are already before it get
# one more, which makes the escape reversible.
FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


@dataclass(frozen=True)
class Table:
    rows: Iterable[Row]
    columns: Columns
    # In a JSON file, the key that holds the rows. Without one the file is an array.
    key: str = ""
    load_picture: Callable[[str], Picture] | None = None

    def blocks(self, *, binary: bool = False) -> Iterator[list[Row]]:
        """Yield the rows a few at a time. Only then are their pictures loaded."""
        rows, size = iter(self.rows), BLOCK_ROWS
        if self.load_picture and (pictured := picture_columns(self.columns)):
            # A picture is often in several rows in succession.
            load, size = lru_cache(maxsize=4)(self.load_picture), BLOCK_ROWS_WITH_PICTURES

            def spell(key: str, kind: str) -> Any:
                picture = load(key)
                return (
                    {"bytes": picture.data, "path": picture.file_name}
                    if binary and kind == "image"
                    else picture.data_url
                )

            rows = (map_pictures(row, pictured, spell) for row in rows)
        return iter(lambda: list(islice(rows, size)), [])


def picture_columns(columns: Columns) -> Columns:
    """Return the columns that may hold pictures."""

    def holds(kind: Any) -> bool:
        parts = kind.values() if isinstance(kind, Mapping) else kind if isinstance(kind, list) else ()
        return kind in PICTURE_TYPES or any(map(holds, parts))

    return {name: kind for name, kind in columns.items() if holds(kind)}


def map_pictures(value: Any, kind: Any, spell: Callable[[str, str], Any]) -> Any:
    """Return a copy of a value of this type, with `spell(key, type)` in the place of each picture's key."""
    if value is not None and isinstance(kind, list):
        return [map_pictures(item, kind[0], spell) for item in value]
    if value is not None and isinstance(kind, Mapping):
        return {name: map_pictures(part, kind.get(name), spell) for name, part in value.items()}
    return spell(value, kind) if value is not None and kind in PICTURE_TYPES else value


def escape_formula(text: str) -> str:
    """Keep a text from running as a formula in a spreadsheet. Do not use it on numbers, which may be negative."""
    return f"'{text}" if FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def restore_row(record: Row) -> Row:
    """Return a row of our CSV or Parquet as it was before writing, except that CSV's numbers and times stay text.

    Give it the cells as the file has them. A record without the mark is someone else's, and comes back untouched.
    """
    if not isinstance(record.get(MARK), str):
        return record
    notes = record[MARK].split()
    row = {name: cell for name, cell in record.items() if name != MARK}
    if "escaped" in notes:
        row = {name: (unescape_formula(cell) or None) if isinstance(cell, str) else cell for name, cell in row.items()}
    for kind, _, name in (note.partition(":") for note in notes):
        if kind == "empty" and name in row and row[name] is None:
            row[name] = ""
        elif kind == "json" and isinstance(row.get(name), str):
            # A cell that someone has typed over is text.
            with suppress(orjson.JSONDecodeError):
                row[name] = orjson.loads(row[name])
    return row


def _json_lines(table: Table) -> Blocks:
    for block in table.blocks():
        yield b"".join([orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z) for row in block])


def _json(table: Table) -> Blocks:
    yield b"{%b: [" % orjson.dumps(table.key) if table.key else b"["
    for number, block in enumerate(table.blocks()):
        lines = b",\n".join([orjson.dumps(row, option=orjson.OPT_UTC_Z) for row in block])
        yield (b",\n" if number else b"\n") + lines
    yield b"\n]}\n" if table.key else b"\n]\n"


def _csv(table: Table) -> Blocks:
    def lines(rows: Iterable[list[Any]]) -> bytes:
        text = io.StringIO()
        # All text is quoted, or a spreadsheet that splits at semicolons would find a formula inside a cell.
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
        return text.getvalue().encode()

    yield lines([[*table.columns, MARK]])
    for block in table.blocks():
        yield lines(_cells(row, table.columns) for row in block)


def _cells(row: Row, columns: Columns) -> list[Any]:
    cells, notes = [], ["escaped"]
    for name, kind in columns.items():
        value = row.get(name)
        if value is not None and (kind == "json" or isinstance(value, list | dict | bool)):
            value = orjson.dumps(value).decode()
            notes.append(f"json:{name}")
        elif value == "":
            notes.append(f"empty:{name}")
        elif isinstance(value, datetime):
            value = value.isoformat()
        cells.append(escape_formula(value) if isinstance(value, str) else value)
    return [*cells, " ".join(notes)]


class _Buffer(io.RawIOBase):
    """Collects what a library writes, until it is drained and passed on."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.parts.append(bytes(data))
        return len(self.parts[-1])

    def drain(self) -> bytes:
        data, self.parts = b"".join(self.parts), []
        return data


def _arrow_type(kind: Any, *, objects_as_text: bool = False) -> Any:
    import pyarrow as pa

    if kind == "object":
        return pa.string() if objects_as_text else pa.json_()
    if kind in PICTURE_TYPES:
        return pa.struct({"bytes": pa.binary(), "path": pa.string()}) if kind == "image" else pa.string()
    if isinstance(kind, list):
        return pa.list_(_arrow_type(kind[0], objects_as_text=objects_as_text))
    if isinstance(kind, Mapping):
        return pa.struct({name: _arrow_type(part, objects_as_text=objects_as_text) for name, part in kind.items()})
    return pa.timestamp("us", "UTC") if kind == "time" else pa.type_for_alias("string" if kind == "json" else kind)


def _encode_objects(value: Any, kind: Any) -> Any:
    if value is not None and isinstance(kind, list):
        return [_encode_objects(item, kind[0]) for item in value]
    if value is not None and isinstance(kind, Mapping):
        return {name: _encode_objects(value.get(name), part) for name, part in kind.items()}
    return orjson.dumps(value) if value is not None and kind == "object" else value


def _parquet(table: Table) -> Blocks:
    import pyarrow as pa
    from pyarrow import parquet

    untyped = [name for name, kind in table.columns.items() if kind == "json"]
    mark = {MARK: " ".join(f"json:{name}" for name in untyped)} if untyped else {}
    columns = {**table.columns, **dict.fromkeys(mark, "string")}
    # Arrow builds no nested JSON type from Python's values, but casts text to it.
    schema, as_text = pa.schema(_arrow_type(columns)), pa.schema(_arrow_type(columns, objects_as_text=True))
    nested = [name for name in columns if schema.field(name) != as_text.field(name)]
    # `datasets` infers every other type from Arrow's.
    if features := {name: [{"_type": "Image"}] for name, kind in columns.items() if kind == ["image"]}:
        schema = schema.with_metadata({"huggingface": orjson.dumps({"info": {"features": features}})})

    def typed(row: Row) -> Row:
        row = row | {name: _encode_objects(row.get(name), columns[name]) for name in nested}
        return row | mark | {name: orjson.dumps(row[name]) for name in untyped if row.get(name) is not None}

    buffer, group = _Buffer(), []
    with parquet.ParquetWriter(buffer, schema, compression="zstd") as writer:
        for block in table.blocks(binary=True):
            group.append(pa.Table.from_pylist([typed(row) for row in block], as_text).cast(schema))
            if len(group) == ROW_GROUP_BLOCKS or sum(part.nbytes for part in group) >= ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group.clear()
                yield buffer.drain()
        if group:
            writer.write_table(pa.concat_tables(group))
    yield buffer.drain()


def _gzipped(blocks: Blocks) -> Blocks:
    # This header holds no time, so the same rows give the same hash.
    packer = zlib.compressobj(wbits=zlib.MAX_WBITS | 16)
    yield from filter(None, map(packer.compress, blocks))
    yield packer.flush()


def zipped(files: Iterable[tuple[str, Blocks]]) -> Blocks:
    buffer = _Buffer()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, blocks in files:
            with archive.open(name, "w", force_zip64=True) as member:
                for block in blocks:
                    member.write(block)
                    yield buffer.drain()
    yield buffer.drain()


@dataclass(frozen=True)
class Container:
    title: str
    media_type: str
    encode: Callable[[Table], Blocks]


# By the ending of a file's name.
CONTAINERS = {
    "jsonl": Container("JSON Lines", "application/x-ndjson", _json_lines),
    "jsonl.gz": Container("JSON Lines, gzipped", "application/gzip", lambda table: _gzipped(_json_lines(table))),
    "json": Container("JSON", "application/json", _json),
    "json.gz": Container("JSON, gzipped", "application/gzip", lambda table: _gzipped(_json(table))),
    "csv": Container("CSV", "text/csv; charset=utf-8", _csv),
    "csv.gz": Container("CSV, gzipped", "application/gzip", lambda table: _gzipped(_csv(table))),
    "parquet": Container("Parquet", "application/vnd.apache.parquet", _parquet),
}


def container_of(name: str) -> str:
    """Return the key of CONTAINERS that a file's name asks for. The default is JSON Lines."""
    name = name.lower()
    if name.endswith((".xlsx", ".xls", ".tsv", ".arrow", ".zip", ".parquet.gz")):
        raise BadInput(f"{name}: this kind of file is not written; end the name in .{', .'.join(CONTAINERS)}")
    fallback = "jsonl.gz" if name.endswith(".gz") else "jsonl"
    return next((ending for ending in CONTAINERS if name.endswith(f".{ending}")), fallback)


@contextmanager
def replace_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing, so that a failure leaves the old file and never half of the new one."""
    try:
        # A device or a pipe is written in place; renaming over it would destroy it.
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        with draft_of(path.resolve()) as file:
            yield file
    except OSError as error:
        raise BadInput(f"{path}: cannot be written ({error.strerror})") from error
