"""Parses the router's inputs: tasks, score rows, tables of scores, and ruflo's trajectory lines."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from tiebreak import chat, values
from tiebreak.errors import BadInput, BadRow
from tiebreak.files.readers import Reader, Source, errors_at
from tiebreak.files.shapes import (
    CAUSE_COLUMN,
    SAMPLE_ROWS,
    Fields,
    Hints,
    Sample,
    Shape,
    find_column,
    follow_path,
    join_names,
)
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
# A row's `complexity` gives it the first tier whose limit is above it.
TIERS = ((0.34, "cheap"), (0.67, "mid"), (float("inf"), "strong"))

SCORE_FIELDS = ("task", "messages", "scores", "costs", "embedding", "tier", "category", "source")
TASK_COLUMNS = ("task", "prompt", "text", "question", "instruction", "query")
# Columns of numbers that describe the task, and so hold no model's score.
NOT_A_MODEL = re.compile(
    r"|unnamed\d*|id|idx|index|row|n|no|number|(task|prompt|question|sample|row)(id|idx|index)|complexity|difficulty|"
    r"weight|split|fold|turn|label|answer|temperature|score|quality|cost|is(test|train|valid).*"
)
SUFFIX = re.compile(r"(.+?)[_ .:|-]+(?:total_)?(score|correct|cost|price|latency|tokens|response)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Line:
    """A whole score row, or one half of a trajectory: its decision or its outcome."""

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
        """Return a hash of the content, which does not depend on how the file was saved."""
        labels = (self.type, self.task_hash, self.time, self.model, self.quality, self.tier, self.category, self.source)
        content = json.dumps([reference, labels, self.scores, self.costs, self.task], sort_keys=True)
        return hashlib.blake2b(content.encode() + (self.embedding or b""), digest_size=16).hexdigest()

    @property
    def size(self) -> int:
        """Return the length of the line's own embedding, or 0 if it has none."""
        return len(self.embedding or b"") // 4


def parse_line(record: dict[str, Any]) -> Line:
    """Parse a score row, a decision or an outcome, as the record's `type` says."""
    kind = values.label(record, "type").lower()
    if kind == DECISION:
        model = values.label(record, "openrouter_model") or values.label(record, "model")
        return Line(DECISION, *_hash_and_time(record), model, **task_fields(record))
    if kind == OUTCOME:
        quality, scores = values.number(record, "quality", 0, 1), numbers_by_model(record, "scores", 1)
        if quality is None and not scores:
            raise BadInput("an outcome needs a quality or scores")
        task_hash, time = _hash_and_time(record)
        return Line(OUTCOME, task_hash, time, quality=quality, scores=scores, source=values.label(record, "source"))
    if kind and record.get("scores") is None:
        raise BadInput(f"type must be decision or outcome, not {shorten(kind)!r}")
    if not (scores := numbers_by_model(record, "scores", 1)):
        raise BadInput('scores is missing; give a score from 0 to 1 for one model or more, as in {"MODEL": 0.8}')
    labels = {name: values.label(record, name) for name in ("category", "source")}
    return Line(scores=scores, **{**task_fields(record), **labels})


def parse_task(record: dict[str, Any]) -> Line:
    """Parse a task that is to be routed."""
    return Line(**task_fields(record))


