"""One pass over a file: from its records, through its shape, to an importer's rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.kinds import Importer
from tiebreak.files.options import ImportOptions
from tiebreak.files.reading import Reader, Record, Source
from tiebreak.files.shapes import Fields, take_sample


class Pass:
    def __init__(self, source: Source, importer: Importer[Any], options: ImportOptions) -> None:
        self.source, self.importer, self.defaults = source, importer, options.defaults
        self.reader = Reader(source)
        sample = take_sample(self.reader, options.hints)
        with self._file_named():
            self.shape = importer.detect(sample, options.hints)
        self.format = f"{self.reader.format}/{self.shape.name}"

    def shaped(self, record: Record) -> list[Fields]:
        if record.problem:
            raise BadInput(record.problem)
        rows = list(self.shape.rows(record.fields))
        for name, default in self.defaults.items():
            rows = [row | {name: default} if values.is_blank(row.get(name)) else row for row in rows]
        return rows

    def parsed(self, shaped: list[Fields]) -> list[Any]:
        """All of a record's rows or none, so that the mended record can be imported whole."""
        return [row for fields in shaped for row in self.importer.parse(fields)]

    def finish(self) -> list[str]:
        with self._file_named():
            return self.shape.finish()

    @contextmanager
    def _file_named(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            raise BadInput(f"{self.source.name}: {error}", field=error.field) from None
