"""Reads an event from our own row, either rlhf-feedback-loop log, or a KTO row. It imports no Django."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from annotations.formats.rows import content_key
from tiebreak import chat
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.text import shorten

SIGNALS = ("signal", "feedback", "reward", "label", "kto_tag")
REMARKS = ("message", "last_action", "whatWentWrong", "whatToChange", "whatWorked")
OWN = ("id", "timestamp", "signal", "context", "tags", "category", "model", "intensity", "prompt", "response")
FIELDS = (
    *(*OWN, "decision_id", *SIGNALS[1:], *REMARKS, "richContext", "last_tool"),
    *("time", "completion", "messages", "conversations", "instruction", "input", "output"),
)
# Each word for up, with its opposite.
OPPOSITES = {
    **{"positive": "negative", "up": "down", "good": "bad", "true": "false", "yes": "no", "👍": "👎"},
    **{"thumbsup": "thumbsdown", "thumbup": "thumbdown", "like": "dislike", "liked": "disliked"},
    **{"upvote": "downvote", "upvoted": "downvoted", "helpful": "unhelpful", "1": "-1", "+1": "-1", "1.0": "-1.0"},
}
MEANINGS = {
    **dict.fromkeys(OPPOSITES, 1),
    **dict.fromkeys((*OPPOSITES.values(), "nothelpful"), -1),
    **dict.fromkeys(("", "neutral", "none", "null", "0"), 0),
}
# Separators inside a word, skin tones, and the mark that asks for an emoji's coloured form.
DECORATION = re.compile("(?<=[a-z])[-_ ]|[\U0001f3fb-\U0001f3ff\ufe0f]")


@dataclass(slots=True)
class Row:
    """Named as the fields of `Event`."""

    external_id: str
    time: datetime | None
    signal: int
    intensity: float | None
    model: str
    category: str
    decision_id: str
    last_tool: str
    tags: str
    remarks: str
    context: str
    chat: str
    prompt: str
    # None if there is none; an empty reply is a reply.
    response: str | None
    key: str = ""

    def content(self) -> str:
        facts = (self.time, self.signal, self.intensity, self.response is None)
        names = (self.external_id, self.model, self.category, self.decision_id, self.last_tool, self.tags)
        return content_key(repr(facts), *names, self.remarks, self.context, self.chat, self.prompt, self.response or "")


def parse_event(record: dict[str, Any], notes: Counter[str], dates: str = "") -> Row:
    if record.keys().isdisjoint(FIELDS):
        raise BadInput(f"an event needs some of the fields {', '.join(OWN)}")
    remarks: dict[str, Any] = {name: text for name in REMARKS if (text := _prose(record, name))}
    if record.get("richContext"):
        remarks["richContext"] = record["richContext"]
    prompt, turns, response = _exchange(record)
    return Row(
        external_id=values.label(record, "id"),
        time=values.moment(record, "timestamp", dates) or values.moment(record, "time", dates),
        signal=_signal(record, notes),
        intensity=values.number(record, "intensity", 0, 5),
        model=values.label(record, "model"),
        category=values.label(record, "category"),
        decision_id=values.label(record, "decision_id"),
        last_tool=values.label(record, "last_tool"),
        tags=_tags(record.get("tags")),
        remarks=chat.to_json(remarks) if remarks else "",
        context=_prose(record, "context"),
        chat=turns,
        prompt=prompt,
        response=response,
    )


def searched(tags: str, remarks: str, *texts: str) -> Iterator[str]:
    """What keywords are looked for in, from the stored columns. The keys of JSON are not the user's words."""
    yield from texts
    pending = [json.loads(stored) for stored in (tags, remarks) if stored]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)


def signal_word(record: dict[str, Any], name: str) -> str:
    """Spell a field as `MEANINGS` would."""
    return DECORATION.sub("", values.label(record, name, limit=10**6).lower())


def _signal(record: dict[str, Any], notes: Counter[str]) -> int:
    reward = values.number(record, "reward", -(10**9), 10**9) or 0
    said = [(reward > 0) - (reward < 0)]
    for name in ("signal", "feedback", "label", "kto_tag"):
        word = signal_word(record, name)
        if word not in MEANINGS:
            notes[f"The {name} is no known word for up or down, so it counts as neither"] += 1
        # KTO has no neutral: its 0 is false.
        said.append(-1 if word == "0" and name in ("label", "kto_tag") else MEANINGS.get(word, 0))
    if 1 in said and -1 in said:
        notes["The row says both up and down; reward counts before signal, feedback and label"] += 1
    return next(filter(None, said), 0)


def _prose(record: dict[str, Any], name: str) -> str:
    value = record.get(name)
    return chat.to_json(value) if isinstance(value, dict | list) else values.text(record, name) or ""


def _unpacked(value: Any) -> Any:
    """A spreadsheet's cell holds a list as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith("[") else value
    except (ValueError, RecursionError):
        return value


def _tags(value: Any) -> str:
    value = _unpacked(value)
    given = value.split(",") if isinstance(value, str) else [] if value is None else value
    if not isinstance(given, list):
        raise BadInput(f"tags must be a list of words, not {shorten(value)}")
    tags = [tag for one in given if (tag := values.label({"a tag": one}, "a tag"))]
    return chat.to_json(tags) if tags else ""


def _exchange(record: dict[str, Any]) -> tuple[str, str, str | None]:
    """The prompt's last user turn, the whole chat as JSON if there is more to it, and the response."""
    prompt = record.get("prompt")
    name = next((name for name in ("response", "completion", "output") if record.get(name) is not None), "response")
    reply = record.get(name)
    if prompt is None and (whole := record.get("messages") or record.get("conversations")):
        prompt = chat.read_messages(_unpacked(whole), "messages")
        if reply is None and prompt[1:] and prompt[-1]["role"] == "assistant":
            reply = prompt.pop()
    elif prompt is None:
        prompt = "\n".join(filter(None, (_prose(record, "instruction"), _prose(record, "input"))))
    if isinstance(reply, dict | list):
        replies = chat.read_messages(reply if isinstance(reply, list) else [reply], name, "assistant")
        reply = "\n".join(map(chat.plain_text, replies))
    response = values.text({name: reply}, name)
    if not isinstance(prompt, list):
        return values.text({"prompt": prompt}, "prompt") or "", "", response
    messages = chat.read_messages(prompt, "prompt")
    asked = chat.last_user_turn(messages) or ""
    return asked, "" if messages == [{"role": "user", "content": asked}] else chat.to_json(messages), response
