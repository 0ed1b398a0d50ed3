"""From a row of any shape to its samples. It imports no Django."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from annotations.formats.rows import content_key
from routing.controller.conversations import labels
from routing.controller.conversations.labels import LabelledChat, read_chat
from routing.controller.conversations.samples import NO_TOOL, Labels, Sample
from routing.controller.conversations.shapes import FEATURE, PAIR, reshape
from routing.controller.conversations.tools import including, read_tools
from routing.controller.conversations.transcripts import Decision, Transcript
from tiebreak.chat import Message, called, image_paths, to_json
from tiebreak.embedded_json import decode, structure
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.shapes import Fields
from tiebreak.text import shorten

SAVED = "saved-agent"
SAVED_LABELS = {"last_tier": "tier", "thinking_used": "think"}
SAVED_FIELDS = {"model_source", "reflection_scores", *SAVED_LABELS}
SOURCE_FIELDS = ("teacher_model", "model_source", "source_model", "model")


def samples_of(record: Fields) -> list[Sample]:
    """Every labelled decision of a row. Only a preference pair whose chosen response is plain text has none."""
    return list(read_transcript(record).samples())


def query_of(record: Fields) -> Sample:
    """The turn after the row's last message. Its targets label it, and change nothing that the model sees."""
    with _depth_limited():
        transcript, row, _ = _read(record, "")
        transcript.decisions = [Decision(len(transcript.messages), labels.correct_in(row), _targets(row))]
        return next(transcript.samples())


def read_transcript(record: Fields, dates: str = "") -> Transcript:
    with _depth_limited():
        transcript, row, chat = _read(record, dates)
        messages = transcript.messages
        names = [name for message in messages for name in called(message)]
        if correct := labels.correct_in(row):
            transcript.decisions = [_stated(messages, correct, row, chat)]
        elif transcript.shape == PAIR:
            transcript.decisions = [one for one in _taken(row, chat)[-1:] if called(messages[-1])]
            names += called(read_chat(row["rejected"], "rejected").messages[-1]) if row["rejected"] else []
        else:
            transcript.decisions = _taken(row, chat)
            if not transcript.decisions:
                raise BadInput("there is nothing to learn: no assistant's turn follows a message, and no target_tool")
        for one in transcript.decisions:
            made = called(messages[one.at]) if one.at < len(messages) else []
            transcript.calls += len(made) or bool((one.correct or set()) - {NO_TOOL})
        # For the whole chat, or a tool's being in the list would give away the turn that calls it.
        tools = including(transcript.tools, [*names, *(correct or ())])
        transcript.tools, transcript.unlisted = tools, len(tools) - len(transcript.tools)
        return transcript


@contextmanager
def _depth_limited() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise BadInput("the row holds JSON that is nested too deeply") from None


def _read(record: Fields, dates: str) -> tuple[Transcript, Fields, LabelledChat]:
    """The transcript without its decisions; the row, with its metadata lifted to the top; and its messages."""
    if not isinstance(record, dict):
        raise BadInput(f"a conversation must be an object with messages, not {shorten(record)!r}")
    shape, given = reshape(record)
    row = _object(given.get("meta")) | _object(given.get("metadata")) | given
    chat = _chat(row)
    # `meta.source` names a data set, not a model.
    sources = (*map(row.get, SOURCE_FIELDS), given.get("source"))
    transcript = Transcript(
        shape=shape or (SAVED if SAVED_FIELDS & row.keys() else chat.dialect or "openai"),
        messages=chat.messages,
        tools=read_tools(row.get("tools") or row.get("functions") or chat.tools),
        source=values.label({"source": next((one for one in sources if one and isinstance(one, str)), "")}, "source"),
        mood=labels.read_mood(row.get("mood")),
        image_paths=tuple(image_paths(row.get("image_paths") or row.get("images")) + chat.images),
        external_id=values.label(row, "id"),
    )
    _place(transcript, row, dates)
    return transcript, row, chat


