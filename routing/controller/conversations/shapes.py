"""Recognises the shapes in which conversations and lists of tools come, and rewrites them in one shape.

Rows may be chats, Glaive or xLAM records, preference pairs or feature outcomes. Tools may be spelled as by OpenAI,
Anthropic, xLAM, MCP or Hermes.
"""

import os
import pkgutil
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from routing.controller.engine.samples import LARGEST_NUMBER, NO_TOOL, Tool
from tiebreak import values
from tiebreak.chat import SCHEMA_KEYS
from tiebreak.embedded_json import calls_in, decode, leading_values, structure
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, list_columns
from tiebreak.text import shorten

PARSER_VARIABLE = "TIEBREAK_CONVERSATION_PARSER"
CHAT_FIELDS = ("messages", "conversations", "conversation")
FEATURE, PAIR = "feature-outcome", "preference-pair"
GLAIVE_TURN = re.compile(r"(?:^|(?<=\n)|(?<=<\|endoftext\|>)) ?(USER|ASSISTANT|FUNCTION RESPONSE):")
GLAIVE_ROLES = {"USER": "user", "ASSISTANT": "assistant", "FUNCTION RESPONSE": "tool"}

YES_NO = {"true": 1, "yes": 1, "false": 0, "no": 0}


MAX_TOOLS = 5000
BULLET = re.compile(r"(?:[-*•]|\d+[.)])\s+")
QUOTES = "\"'`“”‘’"


def reshape(record: Fields) -> tuple[str, Fields]:
    """Return the name of a row's shape, or "" if only its messages can tell, and the row as {messages, tools}."""
    # In a table of several shapes, each row has the others' columns as blanks.
    row = {name: value for name, value in _apply_custom_parser(record).items() if not values.is_blank(value)}
    if "feature_text" in row:
        return FEATURE, _from_feature_outcome(row)
    if "chosen" in row or "preferred_output" in row:
        return PAIR, _from_pair(row)
    if name := next((name for name in CHAT_FIELDS if name in row), None):
        return "", row | {"messages": row[name]}
    if "chat" in row:
        return "glaive", _from_glaive(row)
    if "query" in row:
        return "xlam", _from_xlam(row)
    known = "messages, conversations, chat, query, chosen or feature_text"
    raise BadInput(f"this is not a conversation: it has no {known}. {list_columns(list(record))}")


def _apply_custom_parser(record: Fields) -> Fields:
    if not (name := os.environ.get(PARSER_VARIABLE, "").strip()):
        return record
    parser = _custom_parser(name)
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
def _custom_parser(name: str) -> Callable[[Fields], Any]:
    try:
        parser: Callable[[Fields], Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(f"{PARSER_VARIABLE} must be MODULE:FUNCTION on Python's path ({error})") from error
    return parser


def _from_feature_outcome(row: Fields) -> Fields:
    success = read_label(row.get("success"), "success")
    if success not in (0, 1):
        raise BadInput(f"success must be true or false, not {shorten(row.get('success'))!r}")
    return {
        "messages": [{"role": "user", "content": values.text(row, "feature_text")}],
        "target_feature_success": success,
        "source_model": row.get("model_used"),
        **{name: row.get(name) for name in ("project_id", "feature_id", "ts", "mood", "image_paths", "images")},
    }


def _from_xlam(row: Fields) -> Fields:
    messages: list[Fields] = [{"role": "user", "content": values.text(row, "query")}]
    if "answers" in row:
        messages.append({"role": "assistant", "content": "", "tool_calls": structure(row["answers"], "answers")})
    return row | {"messages": messages}


def _from_glaive(row: Fields) -> Fields:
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


def _from_pair(row: Fields) -> Fields:
    """Rewrite a preference pair of TRL, OpenAI or LLaMA-Factory. `rejected` becomes a list of messages."""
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


def read_label(value: Any, place: str) -> float | int | str | None:
    if isinstance(value, str):
        if (word := value.strip().lower()) in values.MISSING:
            return None
        value = YES_NO.get(word, word)
        with suppress(ValueError):
            value = float(value)
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, int | float) or not abs(value) <= LARGEST_NUMBER:
        raise BadInput(f"{place} must be true, false, a number or a name, not {shorten(value)!r}")
    return int(value) if value == int(value) else value


