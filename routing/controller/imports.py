"""Imports conversations, as the kind of import `conversations`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from annotations.keys import content_key
from routing.controller.conversations.shapes import FEATURE
from routing.controller.conversations.transcripts import Transcript, read_transcript
from routing.controller.engine.samples import BY_NAME
from routing.controller.models import KIND, Conversation
from tiebreak.chat import pictures_in
from tiebreak.db import bulk
from tiebreak.errors import BadInput
from tiebreak.files import kinds
from tiebreak.files.models import Import
from tiebreak.files.shapes import Hints, Sample, Shape
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import Place, register
from tiebreak.text import shorten

CONVERSATIONS = Place(
    Conversation,
    "conversations",
    content=["body"],
    remarks=["opening", "external_id", "source"],
    as_json=["body"],
    pictures=["body"],
    teaches=[KIND],
)
LEAVE_OUT = "--map image_paths="


@dataclass(frozen=True)
class Row:
    """The fields of a `Conversation`, while it waits to be written."""

    key: str
    shape: str
    source: str
    external_id: str
    opening: str
    samples: int
    calls: int
    tools: int
    series: str
    time: float
    replaces: str
    body: str


class ConversationImporter(kinds.Importer[Row]):
    kind = "conversations"
    fields = (
        *("messages", "tools", "target_tool", "acceptable_tools", "system", "id", "group", "source_model", "mood"),
        *("conversations", "chat", "query", "answers", "prompt", "chosen", "rejected", "image_paths"),
        *("feature_text", "model_used", "success", "project_id", "feature_id", "ts"),
    )
    essential = ("messages", "tools", "target_tool")
    tables = (Conversation,)
    open_to_services = True

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.hints = Hints()
        self.occurrences: Counter[str] = Counter()
        self.shapes: Counter[str] = Counter()
        self.samples = self.calls = self.images = self.unused_images = 0
        self.reads_pictures = True
        # The time, samples and calls of the latest row in each series.
        self.latest: dict[str, tuple[float, int, int]] = {}

    def detect(self, sample: Sample, hints: Hints) -> Shape:
        self.reads_pictures = hints.mapping.get("image_paths") != ""
        # Pictures that are left out are still listed, as in rows that were stored before any could be read.
        mapping = {name: column for name, column in hints.mapping.items() if column or name != "image_paths"}
        self.hints, shape = hints, super().detect(sample, replace(hints, mapping=mapping))
        names = set()
        for record in sample.records:
            with suppress(BadInput):
                names.add(read_transcript(shape.rows(record)[0], hints.dates).shape)
        shape.name = "+".join(sorted(names)) or shape.name
        return shape

    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        transcript = read_transcript(record, self.hints.dates)
        if not transcript.decisions:
            self.notes["Left out preference pairs whose chosen response calls no tool"] += 1
            return []
        if transcript.unlisted:
            self.notes["Tools that were called but not listed are offered by name alone"] += 1
        if unknown := {head for one in transcript.decisions for head in one.labels} - BY_NAME.keys():
            self.notes[f"No head has the name of target_{shorten(min(unknown))}, so it is unused"] += 1
        row = _row(transcript)
        if transcript.image_paths and self.reads_pictures:
            row = self._with_pictures(record, row)
        else:
            self.unused_images += len(transcript.image_paths)
        if self.hints.keep_retries and row.shape == FEATURE:
            row = replace(row, series="")
        self.shapes[row.shape] += 1
        self._count(row)
        return [row]

    def _with_pictures(self, record: dict[str, Any], listed: Row) -> Row:
        try:
            transcript = read_transcript(record, self.hints.dates, self.pictures.add)
        except BadInput as error:
            raise BadInput(f"{error}. To import the texts alone, use {LEAVE_OUT}") from None
        self.images += len(pictures_in(transcript.messages))
        return replace(_row(transcript), replaces=listed.key)

    def _count(self, row: Row) -> None:
        samples, calls = 0, 0
        if row.series in self.latest:
            self.notes["Earlier attempts are stored, but only the latest of each is a sample"] += 1
            time, samples, calls = self.latest[row.series]
            if row.time < time:
                return
        if row.series:
            self.latest[row.series] = row.time, row.samples, row.calls
        self.samples += row.samples - samples
        self.calls += row.calls - calls

    def totals(self) -> tuple[dict[str, int], list[str]]:
        remarks = [f"Samples: {self.samples:,}. Tool calls: {self.calls:,}."]
        if len(self.shapes) > 1:
            remarks.append(f"Shapes: {', '.join(f'{name} {rows:,}' for name, rows in self.shapes.most_common())}.")
        if self.images:
            remarks.append(f"Pictures: {self.images:,}.")
        if self.unused_images:
            remarks.append(f"Pictures that were left out, and stay unused: {self.unused_images:,}.")
        counts = {"samples": self.samples, "calls": self.calls, "images": self.images}
        return counts | {"unused_images": self.unused_images}, remarks

    def fingerprint(self, row: Row) -> bytes:
        return row.key.encode()

    def start_file(self, digest: str) -> None:
        self.occurrences.clear()

    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        return self.with_new_keys(CONVERSATIONS, [([row.key], row) for row in map(self._numbered, rows)])

    def _numbered(self, row: Row) -> Row:
        """Give each repeat of a row its own key, so that equal rows in a file all count, but only once."""
        return replace(row, key=self._next_key(row.key), replaces=row.replaces and self._next_key(row.replaces))

    def _next_key(self, key: str) -> str:
        self.occurrences[key] += 1
        return key if (count := self.occurrences[key]) == 1 else content_key(key, str(count))

    def write(self, rows: Sequence[Row], batch: Import) -> None:
        columns = [tuple(vars(row).values()) for row in rows]
        bulk.insert(Conversation, list(vars(rows[0])), columns, project=self.project, batch=batch)

    def publish(self, batch: Import) -> None:
        """Do nothing, since training starts only when it is asked for."""


def _row(transcript: Transcript) -> Row:
    body = transcript.dumps()
    return Row(
        key=content_key(body),
        shape=transcript.shape,
        source=transcript.source,
        external_id=transcript.external_id,
        opening=shorten(transcript.opening, 120),
        samples=len(transcript.decisions),
        calls=transcript.calls,
        tools=len(transcript.tools),
        series=transcript.series,
        time=transcript.time,
        replaces="",
        body=body,
    )


register(CONVERSATIONS)
kinds.register(ConversationImporter)
