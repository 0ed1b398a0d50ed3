"""What is read of a chat and of a tool. Encoding is the main cost, so the texts are few and short."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning.encoder.prompts import ends, request_of
from routing.controller.conversations.samples import Sample, Tool
from routing.controller.engine.words import spaced, words_of

Vectors = NDArray[np.float32]
Embed = Callable[[Sequence[str]], Vectors]

MESSAGES, CALLS = 12, 16
USER_CHARACTERS, OTHER_CHARACTERS, TOOL_CHARACTERS, SCANNED_CHARACTERS = 400, 120, 300, 2000
REQUEST_WORDS, NAME_WORDS, DESCRIPTION_WORDS, PARAMETER_WORDS, DETAIL_WORDS = 48, 8, 32, 24, 96
PARAMETERS = 12
NUMBER = re.compile(r"(?<![\w.])\d+(?:[.,]\d+)*|\b(?:two|three|four|five|six|seven|eight|nine|ten)\b")
NUMERIC_TYPES = ("int", "float", "number", "double", "long")
# Words that name a kind of parameter, and what its value looks like in a request.
VALUE_SHAPES = (
    ({"url", "link", "website"}, re.compile(r"https?://|www\.|\w\.(?:com|org|net|io)\b")),
    ({"email"}, re.compile(r"\w@\w")),
    (
        {"date", "time", "year", "day", "month"},
        re.compile(
            r"\b(?:19|20)\d\d\b|\d[:/]\d|\d ?[ap]m\b|day\b|\b(?:tomorrow|tonight|now|week|month|year|hour|minute"
            r"|jan|feb|march|apr|may\b|jun|jul|aug|sep|oct|nov|dec)"
        ),
    ),
    ({"id", "token", "key"}, re.compile(r"\d|\bid\b")),
)


@dataclass(frozen=True)
class ToolText:
    name: str
    text: str
    name_words: list[str]
    description_words: list[str]
    # Of the parameters' names, and those among them that belong to a required one.
    parameter_words: list[str]
    required_words: set[str]
    # Of the parameters' descriptions and allowed values. They are matched by spelling and never encoded.
    detail_words: list[str]
    allowed_words: list[str]
    numeric: int
    required_numeric: int

    @property
    def encoded_words(self) -> list[str]:
        return self.name_words + self.description_words + self.parameter_words


@dataclass(frozen=True)
class Request:
    # The last user message. `messages` and `roles` run from the newest back, as does `calls`.
    query: str
    messages: list[str]
    roles: list[str]
    # The query's words come first, then those of earlier user messages.
    words: list[str]
    own_words: int
    lowered: str
    numbers: int
    shapes: list[bool]
    calls: list[str]
    calls_since_query: set[str]


def tool_sentence(tool: Tool) -> str:
    return f"{spaced(tool.name[:TOOL_CHARACTERS])}: {tool.description[:TOOL_CHARACTERS]}"[:TOOL_CHARACTERS]


def read_tool(tool: Tool) -> ToolText:
    properties, listed = tool.parameters.get("properties"), tool.parameters.get("required")
    schemas: dict[str, dict[str, Any]] = {
        name: schema if isinstance(schema, dict) else {}
        for name, schema in (list(properties.items())[:PARAMETERS] if isinstance(properties, dict) else ())
    }
    required = {name for name in schemas if isinstance(listed, list) and name in listed}
    numeric = {name for name, schema in schemas.items() if str(schema.get("type")).startswith(NUMERIC_TYPES)}
    words = {name: words_of(name, 3) for name in schemas}
    allowed = " ".join(str(schema.get("enum", "")) for schema in schemas.values())
    details = " ".join(str(schema.get("description", "")) for schema in schemas.values())
    return ToolText(
        name=tool.name,
        text=tool_sentence(tool),
        name_words=words_of(tool.name, NAME_WORDS),
        description_words=words_of(tool.description, DESCRIPTION_WORDS),
        parameter_words=list(dict.fromkeys(word for some in words.values() for word in some))[:PARAMETER_WORDS],
        required_words={word for name in required for word in words[name]},
        detail_words=words_of(details, DETAIL_WORDS),
        allowed_words=words_of(allowed, DETAIL_WORDS),
        numeric=len(numeric),
        required_numeric=len(required & numeric),
    )


def read_request(sample: Sample, *, finds_requests: bool = True) -> Request:
    """Read the end of a chat. Without `finds_requests`, only the start of a long message is seen."""

    def brief(text: str) -> str:
        return ends(request_of(text), USER_CHARACTERS) if finds_requests else text[:USER_CHARACTERS]

    newest = sample.messages[::-1]
    asked = next((at for at, one in enumerate(newest) if one["role"] == "user"), len(newest))
    recent = newest[:MESSAGES]
    said = [one["content"] for one in newest[asked : max(asked + 1, MESSAGES)] if one["role"] == "user"] or [""]
    own = words_of(request_of(said[0]) if finds_requests else said[0], REQUEST_WORDS)
    earlier = [word for text in said[1:] for word in words_of(text, REQUEST_WORDS)]
    lowered = " ".join(
        ends(text, SCANNED_CHARACTERS) if finds_requests else text[:SCANNED_CHARACTERS] for text in said
    ).lower()
    calls = [
        (at, call["function"]["name"]) for at, one in enumerate(newest) for call in one.get("tool_calls", [])[::-1]
    ]
    return Request(
        query=brief(said[0]),
        messages=[
            brief(one["content"]) if one["role"] == "user" else one["content"][:OTHER_CHARACTERS] for one in recent
        ],
        roles=[one["role"] for one in recent],
        words=list(dict.fromkeys(own + earlier))[:REQUEST_WORDS],
        own_words=len(own),
        lowered=lowered,
        numbers=len(NUMBER.findall(lowered)),
        shapes=[bool(pattern.search(lowered)) for _, pattern in VALUE_SHAPES],
        calls=[name for _, name in calls[:CALLS]],
        calls_since_query={name for at, name in calls if at < asked},
    )


class Table:
    """The vectors of some texts, from one call of `embed`. Row 0 is the empty text, and is zeros."""

    def __init__(self, texts: Sequence[str], embed: Embed) -> None:
        self.places = {text: at for at, text in enumerate(dict.fromkeys(["", *texts]))}
        found = embed(list(self.places)[1:] or ["empty"])
        self.vectors: Vectors = np.vstack([np.zeros_like(found[:1]), found])

    def rows(self, texts: Sequence[str]) -> list[int]:
        return [self.places[text] for text in texts]

    def of(self, texts: Sequence[str]) -> Vectors:
        return self.vectors[self.rows(texts)]
