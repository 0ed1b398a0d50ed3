"""Parses a row of any shape into a transcript: a chat, held once, with its labelled decisions.

Each decision gives one sample. A label that the row lacks stays absent, and is never taken for a no.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from annotations.keys import content_key
from routing.controller.conversations.pictures import ReadPicture, attach_pictures, list_pictures
from routing.controller.conversations.shapes import FEATURE, PAIR, read_label, read_tools, reshape, with_called_tools
from routing.controller.engine.samples import BY_NAME, LARGEST_NUMBER, NO_TOOL, Labels, Mood, Sample, Tool, check_labels
from tiebreak import values
from tiebreak.chat import Message, bare, called, image_paths, pictures_in, read_log, to_json
from tiebreak.embedded_json import decode, structure
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields
from tiebreak.text import shorten

# The shape of a conversation that an agent saved itself, and the heads that its fields label.
SAVED = "saved-agent"
SAVED_LABELS = {"last_tier": "tier", "thinking_used": "think"}
SAVED_FIELDS = {"model_source", "reflection_scores", *SAVED_LABELS}
SOURCE_FIELDS = ("teacher_model", "model_source", "source_model", "model")
TARGET_PREFIX = "target_"
MAX_MESSAGES = 5000


@dataclass(frozen=True)
class Decision:
    at: int  # How many messages came before it.
    correct: frozenset[str] | None
    labels: Labels


@dataclass
class Transcript:
    shape: str
    messages: list[Message]
    tools: tuple[Tool, ...] = ()
    decisions: list[Decision] = field(default_factory=list)
    calls: int = 0  # Each of several parallel calls counts.
    group: str = ""
    source: str = ""
    mood: Mood | None = None
    # Pictures that were only listed. Those that were read are in their messages.
    image_paths: tuple[str, ...] = ()
    external_id: str = ""
    # Of the transcripts in one series, only that with the latest `time` counts.
    series: str = ""
    time: float = 0
    unlisted: int = 0  # How many tools were called but not listed.

    @property
    def opening(self) -> str:
        return next((one["content"] for one in self.messages if one["role"] == "user"), "")

    def samples(self, key: str = "") -> Iterator[Sample]:
        key = key or content_key(self.dumps())
        shared = {name: getattr(self, name) for name in ("group", "tools", "source", "mood", "image_paths")}
        for one in self.decisions:
            before = self.messages[: one.at]
            yield Sample(f"{key}:{one.at}", messages=before, correct=one.correct, labels=one.labels, **shared)

    def dumps(self) -> str:
        decisions = [(one.at, one.correct and sorted(one.correct), one.labels) for one in self.decisions]
        tools = [(tool.name, tool.description, tool.parameters) for tool in self.tools]
        return to_json(vars(self) | {"tools": tools, "decisions": decisions})

    @classmethod
    def loads(cls, text: str) -> Self:
        fields = json.loads(text)
        fields["tools"] = tuple(Tool(*tool) for tool in fields["tools"])
        decisions = fields["decisions"]
        fields["decisions"] = [Decision(at, names and frozenset(names), labels) for at, names, labels in decisions]
        fields["mood"], fields["image_paths"] = fields["mood"] and tuple(fields["mood"]), tuple(fields["image_paths"])
        return cls(**fields)


@dataclass
class LabelledChat:
    messages: list[Message]
    labels: dict[int, Labels]  # By the index of an assistant's message.
    tools: list[Any]
    dialect: str


@contextmanager
def _depth_limited() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise BadInput("the row holds JSON that is nested too deeply") from None


def samples_of(record: Fields, read_picture: ReadPicture | None = None) -> list[Sample]:
    """Return a sample for each labelled decision of a row. Only a preference pair that chose plain text has none."""
    return list(read_transcript(record, "", read_picture).samples())


@_depth_limited()
def query_of(record: Fields, read_picture: ReadPicture | None = None) -> Sample:
    """Return the turn after the row's last message. Its targets label it, and change nothing that the model sees."""
    transcript, row, _ = _read(record, "", read_picture, only_latest=True)
    transcript.decisions = [Decision(len(transcript.messages), _correct_tools(row), _row_labels(row))]
    return next(transcript.samples())


