"""What an import would make of a file's first rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from operator import itemgetter
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.files.kinds import Importer, importer_for
from tiebreak.files.options import ImportOptions
from tiebreak.files.passes import Pass
from tiebreak.files.reading import Reader, Record, Source
from tiebreak.files.shapes import SAMPLE_ROWS, Fields, Hints, Sample, take_sample
from tiebreak.projects.models import Project
from tiebreak.text import shorten

# Those that are read, and the rows that the table shows of them.
SAMPLE_RECORDS = 20
ROWS = 5
EXAMPLES = 3
CELL_LENGTH = 140


class Examples:
    """Chooses the rows that a report shows. With one of each verdict, a reversed reading shows at a glance."""

    def __init__(self, importer: Importer[Any]) -> None:
        self.importer = importer
        # The first few of each verdict, each after its place among all of them.
        self.found: dict[str, list[tuple[int, Fields]]] = defaultdict(list)

    def parse(self, record: Record, shaped: Sequence[Fields]) -> list[Any]:
        """Parse a record's rows as `Pass.parsed` does, and note them."""
        parsed = [(row, fields) for fields in shaped for row in self.importer.parse(fields)]
        for row, fields in parsed[:SAMPLE_ROWS]:
            said = self.importer.example(row, fields)
            alike = self.found[str(said.get("verdict"))]
            # A text that is cut short would no longer be known as one that was erased.
            if said and len(alike) < EXAMPLES and self.importer.erasures.scrub(said) == said:
                # Pairs, since PostgreSQL would reorder an object's keys.
                cells = [[name, cell] for name, value in said.items() if (cell := _cell(value))]
                alike.append((sum(map(len, self.found.values())), {"line": record.line, "read_as": cells}))
        return [row for row, _ in parsed]

    def chosen(self) -> list[Fields]:
        in_turn = [one for some in zip_longest(*self.found.values()) for one in some if one]
        return [example for _, example in sorted(in_turn[:EXAMPLES], key=itemgetter(0))]


@dataclass
class Preview:
    format: str = ""
    # The file's columns, and the one that each field is read from.
    names: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    header: list[str] = field(default_factory=list)
    # Each has its `line`, its `cells` and the `problem` that would reject it.
    rows: list[dict[str, Any]] = field(default_factory=list)
    examples: list[Fields] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why the whole file would be refused. The rows are then the file's own.
    problem: str = ""

    def fill(self, header: Sequence[str], rows: Sequence[tuple[int, Fields, str]]) -> None:
        self.header = [name for name in header if any(row.get(name) not in (None, "") for _, row, _ in rows[:ROWS])]
        self.rows = [
            {"line": line, "cells": [_cell(row.get(name)) for name in self.header], "problem": problem}
            for line, row, problem in rows[:ROWS]
        ]


def preview(project: Project, source: Source, options: ImportOptions) -> Preview:
    """Raises `BadInput` only if no option could make the file readable."""
    reader = Reader(source)
    found = Preview(reader.format, take_sample(reader, Hints()).names)
    records = list(islice(reader, SAMPLE_RECORDS))
    try:
        options.check()
        one = Pass(source, importer_for(options.kind)(project), options)
        found.format, found.names, found.columns = one.format, one.shape.names, dict(one.shape.columns)
        rows, examples = [], Examples(one.importer)
        for record in records:
            shaped: list[Fields] = []
            try:
                examples.parse(record, shaped := one.shaped(record))
                rows += [(record.line, row, "") for row in shaped]
            except BadInput as error:
                rows.append((record.line, shaped[0] if shaped else {}, str(error)))
        found.notes, found.examples = [*one.finish(), *one.shape.notes], examples.chosen()
        found.fill(one.importer.previewed or one.importer.fields, rows)
    except BadInput as error:
        found.problem = str(error)
        found.fill(
            Sample([record.fields for record in records]).names, [(r.line, r.fields, r.problem) for r in records]
        )
    return found


def _cell(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[-1], dict) and "role" in value[-1]:
        return _cell(value[-1]) if len(value) == 1 else f"({len(value)} turns) {_cell(value[-1])}"
    if isinstance(value, dict) and value.get("content"):
        return _cell(value["content"])
    return "" if value is None else shorten(value, CELL_LENGTH)
