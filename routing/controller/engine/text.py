"""Reads the texts and words of a chat and of a tool. Encoding is the main cost, so the texts are few and short."""

import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from learning.encoder.encoders import Vectors
from routing.controller.engine.samples import Sample, Tool
from routing.prompts import PromptReader
from tiebreak.chat import called

Embed = Callable[[Sequence[str]], Vectors]

# How much is read: the latest messages and calls, and the characters and words of each kind of text.
MESSAGES, CALLS, MAX_PARAMETERS = 12, 16, 12
USER_CHARACTERS, OTHER_CHARACTERS, TOOL_CHARACTERS, SCANNED_CHARACTERS = 400, 120, 300, 2000
REQUEST_WORDS, NAME_WORDS, DESCRIPTION_WORDS, PARAMETER_WORDS, DETAIL_WORDS = 48, 8, 32, 24, 96
NUMBER = re.compile(r"(?<![\w.])\d+(?:[.,]\d+)*|\b(?:two|three|four|five|six|seven|eight|nine|ten)\b")
NUMERIC_TYPES = ("int", "float", "number", "double", "long")
DATE = re.compile(
    r"\b(?:19|20)\d\d\b|\d[:/]\d|\d ?[ap]m\b|day\b|\b(?:tomorrow|tonight|now|week|month|year|hour|minute"
    r"|jan|feb|march|apr|may\b|jun|jul|aug|sep|oct|nov|dec)"
)
# Words that name a kind of parameter, and what its value looks like in a request.
VALUE_PATTERNS = (
    ({"url", "link", "website"}, re.compile(r"https?://|www\.|\w\.(?:com|org|net|io)\b")),
    ({"email"}, re.compile(r"\w@\w")),
    ({"date", "time", "year", "day", "month"}, DATE),
    ({"id", "token", "key"}, re.compile(r"\d|\bid\b")),
)

BUCKETS, LONGEST_WORD, STEM_LENGTH = 1 << 16, 24, 6
CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
WORD = re.compile(r"[^\W\d_]{2,}")
ENDING = re.compile(r"(?<=...)(ies|ing|ed|es|s|e|y)$")
STOP_WORDS = frozenset(
    WORD.findall(
        "the an and or of to in on at by for from with as is are was were be been am it its this that these those "
        "me my we our us you your he she his her they them their do does did have has had can could would will should "
        "may might please what which who how when where there if so but than then also just any some about into "
        "like want need help hi hello hey thanks thank ve ll re eg given specific specified based using"
    )
)


@dataclass(frozen=True)
class ToolText:
    name: str
    text: str
    name_words: list[str]
    description_words: list[str]
    # The words of the parameters' names, and those of the required parameters.
    parameter_words: list[str]
    required_words: set[str]
    # The words of the parameters' descriptions and allowed values. They are matched by spelling and never encoded.
    detail_words: list[str]
    allowed_words: list[str]
    # How many parameters take a number.
    numeric: int
    required_numeric: int

    @property
    def encoded_words(self) -> list[str]:
        return self.name_words + self.description_words + self.parameter_words


@dataclass(frozen=True)
class Request:
    query: str  # The last user message.
    messages: list[str]  # The newest first, as in `roles` and `calls`.
    roles: list[str]
    words: list[str]  # The query's words, and then those of earlier user messages.
    query_words: int  # How many of them are the query's.
    lowered: str  # The user's messages in lower case.
    numbers: int  # How many numbers those hold.
    has_value: list[bool]  # Whether they match each of VALUE_PATTERNS.
    calls: list[str]
    calls_since_query: set[str]


def tool_sentence(tool: Tool) -> str:
    """Return the text that is encoded for a tool: its name as separate words, and its description."""
    name = re.sub(r"[_.\-/\s]+", " ", CAMEL.sub(" ", tool.name[:TOOL_CHARACTERS])).strip()
    return f"{name}: {tool.description[:TOOL_CHARACTERS]}"[:TOOL_CHARACTERS]


