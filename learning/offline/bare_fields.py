"""The columns by which a bare log is sliced. Only those that are asked for are read, each distinct value once."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from annotations.formats.columns import Layout
from annotations.formats.shapes.extras import PERSONAL, Extras, merged
from annotations.formats.shapes.table import DERIVED, decode_cells
from annotations.slices import METADATA
from learning.offline.bare_log import Columns
from learning.offline.rich_log import Remarks
from tiebreak import chat, values
from tiebreak.files.readers.arrays import as_array, distinct


def field_columns(layout: Layout, names: Iterable[str]) -> dict[str, str]:
    """Return the column of each field that could slice the log. The column `metadata` may hold any key."""
    taken = {*layout.columns.values(), *DERIVED}
    known = {field: layout.columns[field] for field in ("category", "metadata") if field in layout.columns}
    extra = (name for name in names if name not in taken and not PERSONAL.fullmatch(values.bare(name)))
    return known | {METADATA + name: name for name in extra}


def serves(field: str, asked: Collection[str]) -> bool:
    """Tell whether one of `field_columns` is needed for the fields that are asked for."""
    if field == "metadata":
        # It is also what lets an error list the known fields.
        return any(one != "category" for one in asked)
    return any(one == field or one.startswith(f"{field}.") for one in asked)


def read_remarks(log: Columns, columns: Mapping[str, str]) -> list[Remarks]:
    """Return each row's category and metadata, from some of `field_columns`."""
    read = {
        field: log.read(field, values.label) if field == "category" else distinct(as_array(log.arrays[column]))
        for field, column in columns.items()
    }
    # Rows of one kind have the same cell in each of these columns.
    kind = np.zeros(len(log), np.int64)
    for codes, cells in read.values():
        _, first, kind = np.unique(kind * len(cells) + codes, return_index=True, return_inverse=True)
    kinds = [_remarks({field: cells[codes[row]] for field, (codes, cells) in read.items()}) for row in first]
    return [kinds[one] for one in kind.tolist()]


def _remarks(cells: dict[str, Any]) -> Remarks:
    decode_cells(cells)
    category, given = cells.pop("category", ""), cells.pop("metadata", None)
    keys = {field: field.removeprefix(METADATA) for field in cells}
    metadata = merged(given, Extras(Counter()).gather(cells, keys, ()))
    return Remarks(category, chat.to_json(metadata) if metadata else "", "")