def task_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Parse the fields of a `Line` that are known before any model has answered."""
    task, embedding = _task(record), _embedding(record)
    if not task.strip() and embedding is None:
        raise BadInput("task is missing; give its text, messages whose last user turn has text, or an embedding")
    if len(task) > MAX_TASK_CHARACTERS:
        raise BadInput(f"task, or a chat's last user turn, is longer than {MAX_TASK_CHARACTERS:,} characters")
    tier, complexity = values.label(record, "tier"), values.number(record, "complexity", 0, MAX_COST)
    if not tier and complexity is not None:
        tier = next(name for limit, name in TIERS if complexity < limit)
    return {"task": task, "embedding": embedding, "tier": tier, "costs": numbers_by_model(record, "costs", MAX_COST)}


def numbers_by_model(record: dict[str, Any], name: str, high: float) -> dict[str, float]:
    """Parse the field `name` as {model: number from 0 to `high`}. A null is a missing number, not a zero."""
    given = _json_cell(record, name)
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
    """Yield where each record is in the file, with its line or with the error that it gave."""
    records = iter(Reader(source))
    first = list(islice(records, SAMPLE_ROWS))
    with errors_at(source.name):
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
    """Parse the rows of a request. Where there are several, an error names its row."""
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
        name, given = "messages", _json_cell(record, "messages")
    elif not isinstance(given, list):
        return values.text(record, name) or ""
    messages = chat.read_messages(given, name)
    asked = chat.last_user_turn(messages)
    return storable(messages[-1]["content"] if asked is None else asked)


def _hash_and_time(record: dict[str, Any]) -> tuple[str, float | None]:
    if not (task_hash := values.label(record, "task_hash")):
        raise BadInput("task_hash is missing")
    moment = values.moment(record, "ts")
    return task_hash, moment.timestamp() if moment else None


def _embedding(record: dict[str, Any]) -> bytes | None:
    given = _json_cell(record, "embedding")
    if given is None or given == []:
        return None
    numbers = isinstance(given, list) and len(given) <= MAX_EMBEDDING and set(map(type, given)) <= {int, float}
    # Far inside float32, so that sums of squares stay finite. A NaN can slip past `max`.
    if numbers and max(map(abs, given)) <= MAX_COST and np.isfinite(vector := np.array(given, "<f4")).all():
        return vector.tobytes()
    raise BadInput(f"embedding must be a list of up to {MAX_EMBEDDING:,} finite numbers")


def _json_cell(record: dict[str, Any], name: str) -> Any:
    """Return a field's value, decoding it if it is JSON as text, as in a spreadsheet's cell."""
    value = record.get(name)
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else None
    except (ValueError, RecursionError):
        raise BadInput(f"{name} is not JSON: {shorten(value)!r}") from None


class ScoreTable(Shape):
    """A table with a column or a row for each model. A file that has a `scores` column is read as it stands."""

    def __init__(self, sample: Sample, hints: Hints) -> None:
        listed = hints.mapping.get("scores", "")
        is_list = "," in listed and listed not in sample.names
        mapping = {name: column for name, column in hints.mapping.items() if name != "scores" or not is_list}
        super().__init__(sample, replace(hints, mapping=mapping), SCORE_FIELDS)
        # Each model's score and cost columns; or, with one model per row, the model, score and cost columns.
        self.scores: dict[str, str] = {}
        self.costs: dict[str, str] = {}
        self.single: dict[str, str] = {}
        by_bare_name = {values.bare(name): name for name in self.names}
        if not is_list and ("scores" in self.columns or ("type" in by_bare_name and "taskhash" in by_bare_name)):
            return
        if "task" not in self.columns and (
            task := next((by_bare_name[one] for one in TASK_COLUMNS if one in by_bare_name), None)
        ):
            self.columns["task"] = task
        if is_list:
            columns = [find_column(one.strip(), "scores", self.names, sample.records) for one in listed.split(",")]
            self.scores = {_split_header(column)[0]: column for column in columns}
        elif by_bare_name.keys() >= {"model", "score"}:
            self.single = {name: by_bare_name[name] for name in ("model", "score", "cost") if name in by_bare_name}
        else:
            self._find_scores(sample)
        parts = {name: _split_header(name) for name in self.names}
        self.costs = {model: name for name, (model, kind) in parts.items() if kind == "cost" and model in self.scores}
        if self.scores or self.single:
            self.name = "model-columns" if self.scores else "one-score"

    def _find_scores(self, sample: Sample) -> None:
        in_range, out_of_range = {}, []
        for name in self.names:
            model, kind = _split_header(name)
            cells = [one[name] for one in sample.records if not values.is_blank(one.get(name))]
            if name in self.columns.values() or NOT_A_MODEL.fullmatch(values.bare(name)) or kind not in ("", "score"):
                continue
            # Most of the cells decide, so that a stray one makes a bad row and does not hide the model's column.
            if 2 * sum(_is_number(cell, 1) for cell in cells) > len(cells):
                in_range[model] = name
            elif 2 * sum(_is_number(cell, 10**9) for cell in cells) > len(cells):
                out_of_range.append(name)
        if out_of_range and len(in_range) < 2:
            raise BadInput(
                f"scores must run from 0 to 1, or be true or false, and those in {join_names(out_of_range)} do not"
            )
        self.scores = in_range if len(in_range) > 1 else {}

    def rows(self, record: Fields) -> Sequence[Fields]:
        [row] = super().rows(record)
        if self.single:
            model = values.label(record, self.single["model"])
            scores, costs = {model: self.single["score"]}, {model: self.single.get("cost", "")}
        elif self.scores:
            scores, costs = self.scores, self.costs
        else:
            return [row]
        row["scores"] = {model: _score(follow_path(record, column)) for model, column in scores.items()}
        if row.get("costs") is None:
            row["costs"] = {model: record.get(column) for model, column in costs.items() if column}
        return [row]

    def finish(self) -> list[str]:
        if not self.scores:
            return []
        note = f"These columns were read as models: {join_names(list(self.scores))}. To choose, use --map scores=A,B."
        read = {*self.columns.values(), *self.scores.values(), *self.costs.values(), "complexity", CAUSE_COLUMN}
        unread = [name for name in self.names if name not in read]
        return [note, f"Ignored columns: {join_names(unread)}."] if unread else [note]


def _split_header(header: str) -> tuple[str, str]:
    """Split a header into a model's name and what the column holds of that model, if it says."""
    if not (found := SUFFIX.fullmatch(header)):
        return header, ""
    return found[1], found[2].lower().replace("correct", "score")


def _score(cell: Any) -> Any:
    return cell if (truth := values.truth(cell)) is None else int(truth)


def _is_number(cell: Any, high: float) -> bool:
    try:
        values.number({"score": _score(cell)}, "score", 0, high)
    except BadInput:
        return False
    return True
