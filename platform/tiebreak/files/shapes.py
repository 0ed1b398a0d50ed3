"""How a file's records become rows in our own fields. Each kind of import has its shapes. It imports no Django."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.files.readers import Reader, Record
from tiebreak.files.readers.records import Cleaner
from tiebreak.text import shorten
from tiebreak.values import bare

Fields = dict[str, Any]
SAMPLE_ROWS = 200
# Only rows with pictures in them come to this before there are so many.
SAMPLE_CHARACTERS = 128 * 2**20
COLUMNS_NAMED = 30
# The column that a file of rejects adds to each row.
CAUSE_COLUMN = "rejected_because"


@dataclass(frozen=True)
class Hints:
    """What the user said about a file."""

    # Our field, and the column or dotted path that holds it. An empty one means that nothing does.
    mapping: Mapping[str, str] = field(default_factory=dict)
    winners: str = ""
    dates: str = ""
    keep_retries: bool = False
    scale: str = ""
    # One of `options.VOUCHES`.
    vouch: str = ""


@dataclass(frozen=True)
class Sample:
    """A file's first records, from which its shape is detected."""

    records: Sequence[Fields]
    # As `Reader.cells`.
    cells: bool = False
    # Reads all the file's good records again, for a shape whose rows depend on later ones.
    whole: Callable[[], Iterable[Fields]] | None = None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record))


def take_sample(reader: Reader, hints: Hints) -> Sample:
    """Read a file's first records, and the first one that has each mapped column, wherever in the file that is."""
    records = iter(reader)
    first, size = list[Record](), 0
    while len(first) < SAMPLE_ROWS and size < SAMPLE_CHARACTERS and (record := next(records, None)):
        first.append(record)
        size += len(str(record.fields))
    if not first:
        raise BadInput(f"{reader.source.name}: the file has no rows")
    good = [record.fields for record in first if not record.problem]
    if not good and len(first) > 1 and (readable := next((one for one in records if not one.problem), None)):
        good.append(readable.fields)
    if not good:
        cause = f"{first[0].problem}. No row can be read as {reader.format}."
        raise BadInput(f"{first[0].file}, line {first[0].line}: {cause}")
    mapped = filter(None, hints.mapping.values())
    missing = {column for column in mapped if not any(_has_column(one, column) for one in good)}
    while missing and (record := next(records, None)):
        if found := {column for column in missing if _has_column(record.fields, column)}:
            good.append(record.fields)
            missing -= found
    return Sample(good, reader.cells, lambda: (one.fields for one in Reader(reader.source) if not one.problem))


def _has_column(record: Fields, column: str) -> bool:
    """Tell whether a record has a column, at the top or one level down, where tools keep their fields."""
    inner = (name for value in record.values() if isinstance(value, dict) for name in value)
    return bare(column) in map(bare, (*record, *inner)) or follow_path(record, column) is not None


def follow_path(record: Fields, path: str, *, strict: bool = False) -> Any:
    """Return what stands at a column, or at a path such as `answers.0.text`, which may lead into a cell of JSON.

    Broken JSON on the way holds nothing, or with `strict` raises `BadInput`.
    """
    if path in record:
        return record[path]
    value: Any = record
    steps = path.split(".")
    while steps and value is not None:
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            try:
                value = decode_cell(value)
            except ValueError:
                if strict:
                    cause = f"the path {shorten(path)} leads into {shorten(value)!r}, which is not JSON"
                    raise BadInput(cause) from None
                return None
        value, steps = _step(value, steps)
    return value


def _step(value: Any, steps: list[str]) -> tuple[Any, list[str]]:
    """Go one level down, and return the steps that are left."""
    if isinstance(value, list) and steps[0].removeprefix("-").isdecimal() and len(steps[0]) < 10:
        return value[int(steps[0])] if -len(value) <= int(steps[0]) < len(value) else None, steps[1:]
    # A name may have dots of its own, as Answer.taskAnswers has.
    for taken in range(1, len(steps) + 1) if isinstance(value, dict) else ():
        if (name := ".".join(steps[:taken])) in value:
            return value[name], steps[taken:]
    return None, []


def decode_cell(cell: str) -> Any:
    """Read a cell's JSON, with its texts made fit to store. Raises `ValueError` if it is not JSON."""
    try:
        return Cleaner().clean(json.loads(cell, strict=False))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def find_column(wanted: str, name: str, names: Sequence[str], records: Iterable[Fields]) -> str:
    """Return the file's spelling of the column `wanted`, to which the field `name` is mapped."""
    if wanted in names or any(follow_path(record, wanted) is not None for record in records):
        return wanted
    if found := next((column for column in names if bare(column) == bare(wanted)), None):
        return found
    raise BadInput(f"there is no column {shorten(wanted)!r} to read {name} from. {list_columns(names)}")


def list_columns(names: Sequence[str]) -> str:
    return f"The columns are: {join_names(names)}."


def join_names(names: Sequence[str]) -> str:
    return ", ".join(shorten(name, 40) for name in names[:COLUMNS_NAMED]) + (", …" if names[COLUMNS_NAMED:] else "")


class Shape:
    """Turns one file's records into our fields. This base class reads each of `fields` from the column of its name."""

    name = "rows"

    def __init__(self, sample: Sample, hints: Hints, fields: Sequence[str] = ()) -> None:
        # The columns that a field could be read from, and the one that each is.
        self.names = sample.names
        spelled = {bare(name): name for name in self.names}
        self.columns = {name: spelled[bare(name)] for name in fields if bare(name) in spelled}
        self.columns |= {name: name for name in fields if name in self.names}
        for name, wanted in hints.mapping.items():
            self.columns[name] = wanted and find_column(wanted, name, self.names, sample.records)
        # What the user should know, and how many rows it concerns.
        self.notes: Counter[str] = Counter()

    def rows(self, record: Fields) -> Sequence[Fields]:
        """Return what `Importer.parse` is given. Raise `BadInput` with the cause; the pipeline adds file and line."""
        moved = {name: column for name, column in self.columns.items() if name != column}
        return [record | {name: follow_path(record, column) if column else None for name, column in moved.items()}]

    def finish(self) -> list[str]:
        """Return notes on the whole file, after its last record. Raise `BadInput` to refuse the file."""
        return []
