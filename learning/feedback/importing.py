"""The `feedback` kind of import."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from annotations.formats.rows import content_key
from learning.feedback import recording, rows
from learning.feedback.jobs import request_update
from learning.feedback.models import Event
from learning.feedback.rows import Row
from tiebreak.errors import BadInput
from tiebreak.files.kinds import Importer
from tiebreak.files.models import Import
from tiebreak.files.shapes import Hints, Sample, Shape, list_columns
from tiebreak.projects.models import Project


class FeedbackImporter(Importer[Row]):
    kind = "feedback"
    fields = rows.FIELDS
    essential = ("timestamp", "signal", "context", "category", "model")
    tables = (Event,)

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.digest = self.dates = ""
        self.occurrences: Counter[str] = Counter()
        self.seen: set[str] = set()

    def detect(self, sample: Sample, hints: Hints) -> Shape:
        self.dates, shape = hints.dates, super().detect(sample, hints)
        if shape.columns.keys().isdisjoint(rows.SIGNALS):
            if {"response_a", "model_a", "chosen"} & set(sample.names):
                raise BadInput("these rows are comparisons, not feedback. Import them without --kind feedback.")
            advice = f"Name one with --map signal=COLUMN. {list_columns(sample.names)}"
            shape.notes[f"The first rows have no column for up or down. {advice}"] = len(sample.records)
        return shape

    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        return [rows.parse_event(record, self.notes, self.dates)]

    def fingerprint(self, row: Row) -> bytes:
        return row.content().encode()

    def start_file(self, digest: str) -> None:
        self.digest = digest
        self.occurrences.clear()

    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        for row in rows:
            row.key = self._key(row)
        if self.project.pk is not None:
            self.seen |= recording.stored_keys(self.project, [row.key for row in rows])
        fresh: dict[str, Row] = {}
        for row in (row for row in rows if row.key not in self.seen):
            fresh.setdefault(row.key, row)
        self.seen.update(fresh)
        return list(fresh.values())

    def write(self, rows: Sequence[Row], batch: Import) -> None:
        recording.store(self.project, rows, batch, self.notes)

    def publish(self, batch: Import) -> None:
        request_update(self.project, delay=0)

    def _key(self, row: Row) -> str:
        """Equal rows of one file are numbered, so that they all count and a log that has grown adds only its end."""
        if row.external_id:
            return recording.key_of_id(row.external_id)
        content = row.content()
        self.occurrences[content] += 1
        # A bare "up" in another file is another thumb.
        scope = "" if row.time or row.prompt or row.decision_id else self.digest
        return content_key(content, str(self.occurrences[content]), scope)
