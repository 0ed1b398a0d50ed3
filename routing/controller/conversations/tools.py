"""Lists of tools, in the spellings of OpenAI, Anthropic, xLAM, MCP and Hermes."""

import re
from collections.abc import Iterable
from typing import Any

from routing.controller.conversations.samples import NO_TOOL, Tool
from tiebreak.chat import SCHEMA_KEYS
from tiebreak.embedded_json import decode, leading_values, structure
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.text import shorten

MAX_TOOLS = 5000
BULLET = re.compile(r"(?:[-*•]|\d+[.)])\s+")
QUOTES = "\"'`“”‘’"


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


def including(tools: tuple[Tool, ...], names: Iterable[str]) -> tuple[Tool, ...]:
    """A tool that was called was on offer, even where the list leaves it out."""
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
