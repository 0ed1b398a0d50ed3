"""JSON inside text, as models and data sets write it: often not quite JSON."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.text import shorten, storable_values

# Python's parser takes about a hundred times its input in memory.
MAX_LITERAL_CHARACTERS = 200_000
ESCAPE = re.compile(r"\\(?:u0000|[uU]0*[dD][89a-fA-F]|x00|0)")
NAME = re.compile(r"""["']name["']\s*:\s*["']([^"'\n]+)["']""")
# Glaive puts JSON between single quotes, and does not escape the apostrophes in it.
QUOTED_ARGUMENTS = re.compile(r"""["']arguments["']\s*:\s*'""")
DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)


def decode(text: str) -> Any:
    """Parse JSON or a Python literal. Return None if the text is neither."""
    text = text.strip()
    with suppress(ValueError, RecursionError):
        return _make_storable(DECODER.decode(text), text)
    if len(text) <= MAX_LITERAL_CHARACTERS and text.startswith(("{", "[")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return _make_storable(DECODER.decode(json.dumps(ast.literal_eval(text))), text)
    return None


def structure(value: Any, place: str) -> Any:
    """Return a list or an object, parsing it if a table's cell holds it as a string. `place` names it in errors."""
    if not isinstance(value, str):
        return value
    if value.strip() in ("", "null"):
        return None
    if not isinstance(found := decode(value), list | dict):
        raise BadInput(f"{place} must be a JSON list or object, not {shorten(value)!r}")
    return found


def leading_values(text: str) -> tuple[list[Any], str]:
    """Return the JSON objects and lists that the text starts with, and the text that follows them."""
    found, at = [], 0
    gap = re.compile(r"[\s,]*(?=[\[{])")
    with suppress(ValueError, RecursionError):
        while start := gap.match(text, at):
            value, at = DECODER.raw_decode(text, start.end())
            found += value if isinstance(value, list) else [value]
    return _make_storable(found, text), text[at:]


def calls_in(value: Any) -> list[Any]:
    """Return one tool call or several as a list. A call whose arguments cannot be parsed still keeps its name."""
    if isinstance(value, str):
        value = decode(value) or _broken_call(value)
    return value if isinstance(value, list) else [value]


def _broken_call(text: str) -> Any:
    several, rest = leading_values(text)
    if several and not rest.strip():
        return several
    quoted = QUOTED_ARGUMENTS.search(text)
    if not (name := NAME.search(text)):
        return None
    arguments = text[quoted.end() : text.rfind("'")] if quoted else text[name.end() :].strip(", \n")
    return {"name": name[1], "arguments": arguments}


def between(text: str, tag: str) -> tuple[list[str], str]:
    """Return the content of each `<tag>`, and the text outside. An unclosed tag runs to the next, or to the end."""
    outside, *opened = text.split(f"<{tag}>")
    parts = [part.partition(f"</{tag}>") for part in opened]
    return [inside for inside, _, _ in parts], (outside + "".join(after for _, _, after in parts)).strip()


def tools_in_prompt(text: str) -> tuple[list[Any], str]:
    """Return the tools that a Hermes system prompt lists in `<tools>`, and the prompt without them."""
    blocks, rest = between(text, "tools")
    found: list[Any] = []
    for block in blocks:
        listed = leading_values(block)[0] or decode(block) or []
        found += listed if isinstance(listed, list) else [listed]
    return (found, rest) if found else ([], text)


def _make_storable(value: Any, source: str) -> Any:
    """Clean a value parsed from `source`. The file's reader could not see escapes inside this string."""
    return storable_values(value) if ESCAPE.search(source) else value