def read_tool(tool: Tool) -> ToolText:
    properties, listed = tool.parameters.get("properties"), tool.parameters.get("required")
    schemas: dict[str, dict[str, Any]] = {
        name: schema if isinstance(schema, dict) else {}
        for name, schema in (list(properties.items())[:MAX_PARAMETERS] if isinstance(properties, dict) else ())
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
    """Read the end of a chat. `finds_requests` is that of the version's `PromptReader`."""
    reader, newest = PromptReader(finds_requests), sample.messages[::-1]

    def brief(role: str, text: str) -> str:
        return reader.cut(reader.request(text), USER_CHARACTERS) if role == "user" else text[:OTHER_CHARACTERS]

    asked = next((at for at, one in enumerate(newest) if one["role"] == "user"), len(newest))
    said = [one["content"] for one in newest[asked : max(asked + 1, MESSAGES)] if one["role"] == "user"] or [""]
    own = words_of(reader.request(said[0]), REQUEST_WORDS)
    earlier = [word for text in said[1:] for word in words_of(text, REQUEST_WORDS)]
    lowered = " ".join(reader.cut(text, SCANNED_CHARACTERS) for text in said).lower()
    calls = [(at, name) for at, one in enumerate(newest) for name in called(one)[::-1]]
    return Request(
        query=brief("user", said[0]),
        messages=[brief(one["role"], one["content"]) for one in newest[:MESSAGES]],
        roles=[one["role"] for one in newest[:MESSAGES]],
        words=list(dict.fromkeys(own + earlier))[:REQUEST_WORDS],
        query_words=len(own),
        lowered=lowered,
        numbers=len(NUMBER.findall(lowered)),
        has_value=[bool(pattern.search(lowered)) for _, pattern in VALUE_PATTERNS],
        calls=[name for _, name in calls[:CALLS]],
        calls_since_query={name for at, name in calls if at < asked},
    )


def words_of(text: str, limit: int) -> list[str]:
    """Return the first `limit` distinct words that are not stop words, with identifiers taken apart."""
    found = WORD.findall(CAMEL.sub(" ", text[: limit * 40]).lower())
    return [word for word in dict.fromkeys(found) if word not in STOP_WORDS and len(word) <= LONGEST_WORD][:limit]


@lru_cache(maxsize=1 << 15)
def bucket(word: str) -> int:
    """Hash a word's stem, which is the same for most forms of one English word."""
    return zlib.crc32(ENDING.sub("", word)[:STEM_LENGTH].encode(errors="replace")) % BUCKETS


class WordCounts:
    """How many texts each word's bucket occurs in. Its size is fixed."""

    def __init__(self) -> None:
        self.counts, self.texts = np.zeros(BUCKETS, np.int64), 0

    def add(self, words: Iterable[str]) -> None:
        self.counts[list({bucket(word) for word in words})] += 1
        self.texts += 1

    def rarity(self) -> Vectors:
        """Return inverse document frequencies, scaled so that an unseen word has 1 whatever the corpus's size."""
        return np.asarray(np.log((self.texts + 2) / (self.counts + 1)) / np.log(self.texts + 2), np.float32)


class EmbeddingTable:
    """The vectors of some texts, from one call of `embed`. Row 0 is the empty text, and is zeros."""

    def __init__(self, texts: Sequence[str], embed: Embed) -> None:
        self.row_of = {text: at for at, text in enumerate(dict.fromkeys(["", *texts]))}
        found = embed(list(self.row_of)[1:] or ["empty"])
        self.vectors: Vectors = np.vstack([np.zeros_like(found[:1]), found])

    def rows(self, texts: Sequence[str]) -> list[int]:
        return [self.row_of[text] for text in texts]

    def of(self, texts: Sequence[str]) -> Vectors:
        return self.vectors[self.rows(texts)]
