"""Tells a row's shape, and rewrites it as `{messages, tools, ...}`."""

import os
import pkgutil
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from routing.controller.conversations.labels import read_label
from tiebreak.embedded_json import calls_in, decode, leading_values, structure
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.shapes import Fields, list_columns
from tiebreak.text import shorten

PARSER_VARIABLE = "TIEBREAK_CONVERSATION_PARSER"
CHAT_FIELDS = ("messages", "conversations", "conversation")
FEATURE, PAIR = "feature-outcome", "preference-pair"
GLAIVE_TURN = re.compile(r"(?:^|(?<=\n)|(?<=<\|endoftext\|>)) ?(USER|ASSISTANT|FUNCTION RESPONSE):")
GLAIVE_ROLES = {"USER": "user", "ASSISTANT": "assistant", "FUNCTION RESPONSE": "tool"}


def reshape(record: Fields) -> tuple[str, Fields]:
    """The shape's name is empty where only the messages can tell it."""
    # In a table of several shapes, each row has the others' columns as blanks.
    row = {name: value for name, value in _custom(record).items() if not values.is_blank(value)}
    if "feature_text" in row:
        return FEATURE, _feature(row)
    if "chosen" in row or "preferred_output" in row:
        return PAIR, _pair(row)
    if name := next((name for name in CHAT_FIELDS if name in row), None):
        return "", row | {"messages": row[name]}
    if "chat" in row:
        return "glaive", _glaive(row)
    if "query" in row:
        return "xlam", _xlam(row)
    known = "messages, conversations, chat, query, chosen or feature_text"
    raise BadInput(f"this is not a conversation: it has no {known}. {list_columns(list(record))}")


def _custom(record: Fields) -> Fields:
    if not (name := os.environ.get(PARSER_VARIABLE, "").strip()):
        return record
    parser = _parser(name)
    try:
        row = parser(record)
    except BadInput:
        raise
    except Exception as error:  # The user's code may raise anything, and only this row is at fault.
        raise BadInput(f"{name} raised {type(error).__name__}: {shorten(error, 200)}") from error
    if not isinstance(row, dict | None):
        raise BadInput(f"{name} must return a dict or None, not {shorten(row)!r}")
    return record if row is None else row


@cache
def _parser(name: str) -> Callable[[Fields], Any]:
    try:
        parser: Callable[[Fields], Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(f"{PARSER_VARIABLE} must be MODULE:FUNCTION on Python's path ({error})") from error
    return parser


def _feature(row: Fields) -> Fields:
    success = read_label(row.get("success"), "success")
    if success not in (0, 1):
        raise BadInput(f"success must be true or false, not {shorten(row.get('success'))!r}")
    return {
        "messages": [{"role": "user", "content": values.text(row, "feature_text")}],
        "target_feature_success": success,
        "source_model": row.get("model_used"),
        **{name: row.get(name) for name in ("project_id", "feature_id", "ts", "mood", "image_paths")},
    }


def _xlam(row: Fields) -> Fields:
    messages: list[Fields] = [{"role": "user", "content": values.text(row, "query")}]
    if "answers" in row:
        messages.append({"role": "assistant", "content": "", "tool_calls": structure(row["answers"], "answers")})
    return row | {"messages": messages}


def _glaive(row: Fields) -> Fields:
    if not isinstance(row["chat"], str):
        return row | {"messages": row["chat"]}
    _, *pieces = GLAIVE_TURN.split(row["chat"])
    if not pieces:
        raise BadInput(f"chat must have turns that start with USER: or ASSISTANT:, not {shorten(row['chat'])!r}")
    messages = []
    for speaker, piece in zip(pieces[::2], pieces[1::2], strict=True):
        text = piece.replace("<|endoftext|>", "")
        text, *calls = text.split("<functioncall>") if speaker == "ASSISTANT" else [text]
        made = [call for spelled in calls for call in calls_in(spelled)]
        messages.append({"role": GLAIVE_ROLES[speaker], "content": text.strip(), "tool_calls": made})
    system = (values.text(row, "system") or "").removeprefix("SYSTEM:")
    opening, brace, listed = system.partition("{")
    tools, rest = leading_values(brace + listed)
    return {"tools": tools} | row | {"system": (opening + rest).strip(), "messages": messages}


def _pair(row: Fields) -> Fields:
    """TRL's, OpenAI's and LLaMA-Factory's pairs. `rejected` becomes a list of messages."""
    given: Any = next(filter(None, map(row.get, (*CHAT_FIELDS, "prompt", "input", "question", "instruction"))), [])
    if isinstance(given, dict) and "messages" in given:
        row, given = given | row, given["messages"]
    prompt = _messages(given, "user")
    chosen = _messages(row.get("chosen") or row.get("preferred_output"), "assistant")
    rejected = _messages(row.get("rejected") or row.get("non_preferred_output"), "assistant")
    # Some files repeat the prompt before each response, and some give it nowhere else.
    shared = next((at for at, (a, b) in enumerate(zip(chosen, rejected, strict=False)) if a != b), len(chosen) - 1)
    if shared > 0 and rejected:
        continues = isinstance(chosen[0], dict) and chosen[0].get("role") == "assistant"
        prompt, chosen, rejected = (prompt if continues else []) + chosen[:shared], chosen[shared:], rejected[shared:]
    if not prompt or not chosen:
        raise BadInput("a preference pair needs a prompt and a chosen response")
    return row | {"messages": [*prompt, chosen[0]], "rejected": rejected[:1]}


def _messages(value: Any, role: str) -> list[Any]:
    if isinstance(value, str):
        inner = decode(value)
        first = inner[0] if isinstance(inner, list) and inner else inner
        keys = first.keys() if isinstance(first, dict) else set()
        if role == "assistant" and {"name", "arguments"} <= keys:
            return [{"role": "function_call", "content": inner}]
        value = inner if {"role", "from"} & keys else {"role": role, "content": value}
    return [] if value is None else value if isinstance(value, list) else [value]