@_depth_limited()
def read_transcript(record: Fields, dates: str = "", read_picture: ReadPicture | None = None) -> Transcript:
    """Parse a row with all of its decisions. Without `read_picture`, its pictures are only listed."""
    transcript, row, chat = _read(record, dates, read_picture)
    messages = transcript.messages
    names = [name for message in messages for name in called(message)]
    if correct := _correct_tools(row):
        transcript.decisions = [_stated_decision(messages, correct, row, chat)]
    elif transcript.shape == PAIR:
        transcript.decisions = [one for one in _taken_decisions(row, chat)[-1:] if called(messages[-1])]
        names += called(_read_chat(row["rejected"], "rejected").messages[-1]) if row["rejected"] else []
    else:
        transcript.decisions = _taken_decisions(row, chat)
        if not transcript.decisions:
            raise BadInput("there is nothing to learn: no assistant's turn follows a message, and no target_tool")
    for one in transcript.decisions:
        made = called(messages[one.at]) if one.at < len(messages) else []
        transcript.calls += len(made) or bool((one.correct or set()) - {NO_TOOL})
    # One list for the whole chat. Otherwise a tool's joining the list would give away the turn that calls it.
    tools = with_called_tools(transcript.tools, [*names, *(correct or ())])
    transcript.tools, transcript.unlisted = tools, len(tools) - len(transcript.tools)
    return transcript


def _read(
    record: Fields, dates: str, read_picture: ReadPicture | None, *, only_latest: bool = False
) -> tuple[Transcript, Fields, LabelledChat]:
    """Return the transcript without its decisions, the row with its metadata lifted to the top, and its chat."""
    if not isinstance(record, dict):
        raise BadInput(f"a conversation must be an object with messages, not {shorten(record)!r}")
    shape, given = reshape(record)
    row = _object(given.get("meta")) | _object(given.get("metadata")) | given
    chat = _chat_with_system(row)
    # `meta.source` names a data set, not a model.
    sources = (*map(row.get, SOURCE_FIELDS), given.get("source"))
    transcript = Transcript(
        shape=shape or (SAVED if SAVED_FIELDS & row.keys() else chat.dialect or "openai"),
        messages=chat.messages,
        tools=read_tools(row.get("tools") or row.get("functions") or chat.tools),
        source=values.label({"source": next((one for one in sources if one and isinstance(one, str)), "")}, "source"),
        mood=_read_mood(row.get("mood")),
        external_id=values.label(row, "id"),
    )
    listed = image_paths(row.get("image_paths") or row.get("images"))
    if read_picture is None:
        transcript.image_paths = list_pictures(listed, chat.messages)
    else:
        attach_pictures(listed, chat.messages, read_picture, only_latest=only_latest)
    _set_group_and_series(transcript, row, dates)
    return transcript, row, chat


def _object(value: Any) -> Fields:
    found = decode(value) if isinstance(value, str) else value
    return {name: item for name, item in found.items() if item is not None} if isinstance(found, dict) else {}


def _chat_with_system(row: Fields) -> LabelledChat:
    messages = structure(row["messages"], "messages")
    if row.get("system") and messages and isinstance(messages, list):
        # Read apart, so that an error numbers the messages as the file does.
        system, chat = _read_chat([{"role": "system", "content": row["system"]}], "system"), _read_chat(messages)
        if chat.messages[0]["role"] != "system":
            chat.messages[:0], chat.tools[:0] = system.messages, system.tools
            chat.labels = {at + len(system.messages): found for at, found in chat.labels.items()}
        return chat
    return _read_chat(messages)


def _set_group_and_series(transcript: Transcript, row: Fields, dates: str) -> None:
    """Set the group that keeps samples on one side of a split, and the series in which only the latest counts."""
    group = values.text(row, "group") or values.label(row, "conversation_id")
    if transcript.shape == FEATURE:
        transcript.external_id = values.label(row, "feature_id")
        feature = transcript.external_id or transcript.messages[0]["content"]
        group = transcript.series = content_key(FEATURE, values.label(row, "project_id"), feature)
        transcript.time = moment.timestamp() if (moment := values.moment(row, "ts", dates)) else 0
    elif transcript.shape == SAVED and transcript.external_id and not _correct_tools(row):
        # An agent saves a conversation again as it grows.
        transcript.series = content_key(SAVED, transcript.external_id, transcript.opening)
        transcript.time = len(transcript.messages)
    transcript.group = group or transcript.series or default_group(transcript.messages, to_json(transcript.messages))


def default_group(messages: list[Message], text: str) -> str:
    """Return the group of a chat that names none: that of its pictures, or else that of its text."""
    return content_key(*sorted(set(pictures_in(messages))) or [text])


def _row_labels(row: Fields) -> Labels:
    return _labels_in(row, SAVED_LABELS) | _target_labels(row)


