"""Feedback events in files: the `feedback` kind of import, and their rows in the KTO export."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from django.db.models import QuerySet

from annotations.exports.formats import FORMATS
from annotations.exports.messages import TextSchema, as_text
from annotations.exports.selection import Item, Selection, length
from annotations.formats.columns import IMAGES
from annotations.formats.pictures import has_media
from annotations.keys import content_key
from learning.feedback.categories import CATEGORIES
from learning.feedback.events import (
    EVENTS,
    FIELDS,
    MEANINGS,
    SIGNALS,
    EventRow,
    key_of_id,
    parse_event,
    signal_word,
    store_events,
)
from learning.feedback.jobs import request_rebuild, request_update
from learning.feedback.models import Event, Signal
from tiebreak.db import bulk
from tiebreak.errors import BadInput
from tiebreak.files.kinds import Importer, Retractor, register
from tiebreak.files.models import Import
from tiebreak.files.options import NEW
from tiebreak.files.shapes import Fields, Hints, Sample, Shape, list_columns
from tiebreak.projects.models import Project
from tiebreak.text import shorten
from tiebreak.values import bare

# Parts of the names of columns that may hold the thumb.
SIGNAL_HINTS = ("rating", "signal", "feedback", "thumb", "like", "vote", "reaction", "helpful", "sentiment", "score")
MAX_WORDS_NAMED = 10
# Only votes have these, so an export that filters on any of them has no events.
VOTE_ONLY = dict.fromkeys(("quality", "confidence", "weight"))
EXPORTED_COLUMNS = ("prompt", "chat", "response", "signal", "intensity", "categories", "time", "model")


class EventShape(Shape):
    """Refuses a file whose thumbs would be lost or misread, since importing it again would add nothing."""

    def __init__(self, sample: Sample, hints: Hints) -> None:
        super().__init__(sample, hints, FIELDS)
        self.first = sample.records[0] if sample.records else {}
        # The user may say that the file has no signal.
        self.has_signal = hints.mapping.get("signal") == ""
        self.has_ones = False
        pictured = (name for name in self.names if bare(name).removeprefix("completion") in IMAGES)
        self.pictured = [] if hints.mapping.get("images") == "" else list(pictured)
        self.unknown: dict[str, None] = {}

    def rows(self, record: Fields) -> Sequence[Fields]:
        [event] = super().rows(record)
        for name in SIGNALS:
            if event.get(name) is None or not (word := signal_word(event, name)):
                continue
            if name == "reward" or word in MEANINGS:
                self.has_signal = True
                self.has_ones |= name != "reward" and word in ("1", "1.0")
            elif len(self.unknown) < MAX_WORDS_NAMED:
                self.unknown[word] = None
        if any(has_media(record.get(name)) for name in self.pictured):
            raise BadInput(
                "feedback cannot hold pictures, and without them different prompts would be taken for one. If the "
                "texts stand alone, leave them out with --map images="
            )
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
        likely = (path for path in _paths(self.first) if any(part in path.lower() for part in SIGNAL_HINTS))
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


class FeedbackImporter(Importer[EventRow]):
    kind = "feedback"
    fields = (*FIELDS, "images")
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
        if shape.columns.keys().isdisjoint(SIGNALS) and {"response_a", "model_a", "chosen"} & set(sample.names):
            raise BadInput("these rows are comparisons, not feedback. Import them without --kind feedback.")
        return shape

    def parse(self, record: dict[str, Any]) -> Sequence[EventRow]:
        return [parse_event(record, self.notes, self.dates)]

    def fingerprint(self, row: EventRow) -> bytes:
        return row.content_hash().encode()

    def start_file(self, digest: str) -> None:
        self.digest = digest
        self.occurrences.clear()

    def unseen(self, rows: Sequence[EventRow]) -> Sequence[EventRow]:
        for row in rows:
            row.key = self._key(row)
        fresh = self.with_new_keys(EVENTS, [([row.key], row) for row in rows])
        if self.identical == NEW or self.project.pk is None:
            return fresh
        new = {row.key for row in fresh}
        # Known rows are checked too, since each uses up one row of the export.
        exported = {row.key for row in rows if self._is_exported(row)} & new
        if exported:
            note = "The project's own kto export has this row, so it adds nothing; see --identical"
            self.notes[note] += len(exported)
        return [row for row in fresh if row.key not in exported]

    def write(self, rows: Sequence[EventRow], batch: Import) -> None:
        store_events(self.project, rows, batch, self.notes)

    def publish(self, batch: Import) -> None:
        request_update(self.project, delay=0)

    def _is_exported(self, row: EventRow) -> bool:
        """Tell whether a row only repeats one of the project's own `kto` export."""
        has_details = row.external_id or row.time or row.model or row.decision_id or row.context or row.remarks
        if has_details or row.chat or row.response is None:
            return False
        key = content_key(row.prompt, row.response, str(row.signal))
        self.exported[key] -= 1
        return self.exported[key] >= 0

    @cached_property
    def exported(self) -> Counter[str]:
        texts, everything = TextSchema(self.project), Selection()
        items = (item.row for item in FORMATS["kto"].items(texts, everything) if not item.dropped)
        return Counter(content_key(one["prompt"], one["completion"], "1" if one["label"] else "-1") for one in items)

    def _key(self, row: EventRow) -> str:
        """Return a row's key. Equal rows of a file are numbered, so all count and a log that grew adds only its end."""
        if row.external_id:
            return key_of_id(row.external_id)
        content = row.content_hash()
        self.occurrences[content] += 1
        # A bare "up" in another file is another thumb.
        scope = "" if row.time or row.prompt or row.decision_id else self.digest
        return content_key(content, str(self.occurrences[content]), scope)


def kto_rows(texts: TextSchema, selection: Selection) -> Iterator[Item]:
    """Yield the ups and downs that have a prompt and a response, as rows of the KTO export."""
    if selection.min_margin or selection.min_probability:
        return
    for page in bulk.pages(_exported(texts.project), *EXPORTED_COLUMNS):
        for pk, text, chat, response, signal, intensity, categories, time, model in page:
            category = selection.category if selection.category in json.loads(categories) else ""
            if selection.admits({**VOTE_ONLY, "pk": -pk, "category": category, "time": time}):
                prompt = json.loads(chat) if chat else text
                row = {"prompt": as_text(prompt), "completion": response, "label": signal == Signal.UP}
                strength = 2 if intensity is None else max(1, round(intensity * 3 / 5))
                sides = (length(response), None) if signal == Signal.UP else (None, length(response))
                yield Item(row, prompt, strength, None, (model,), *sides)


def kto_facts(project: Project, field: str) -> Iterator[tuple[Any, ...]]:
    """Yield what slices those rows. They have categories and a prompt, and no value for any other field."""
    for page in bulk.pages(_exported(project), "prompt", "chat", "categories"):
        for pk, text, chat, categories in page:
            if field == "category":
                yield from ((-pk, name) for name in json.loads(categories) or [""])
            else:
                prompt, metadata = (len(text), chat), ("", "", "")
                facts = {"length": prompt, "turns": (*prompt, *metadata), "metadata": metadata}
                yield -pk, *facts.get(field, ("",))


def _exported(project: Project) -> QuerySet[Event]:
    return Event.objects.filter(project=project).exclude(prompt_key="").exclude(signal=Signal.NEUTRAL)


register(FeedbackImporter)
FORMATS["kto"].sources.append(kto_rows)
FORMATS["kto"].categories.extend(CATEGORIES.sources)
FORMATS["kto"].facts.append(kto_facts)
