"""Lists and objects in the cells of a table, where they stand as JSON."""

from contextlib import suppress
from typing import Any

import orjson

from tiebreak.files.shapes import Fields

MESSAGES = (
    *("prompt", "response_a", "response_b", "chosen", "rejected", "input"),
    *("conversation_a", "conversation_b"),
)
STRUCTURES = ("responses", "metadata", "gold", "history")


def decode(row: Fields) -> None:
    """A text stays a text, even if it is JSON, unless it is unmistakably a chat or a response object."""
    for name, cell in row.items():
        if isinstance(cell, str) and cell.startswith(("[", "{")) and (name in MESSAGES or name in STRUCTURES):
            # What the library refuses to read or to write again, such as half an emoji or deep nesting, stays text.
            with suppress(ValueError, TypeError):
                value = orjson.loads(cell)
                if b"\\u0000" not in orjson.dumps(value) and (name in STRUCTURES or _is_chat(value)):
                    row[name] = value


def _is_chat(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_is_message, value))
    return _is_message(value) or value.keys() == {"id", "text", "model_id"} or _is_chat_holder(value)


def _is_chat_holder(value: Fields) -> bool:
    return value.keys() <= {"messages", "tools"} and isinstance(value.get("messages"), list)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and (value.keys() >= {"role", "content"} or value.keys() == {"from", "value"})