def _stated_decision(messages: list[Message], correct: frozenset[str], row: Fields, chat: LabelledChat) -> Decision:
    """Return the one decision of a row with `target_tool`. Its earlier turns are other rows' decisions."""
    last = messages[-1]
    # If the last turn already is the answer, the model must not see it.
    answered = len(messages) > 1 and last["role"] == "assistant" and (called(last) or NO_TOOL in correct)
    at = len(messages) - bool(answered)
    return Decision(at, correct, chat.labels.get(at, {}) | _row_labels(row))


def _taken_decisions(row: Fields, chat: LabelledChat) -> list[Decision]:
    """Return a decision for each assistant's turn. The row's own labels go to those since the user last spoke."""
    messages, targets = chat.messages, _target_labels(row)
    turns = [at for at in chat.labels if at > 0]
    open_ended = bool(targets) and messages[-1]["role"] != "assistant"
    end = len(messages) if open_ended else max(turns, default=0)
    asked = max((at for at in range(end) if messages[at]["role"] == "user"), default=0)
    saved, scores = _labels_in(row, SAVED_LABELS), _object(row.get("reflection_scores"))
    decisions = []
    for at in turns:
        found = (saved | ({} if open_ended else targets) if at > asked else {}) | chat.labels[at]
        correct = frozenset(called(messages[at]) or [NO_TOOL])
        decisions.append(Decision(at, correct, _value_label(messages[at], scores) | found))
    return [*decisions, Decision(end, None, saved | targets)] if open_ended else decisions


def _value_label(message: Message, scores: Fields) -> Labels:
    """Return the label for the head `value`: the mean reflection score of the turn's calls."""
    found = []
    for name in (call.get("id", "") for call in message.get("tool_calls", [])):
        place = f"reflection_scores[{shorten(name)!r}]"
        score = scores.get(name)
        score = score.get("score") if isinstance(score, dict) else score
        found.append(values.number({place: score}, place, -LARGEST_NUMBER, LARGEST_NUMBER))
    known = [score for score in found if score is not None]
    return {"value": sum(known) / len(known)} if known else {}


def _read_chat(value: Any, place: str = "messages") -> LabelledChat:
    """Read a chat for the controller. Reasoning becomes a label, and is left out of the messages."""
    listed = structure(value, place)
    if isinstance(listed, list) and len(listed) > MAX_MESSAGES:
        raise BadInput(f"{place} has {len(listed):,} entries; the limit is {MAX_MESSAGES:,}")
    log = read_log(listed, place)
    thinks: Labels = {"think": 1}
    labels = {at: (thinks if at in log.reasoned else {}) | _target_labels(item) for at, item in log.originals.items()}
    messages = [*map(bare, log.messages)]
    for at, reference in zip(log.images_at, log.images, strict=True):
        messages[at].setdefault("images", []).append(reference)
    return LabelledChat(messages, labels, log.tools, log.dialect)


def _target_labels(fields: dict[str, Any]) -> Labels:
    names = [name for name in fields if name.startswith(TARGET_PREFIX) and name != "target_tool"]
    return _labels_in(fields, {name: name.removeprefix(TARGET_PREFIX) for name in names})


def _labels_in(fields: dict[str, Any], heads: dict[str, str]) -> Labels:
    """Read and check labels. `heads` says which head each field labels."""
    found = {head: read_label(fields.get(name), name) for name, head in heads.items()}
    labels = {head: label for head, label in found.items() if label is not None}
    # A column that names no head, such as target_language, is not an error.
    check_labels({head: label for head, label in labels.items() if head in BY_NAME})
    return labels


def _correct_tools(fields: dict[str, Any]) -> frozenset[str] | None:
    """Return the names in `target_tool` and `acceptable_tools`, each of which may be a name or a list."""
    names = set()
    for place in ("target_tool", "acceptable_tools"):
        if isinstance(value := fields.get(place), str) and value.lstrip().startswith("["):
            value = structure(value, place)
        names |= {values.label({place: name}, place) for name in (value if isinstance(value, list) else [value])}
    return frozenset(NO_TOOL if name == NO_TOOL.strip("<>") else name for name in names if name) or None


def _read_mood(value: Any) -> Mood | None:
    if (given := structure(value, "mood")) is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        a, b, c, d = numbers = [float(item) for item in (given.values() if isinstance(given, dict) else given)]
        if all(math.isfinite(number) and abs(number) <= LARGEST_NUMBER for number in numbers):
            return a, b, c, d
    raise BadInput(f"mood must be a list of 4 numbers, not {shorten(value)!r}")
