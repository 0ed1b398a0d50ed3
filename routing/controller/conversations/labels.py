"""Labels and the mood, wherever a row keeps them. What is absent stays absent."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from routing.controller.conversations.samples import NO_TOOL, Labels, Mood
from routing.controller.engine.heads import BY_NAME, check_labels
from tiebreak import chat
from tiebreak.embedded_json import structure
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.text import shorten

PREFIX = "target_"
YES_NO = {"true": 1, "yes": 1, "false": 0, "no": 0}
LARGEST = 10**12
MAX_MESSAGES = 5000


@dataclass
class LabelledChat:
    messages: list[chat.Message]
    # By the index of an assistant's message.
    labels: dict[int, Labels]
    images: list[str]
    tools: list[Any]
    dialect: str


def read_chat(value: Any, place: str = "messages") -> LabelledChat:
    """Read a chat for the controller. Reasoning becomes a label, and is left out of the messages."""
    listed = structure(value, place)
    if isinstance(listed, list) and len(listed) > MAX_MESSAGES:
        raise BadInput(f"{place} has {len(listed):,} entries; the limit is {MAX_MESSAGES:,}")
    log = chat.read_log(listed, place)
    thinks: Labels = {"think": 1}
    labels = {at: (thinks if at in log.reasoned else {}) | targets_in(item) for at, item in log.originals.items()}
    return LabelledChat([*map(chat.bare, log.messages)], labels, log.images, log.tools, log.dialect)


def targets_in(fields: dict[str, Any]) -> Labels:
    names = [name for name in fields if name.startswith(PREFIX) and name != "target_tool"]
    return labels_in(fields, {name: name.removeprefix(PREFIX) for name in names})


def labels_in(fields: dict[str, Any], heads: dict[str, str]) -> Labels:
    """`heads` says which head each field labels."""
    found = {head: read_label(fields.get(name), name) for name, head in heads.items()}
    labels = {head: label for head, label in found.items() if label is not None}
    # A column such as target_language is no fault of the row's.
    check_labels({head: label for head, label in labels.items() if head in BY_NAME})
    return labels


def read_label(value: Any, place: str) -> float | int | str | None:
    if isinstance(value, str):
        if (word := value.strip().lower()) in values.MISSING:
            return None
        value = YES_NO.get(word, word)
        with suppress(ValueError):
            value = float(value)
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, int | float) or not abs(value) <= LARGEST:
        raise BadInput(f"{place} must be true, false, a number or a name, not {shorten(value)!r}")
    return int(value) if value == int(value) else value


def correct_in(fields: dict[str, Any]) -> frozenset[str] | None:
    names = [
        *_names(fields.get("target_tool"), "target_tool"),
        *_names(fields.get("acceptable_tools"), "acceptable_tools"),
    ]
    return frozenset(names) or None


def _names(value: Any, place: str) -> list[str]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = structure(value, place)
    listed = value if isinstance(value, list) else [value]
    names = filter(None, (values.label({place: name}, place) for name in listed))
    return [NO_TOOL if name == NO_TOOL.strip("<>") else name for name in names]


def read_mood(value: Any) -> Mood | None:
    if (given := structure(value, "mood")) is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        a, b, c, d = numbers = [float(item) for item in (given.values() if isinstance(given, dict) else given)]
        if all(math.isfinite(number) and abs(number) <= LARGEST for number in numbers):
            return a, b, c, d
    raise BadInput(f"mood must be a list of 4 numbers, not {shorten(value)!r}")