def read_tools(value: Any) -> tuple[Tool, ...]:
    listed = structure(value, "tools") or []
    if isinstance(listed, dict):
        listed = [listed]
    if not isinstance(listed, list):
        raise BadInput(f"tools must be a list, not {shorten(listed)!r}")
    if len(listed) > MAX_TOOLS:
        raise BadInput(f"tools has {len(listed):,} entries; the limit is {MAX_TOOLS:,}")
    found: dict[str, Tool] = {}
    for number, entry in enumerate(listed, 1):
        tool = _tool(entry, f"tool {number}")
        found.setdefault(tool.name, tool)
    found.pop(NO_TOOL, None)
    return tuple(found.values())


def typed_tools(text: str) -> Any:
    """Read tools as a person types them: JSON, a Python list, lines like "name: description", or a run of names."""
    text = text.strip()
    if isinstance(found := decode(text), list | dict):
        return found["tools"] if isinstance(found, dict) and "tools" in found else found
    if text.lstrip("[ \t\r\n").startswith("{"):
        several, rest = leading_values(text)
        if rest.strip(", \t\r\n"):
            raise BadInput(f"The list of tools is not valid JSON, from {shorten(rest.strip())!r} on.")
        return several
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1]
    tools = []
    for line in map(str.strip, text.splitlines()):
        names, _, description = (line[bullet.end() :] if (bullet := BULLET.match(line)) else line).partition(":")
        # A name that has a description may have spaces in it.
        gaps = r"[,;]" if description else r"[,;\s]"
        listed = [name for part in re.split(gaps, names) if (name := part.strip(f"{QUOTES} \t"))]
        tools += [{"name": name, "description": description.strip() * (name == listed[-1])} for name in listed]
    return tools


def with_called_tools(tools: tuple[Tool, ...], names: Iterable[str]) -> tuple[Tool, ...]:
    """Add the tools that were called but not listed, since they must have been on offer."""
    missing = set(names) - {NO_TOOL, *(tool.name for tool in tools)}
    return (*tools, *map(Tool, sorted(missing)))


def _tool(entry: Any, place: str) -> Tool:
    if isinstance(entry, str):
        entry = decode(entry) if entry.lstrip().startswith("{") else {"name": entry}
    if isinstance(entry, dict) and isinstance(entry.get("function"), dict):
        entry = entry["function"]
    if not isinstance(entry, dict):
        raise BadInput(f"{place} must be an object with a name, not {shorten(entry)!r}")
    try:
        # A provider's built-in tool has only a type.
        name = values.label(entry, "name") or values.label(entry, "type")
        description = values.text(entry, "description") or ""
        schema = _schema(structure(next(filter(None, map(entry.get, SCHEMA_KEYS)), None), "parameters"))
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None
    if not name or (name == "function" and not entry.get("name")):
        raise BadInput(f"{place} has no name")
    return Tool(name, description, schema)


def _schema(given: Any) -> dict[str, Any]:
    if not given:
        return {}
    if isinstance(given, list):
        given = {str(item["name"]): item for item in given if isinstance(item, dict) and "name" in item}
    if not isinstance(given, dict):
        raise BadInput(f"parameters must be an object, not {shorten(given)!r}")
    inner = given.get("properties")
    if given.get("type") in ("object", "dict") or (isinstance(inner, dict) and not isinstance(inner.get("type"), str)):
        # Parquet gives each tool the parameters of all, as nulls.
        properties = _properties(inner if isinstance(inner, dict) else {})
        return given | {"type": "object", "properties": properties}
    # xLAM lists the parameters themselves.
    properties = _properties(given)
    required = [name for name, about in properties.items() if about.get("required") is True]
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


def _properties(given: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        name: about if isinstance(about, dict) else {"description": str(about)}
        for name, about in given.items()
        if about is not None
    }
