"""Score rows and ruflo's trajectory lines, as they are read. It imports no Django."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from routing.router.score_tables import ScoreTable
from tiebreak import chat
from tiebreak.errors import BadInput, BadRow
from tiebreak.files import values
from tiebreak.files.reading import Reader, Source
from tiebreak.files.rows import faults_at
from tiebreak.files.shapes import SAMPLE_ROWS, Hints, Sample, Shape
from tiebreak.text import shorten, storable

T = TypeVar("T")
SCORES, DECISION, OUTCOME = "scores", "decision", "outcome"
POLICIES = ("keep_quality", "quality_bar", "cost_weight")
# The fields that may hold a task. The first that a row has is read, or else its `messages`.
TASK_NAMES = ("task", "prompt", "text")
MAX_MODELS = 200
MAX_EMBEDDING = 8192
MAX_TASK_CHARACTERS = 1_000_000
MAX_COST = 10**9
TIERS = ((0.34, "cheap"), (0.67, "mid"), (float("inf"), "strong"))


@dataclass(frozen=True, slots=True)
class Line:
    """A whole score row, or one half of a trajectory."""

    type: str = SCORES
    task_hash: str = ""
    time: float | None = None
    model: str = ""
    quality: float | None = None
    tier: str = ""
    category: str = ""
    source: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)
    task: str = ""
    # Little-endian float32.
    embedding: bytes | None = None
    # Set by an import, before an erased text is taken out.
    stored_key: str = field(default="", compare=False)

    def key(self, reference: bool = False) -> str:
        """The same for the same content, however the file was saved."""
        labels = (self.type, self.task_hash, self.time, self.model, self.quality, self.tier, self.category, self.source)
        content = json.dumps([reference, labels, self.scores, self.costs, self.task], sort_keys=True)
        return hashlib.blake2b(content.encode() + (self.embedding or b""), digest_size=16).hexdigest()

    @property
    def size(self) -> int:
        """Of its own embedding, or 0."""
        return len(self.embedding or b"") // 4


def parse_line(record: dict[str, Any]) -> Line:
    """Its content tells which kind it is."""
    kind = values.label(record, "type").lower()
    if kind == DECISION:
        return _decision(record)
    if kind == OUTCOME:
        return _outcome(record)
    if kind and record.get("scores") is None:
        raise BadInput(f"type must be decision or outcome, not {shorten(kind)!r}")
    if not (scores := by_model(record, "scores", 1)):
        raise BadInput('scores is missing; give a score from 0 to 1 for one model or more, as in {"MODEL": 0.8}')
    labels = {name: values.label(record, name) for name in ("category", "source")}
    return Line(scores=scores, **{**task_fields(record), **labels})


def parse_task(record: dict[str, Any]) -> Line:
    """A task to route."""
    return Line(**task_fields(record))


def task_fields(record: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Line` that are known before any model has answered."""
    task, embedding = _task(record), _embedding(record)
    if not task.strip() and embedding is None:
        raise BadInput("task is missing; give its text, messages whose last user turn has text, or an embedding")
    if len(task) > MAX_TASK_CHARACTERS:
        raise BadInput(f"task, or a chat's last user turn, is longer than {MAX_TASK_CHARACTERS:,} characters")
    tier, complexity = values.label(record, "tier"), values.number(record, "complexity", 0, MAX_COST)
    if not tier and complexity is not None:
        tier = next(name for limit, name in TIERS if complexity < limit)
    return {"task": task, "embedding": embedding, "tier": tier, "costs": by_model(record, "costs", MAX_COST)}


def by_model(record: dict[str, Any], name: str, high: float) -> dict[str, float]:
    """A null is a missing number, not a zero."""
    given = _decoded(record, name)
    if given is None:
        return {}
    if not isinstance(given, dict) or len(given) > MAX_MODELS:
        raise BadInput(f"{name} must be an object with a number for each of up to {MAX_MODELS} models")
    found = {}
    for model, value in given.items():
        place = f"{name}.{shorten(model)}"
        if (number := values.number({place: value}, place, 0, high)) is not None:
            found[model_name(model)] = number
    return found


def model_name(given: object) -> str:
    if not (name := values.label({"a model's name": given}, "a model's name")):
        raise BadInput("a model's name is empty")
    return name


def read_file(source: Source) -> Iterator[tuple[str, Line | BadInput]]:
    """Each record's place, with its line or with why it has none."""
    records = iter(Reader(source))
    first = list(islice(records, SAMPLE_ROWS))
    with faults_at(source.name):
        table = ScoreTable(Sample([record.fields for record in first if not record.problem]), Hints())
    for record in chain(first, records):
        place = f"{record.file or source.name}, line {record.line}"
        try:
            if record.problem:
                raise BadInput(record.problem)
            yield place, parse_line(table.rows(record.fields)[0] if table.name != Shape.name else record.fields)
        except BadInput as error:
            yield place, BadInput(f"{place}: {error}")


def parse_rows(rows: Sequence[dict[str, Any]], parse: Callable[[dict[str, Any]], T]) -> list[T]:
    """The rows of a request. Where there are several, an error names its row."""
    parsed = []
    for number, row in enumerate(rows, 1):
        try:
            parsed.append(parse(row))
        except BadInput as error:
            raise BadRow(f"row {number}: {error}" if len(rows) > 1 else str(error)) from None
    return parsed


def _task(record: dict[str, Any]) -> str:
    """Return the whole text, or a chat's last user turn, which is what a comparison or a thumb has as its prompt."""
    name = next((name for name in TASK_NAMES if record.get(name) is not None), "task")
    if values.is_blank(given := record.get(name)) and not values.is_blank(record.get("messages")):
        name, given = "messages", _decoded(record, "messages")
    elif not isinstance(given, list):
        return values.text(record, name) or ""
    messages = chat.read_messages(given, name)
    asked = chat.last_user_turn(messages)
    return storable(messages[-1]["content"] if asked is None else asked)


def _decision(record: dict[str, Any]) -> Line:
    model = values.label(record, "openrouter_model") or values.label(record, "model")
    return Line(DECISION, *_joint(record), model, **task_fields(record))


def _outcome(record: dict[str, Any]) -> Line:
    quality, scores = values.number(record, "quality", 0, 1), by_model(record, "scores", 1)
    if quality is None and not scores:
        raise BadInput("an outcome needs a quality or scores")
    return Line(OUTCOME, *_joint(record), quality=quality, scores=scores, source=values.label(record, "source"))


def _joint(record: dict[str, Any]) -> tuple[str, float | None]:
    if not (task_hash := values.label(record, "task_hash")):
        raise BadInput("task_hash is missing")
    moment = values.moment(record, "ts")
    return task_hash, moment.timestamp() if moment else None


def _embedding(record: dict[str, Any]) -> bytes | None:
    given = _decoded(record, "embedding")
    if given is None or given == []:
        return None
    numbers = isinstance(given, list) and len(given) <= MAX_EMBEDDING and set(map(type, given)) <= {int, float}
    # Far inside float32, so that sums of squares stay finite. A NaN can slip past `max`.
    if numbers and max(map(abs, given)) <= MAX_COST and np.isfinite(vector := np.array(given, "<f4")).all():
        return vector.tobytes()
    raise BadInput(f"embedding must be a list of up to {MAX_EMBEDDING:,} finite numbers")


def _decoded(record: dict[str, Any], name: str) -> Any:
    """A spreadsheet's cell holds JSON as text."""
    value = record.get(name)
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else None
    except (ValueError, RecursionError):
        raise BadInput(f"{name} is not JSON: {shorten(value)!r}") from None
