"""Turns the columns that no field is read from into a row's metadata, the same from every container."""

import re
from ast import literal_eval
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from annotations.formats.metadata import VOTERS
from tiebreak import values
from tiebreak.chat import to_json
from tiebreak.files.readers.records import Cleaner
from tiebreak.files.shapes import Fields, decode_cell, join_names

# In characters of JSON.
MAX_CELL, MAX_ROW = 1000, 4000
MAX_NESTING = 10
# As `values.bare` spells them. Anonymising knows an annotator's name and worker ids, and would leave these behind.
PERSONAL = re.compile(
    rf".*(?:{VOTERS})s?(?:u?u?ids?|names?)?|.*(?:user|expert|human|session|assignment|prolific)(?:[up]?ids?|names?)"
    r"|.*(?:email|emailaddress|ipaddress|phonenumber|useragent|fullname|firstname|lastname)"
    r"|(?:client|remote|user|hashed)?ip(?:hash)?|user|phone|(?:created|updated|completed|annotated|rated|reviewed)by"
)
EMAIL = re.compile(r"[^\s@]+@[^\s@]+\.[A-Za-z]{2,}")
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
BLANK: tuple[Any, ...] = (None, "", [], {}, "nan", "NaN")
PICTURES = "Pictures in extra columns were left out. Read one with --map images=COLUMN, images_a or images_b"
TOO_LONG = f"Cells over {MAX_CELL:,} characters, or over {MAX_ROW:,} in all, were left out of the metadata"


class Extras:
    """Gathers one file's extra cells."""

    def __init__(self, notes: Counter[str]) -> None:
        self.notes = notes
        self.too_long: dict[str, None] = {}
        self.filled: set[str] = set()

    def gather(self, record: Fields, keys: Mapping[str, str], read: Collection[str]) -> Fields:
        """Return the cells of the columns in `keys`, under those keys, but for the columns that were `read`."""
        cells, sizes = {}, {}
        for column, cell in record.items():
            if column not in keys or column in read:
                continue
            if isinstance(cell, str) and cell.startswith("data:image/"):
                self.notes[PICTURES] += 1
                self.too_long[column] = None
            else:
                cells[column], size = _measured(cell, keys[column])
                if size:
                    sizes[column] = size
        if sum(sizes.values()) > MAX_CELL and (long := _over_the_limits(sizes, keys)):
            self.notes[TOO_LONG] += 1
            self.too_long |= long
            sizes = {column: size for column, size in sizes.items() if column not in long}
        self.filled.update(sizes)
        return {keys[column]: cells[column] for column in sizes}

    def report(self, keys: Mapping[str, str], unread: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the note on the unread columns that became metadata, if any did, and the other unread columns."""
        left_out = self.too_long.keys() - self.filled
        kept = {name: keys[name] for name in unread if name in keys and name not in left_out}
        names = join_names([name if name == key else f"{name} as {key}" for name, key in kept.items()])
        note = f"Extra columns, taken as metadata: {names}. If one is a field, read it with --map FIELD=COLUMN."
        return [note] if kept else [], [name for name in unread if name not in kept]


def merged(given: Any, extras: Fields) -> Any:
    """Add the extra cells to what a row gives as its metadata."""
    if isinstance(given, dict):
        # Parquet fills in the keys that only other rows have.
        return extras | {key: value for key, value in given.items() if value is not None or key not in extras}
    return extras if values.is_blank(given) else extras | {"metadata": given}


def _over_the_limits(sizes: Mapping[str, int], keys: Mapping[str, str]) -> dict[str, None]:
    """Return the columns to leave out. The shortest cells stay, since those are what votes are sliced by."""
    total, long = 0, dict[str, None]()
    for column in sorted(sizes, key=sizes.__getitem__):
        total += sizes[column]
        if sizes[column] - len(keys[column]) > MAX_CELL or total > MAX_ROW:
            long[column] = None
    return long


def _measured(cell: Any, key: str) -> tuple[Any, int]:
    """Return a cell as it is kept, and its size with its key. That is 0 if it holds nothing."""
    # Embeddings and whole texts are not worth taking apart.
    if isinstance(cell, str | list) and len(cell) > (MAX_ROW if isinstance(cell, str) else MAX_CELL // 2):
        return None, MAX_ROW + 1
    try:
        value = _plain(_decoded(cell) if isinstance(cell, str) else cell, key, 0)
    except (RecursionError, ValueError):
        return None, MAX_ROW + 1
    if value is None:
        return None, 0
    return value, len(key) + len(to_json(value) if isinstance(value, list | dict) else str(value))


def _decoded(cell: str) -> Any:
    """Read a list or an object that a table holds as JSON, or as Python writes it if pandas saved the table."""
    if cell.startswith(("[", "{")):
        with suppress(ValueError):
            return decode_cell(cell)
        if cell[1:2] == "'":
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return Cleaner().clean(literal_eval(cell))
    return cell


def _plain(value: Any, key: object, depth: int) -> Any:
    """Return a value in one spelling and without its blanks, or None if nothing is left."""
    if isinstance(value, str):
        value = value.strip()
        if value.startswith("data:image/") or ("@" in value and len(value) <= MAX_CELL and EMAIL.fullmatch(value)):
            return None
        if TIMESTAMP.match(value):
            with suppress(ValueError):
                # A date may come as its midnight.
                return datetime.fromisoformat(value).isoformat().removesuffix("T00:00:00")
    elif isinstance(value, int):
        # JSON's readers round a huge number. A data card takes `"simulated":true` to mean that no person voted.
        return str(value).lower() if value.bit_length() > 63 or key == "simulated" else value
    elif depth == MAX_NESTING:
        raise RecursionError
    elif isinstance(value, list):
        value = [item for one in value if (item := _plain(one, key, depth + 1)) is not None]
    elif isinstance(value, dict):
        inner = ((name, one) for name, one in value.items() if not PERSONAL.fullmatch(values.bare(str(name))))
        value = {str(name): item for name, one in inner if (item := _plain(one, name, depth + 1)) is not None}
    return None if value in BLANK else value
