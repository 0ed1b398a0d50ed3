"""The `feedback` kind of import."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from annotations.formats.exporting import FORMATS
from annotations.formats.exporting.messages import Texts
from annotations.formats.exporting.selection import Selection
from annotations.formats.rows import content_key
from learning.feedback import recording, rows
from learning.feedback.erasure import EVENTS
from learning.feedback.jobs import request_rebuild, request_update
from learning.feedback.models import Event
from learning.feedback.rows import Row
from tiebreak.errors import BadInput
from tiebreak.files.kinds import NEW, Importer, Retractor
from tiebreak.files.models import Import
from tiebreak.files.shapes import Fields, Hints, Sample, Shape, list_columns
from tiebreak.projects.models import Project
from tiebreak.text import shorten

# Parts of the names of columns that may hold the thumb.
LIKELY = ("rating", "signal", "feedback", "thumb", "like", "vote", "reaction", "helpful", "sentiment", "score")
WORDS_NAMED = 10


class EventShape(Shape):
    """Refuses a file whose thumbs would be lost or misread, since importing it again would add nothing."""

    def __init__(self, sample: Sample, hints: Hints) -> None:
        super().__init__(sample, hints, rows.FIELDS)
        self.first = sample.records[0] if sample.records else {}
        # The user may say that the file has no signal.
        self.has_signal = hints.mapping.get("signal") == ""
        self.has_ones = False
        self.unknown: dict[str, None] = {}

    def rows(self, record: Fields) -> Sequence[Fields]:
        [event] = super().rows(record)
        for name in rows.SIGNALS:
            if event.get(name) is None or not (word := rows.signal_word(event, name)):
                continue
            if name == "reward" or word in rows.MEANINGS:
                self.has_signal = True
                self.has_ones |= name != "reward" and word in ("1", "1.0")
            elif len(self.unknown) < WORDS_NAMED:
                self.unknown[word] = None
        return [event]

    def finish(self) -> list[str]:
        words = ", ".join(repr(shorten(word, 20)) for word in self.unknown)
        if self.has_ones and any(word.removesuffix(".0").isdecimal() and float(word) > 1 for word in self.unknown):
            raise BadInput(
                f"the signals look like a scale, since beside 1 they have {words}, and 1 would count as up. "
                "Turn them into up and down first."
            )
        if self.has_signal:
            return []
        if words:
            raise BadInput(f"no row says up or down. The signals are {words}; write up and down, or like and dislike.")
        likely = (path for path in _paths(self.first) if any(part in path.lower() for part in LIKELY))
        raise BadInput(
            f"no row says up or down. Name the column that does, as in --map signal={shorten(next(likely, 'COLUMN'))}, "
            f"or store the events without thumbs with --map signal=. {list_columns(self.names)}"
        )


def _paths(record: Fields, start: str = "") -> Iterator[str]:
    for name, value in record.items():
        yield from _paths(value, f"{start}{name}.") if isinstance(value, dict) else [f"{start}{name}"]


class FeedbackRetractor(Retractor):
    def retracted(self) -> None:
        request_rebuild(self.project)

    def restored(self) -> None:
        request_rebuild(self.project)


class FeedbackImporter(Importer[Row]):
    kind = "feedback"
    fields = rows.FIELDS
    essential = ("timestamp", "signal", "context", "category", "model")
    tables = (Event,)
    retractor = FeedbackRetractor
    open_to_services = True

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.digest = self.dates = ""
        self.occurrences: Counter[str] = Counter()

    def detect(self, sample: Sample, hints: Hints) -> Shape:
        self.dates, shape = hints.dates, EventShape(sample, hints)
        if shape.columns.keys().isdisjoint(rows.SIGNALS) and {"response_a", "model_a", "chosen"} & set(sample.names):
            raise BadInput("these rows are comparisons, not feedback. Import them without --kind feedback.")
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
        fresh = self.with_new_keys(EVENTS, [([row.key], row) for row in rows])
        if self.identical == NEW or self.project.pk is None:
            return fresh
        new = {row.key for row in fresh}
        # Known rows are asked about too, since each uses up its own row of the export.
        exported = {row.key for row in rows if self._is_exported(row)} & new
        if exported:
            self.notes["The project's own kto export has this row, so it adds nothing; see --identical"] += len(
                exported
            )
        return [row for row in fresh if row.key not in exported]

    def write(self, rows: Sequence[Row], batch: Import) -> None:
        recording.store(self.project, rows, batch, self.notes)

    def publish(self, batch: Import) -> None:
        request_update(self.project, delay=0)

    def _is_exported(self, row: Row) -> bool:
        """Tell whether a row only says again what the project's own `kto` export says."""
        told = row.external_id or row.time or row.model or row.decision_id or row.context or row.remarks
        if told or row.chat or row.response is None:
            return False
        said = content_key(row.prompt, row.response, str(row.signal))
        self.exported[said] -= 1
        return self.exported[said] >= 0

    @cached_property
    def exported(self) -> Counter[str]:
        texts, everything = Texts(self.project), Selection()
        items = (item.row for source in FORMATS["kto"].sources for item in source(texts, everything))
        return Counter(content_key(one["prompt"], one["completion"], "1" if one["label"] else "-1") for one in items)

    def _key(self, row: Row) -> str:
        """Equal rows of one file are numbered, so that they all count and a log that has grown adds only its end."""
        if row.external_id:
            return recording.key_of_id(row.external_id)
        content = row.content()
        self.occurrences[content] += 1
        # A bare "up" in another file is another thumb.
        scope = "" if row.time or row.prompt or row.decision_id else self.digest
        return content_key(content, str(self.occurrences[content]), scope)