def _object(value: Any) -> Fields:
    found = decode(value) if isinstance(value, str) else value
    return {name: item for name, item in found.items() if item is not None} if isinstance(found, dict) else {}


def _chat(row: Fields) -> LabelledChat:
    messages = structure(row["messages"], "messages")
    if row.get("system") and messages and isinstance(messages, list):
        # Read apart, so that an error numbers the messages as the file does.
        system, chat = read_chat([{"role": "system", "content": row["system"]}], "system"), read_chat(messages)
        if chat.messages[0]["role"] != "system":
            chat.messages[:0], chat.tools[:0] = system.messages, system.tools
            chat.labels = {at + len(system.messages): found for at, found in chat.labels.items()}
        return chat
    return read_chat(messages)


def _place(transcript: Transcript, row: Fields, dates: str) -> None:
    """Its group, and the series that it may supersede."""
    group = values.text(row, "group") or values.label(row, "conversation_id")
    if transcript.shape == FEATURE:
        transcript.external_id = values.label(row, "feature_id")
        feature = transcript.external_id or transcript.messages[0]["content"]
        group = transcript.series = content_key(FEATURE, values.label(row, "project_id"), feature)
        transcript.time = moment.timestamp() if (moment := values.moment(row, "ts", dates)) else 0
    elif transcript.shape == SAVED and transcript.external_id and not labels.correct_in(row):
        # An agent saves a conversation again as it grows.
        opening = next((one["content"] for one in transcript.messages if one["role"] == "user"), "")
        transcript.series = content_key(SAVED, transcript.external_id, opening)
        transcript.time = len(transcript.messages)
    transcript.group = group or transcript.series or content_key(to_json(transcript.messages))


def _targets(row: Fields) -> Labels:
    return labels.labels_in(row, SAVED_LABELS) | labels.targets_in(row)


def _stated(messages: list[Message], correct: frozenset[str], row: Fields, chat: LabelledChat) -> Decision:
    """A row with `target_tool` is one decision; its earlier turns are other rows' decisions."""
    last = messages[-1]
    # A last turn that already is the answer must not be seen.
    answered = len(messages) > 1 and last["role"] == "assistant" and (called(last) or NO_TOOL in correct)
    at = len(messages) - bool(answered)
    return Decision(at, correct, chat.labels.get(at, {}) | _targets(row))


def _taken(row: Fields, chat: LabelledChat) -> list[Decision]:
    """The assistant's turns. What the row says of itself labels those since the user last spoke."""
    messages, targets = chat.messages, labels.targets_in(row)
    turns = [at for at in chat.labels if at > 0]
    open_ended = bool(targets) and messages[-1]["role"] != "assistant"
    end = len(messages) if open_ended else max(turns, default=0)
    asked = max((at for at in range(end) if messages[at]["role"] == "user"), default=0)
    saved, scores = labels.labels_in(row, SAVED_LABELS), _object(row.get("reflection_scores"))
    decisions = []
    for at in turns:
        found = (saved | ({} if open_ended else targets) if at > asked else {}) | chat.labels[at]
        correct = frozenset(called(messages[at]) or [NO_TOOL])
        decisions.append(Decision(at, correct, _value(messages[at], scores) | found))
    return [*decisions, Decision(end, None, saved | targets)] if open_ended else decisions


def _value(message: Message, scores: Fields) -> Labels:
    """The mean score of the turn's calls."""
    found = []
    for name in (call.get("id", "") for call in message.get("tool_calls", [])):
        place = f"reflection_scores[{shorten(name)!r}]"
        score = scores.get(name)
        score = score.get("score") if isinstance(score, dict) else score
        found.append(values.number({place: score}, place, -labels.LARGEST, labels.LARGEST))
    known = [score for score in found if score is not None]
    return {"value": sum(known) / len(known)} if known else {}
