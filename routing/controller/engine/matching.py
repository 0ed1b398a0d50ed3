"""Measures how well each tool fits a request, in features that mean the same for a tool never seen before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning.encoder.encoders import Vectors
from routing.controller.engine import text
from routing.controller.engine.text import Embed, EmbeddingTable, Request, ToolText, bucket

NAME = slice(0, text.NAME_WORDS)
DESCRIPTION = slice(NAME.stop, NAME.stop + text.DESCRIPTION_WORDS)
PARAMETERS = slice(DESCRIPTION.stop, DESCRIPTION.stop + text.PARAMETER_WORDS)
UNRELATED_COSINE = 0.3
# A word of an earlier message counts EARLIER_WORD_WEIGHT, and each step back in the chat multiplies by DECAY. A word's
# salience is exp(SALIENCE × its cosine with the query).
EARLIER_WORD_WEIGHT, DECAY, OPENING_WORDS, SALIENCE = 0.4, 0.7, 6, 6.0
# The first EVIDENCE features are higher for a better fit. The rest: has parameters, and three on past calls.
FEATURES, EVIDENCE = 42, 38
COSINE, HAS_PARAMETERS = 0, EVIDENCE


@dataclass(frozen=True)
class ToolSlots:
    """A tool's words in slots of fixed size: those of its NAME, its DESCRIPTION and its PARAMETERS."""

    tool: ToolText
    words: NDArray[np.int64]  # Each slot's row in the table of words; 0 if it is empty.
    required: NDArray[np.bool_]  # Whether a slot holds a word of a required parameter.
    details: frozenset[int]  # The buckets of the words that describe the parameters, and of their allowed values.
    allowed: frozenset[int]
    required_values: list[int]  # Which of VALUE_PATTERNS the required parameters need.


class Matcher:
    """Matches one chunk of requests with tools. All their texts and words are encoded when it is made."""

    def __init__(self, requests: Sequence[Request], tools: Sequence[ToolText], rarity: Vectors, embed: Embed) -> None:
        sentences = [message for one in requests for message in (one.query, *one.messages)]
        self.sentences = EmbeddingTable(sentences + [tool.text for tool in tools], embed)
        words = [word for one in requests for word in one.words]
        self.words = EmbeddingTable(words + [word for tool in tools for word in tool.encoded_words], embed)
        self.buckets = np.array([-1, *map(bucket, list(self.words.row_of)[1:])])
        self.rarity = np.where(self.buckets < 0, 0, rarity[self.buckets])
        self.layouts = {id(tool): self._layout(tool) for tool in tools}

    def _layout(self, tool: ToolText) -> ToolSlots:
        words, required = np.zeros(PARAMETERS.stop, np.int64), np.zeros(PARAMETERS.stop, bool)
        for field, some in (NAME, tool.name_words), (DESCRIPTION, tool.description_words):
            words[field][: len(some)] = self.words.rows(some)
        for at, word in enumerate(tool.parameter_words, PARAMETERS.start):
            words[at], required[at] = self.words.row_of[word], word in tool.required_words
        required_values = [at for at, (names, _) in enumerate(text.VALUE_PATTERNS) if names & tool.required_words]
        details, allowed = (frozenset(map(bucket, some)) for some in (tool.detail_words, tool.allowed_words))
        return ToolSlots(tool, words, required, details | allowed, allowed, required_values)

    def chat(self, request: Request) -> Vectors:
        """Return (3, size): the vectors of the query, the newest message, and a decaying sum of recent messages."""
        recent = self.sentences.of(request.messages or [""])
        blend = DECAY ** np.arange(len(recent), dtype=np.float32) @ recent
        return np.stack([self.sentences.of([request.query])[0], recent[0], blend / max(np.linalg.norm(blend), 1e-6)])

    def features(self, request: Request, tools: Sequence[ToolText], chat: Vectors) -> Vectors:
        """Return (tools, FEATURES). No tool's row depends on the others, so training may offer any subset."""
        if not tools:
            return np.zeros((0, FEATURES), np.float32)
        layouts = [self.layouts[id(tool)] for tool in tools]
        vectors = self.sentences.of([tool.text for tool in tools])
        columns = [
            *(chat @ vectors.T),
            (self.sentences.of([request.query, *request.messages]) @ vectors.T).max(0),
            *self._overlap(request, layouts, chat[0], vectors),
        ]
        stems = set(map(bucket, request.words))
        others = [_parameter_and_call_features(request, stems, layout) for layout in layouts]
        return np.hstack([np.stack(columns, 1), others], dtype=np.float32)

    def _overlap(self, request: Request, layouts: list[ToolSlots], query: Vectors, vectors: Vectors) -> list[Vectors]:
        """Return the word-overlap features. Words are paired by cosine, so a synonym counts nearly as a match."""
        asked, slots = np.array(self.words.rows(request.words or [""])), np.stack([layout.words for layout in layouts])
        used, places = np.unique(slots, return_inverse=True)
        places = places.reshape(slots.shape)
        request_words, tool_words = self.words.vectors[asked], self.words.vectors[used]
        similarity = np.clip((request_words @ tool_words.T - UNRELATED_COSINE) / (1 - UNRELATED_COSINE), 0, 0.99)
        similarity[(self.buckets[asked, None] == self.buckets[used]) & (used > 0)] = 1

        # How much of the tool the request covers: (tools, slots).
        found, weight, topical = similarity.max(0)[places], self.rarity[slots], (tool_words @ query)[places]
        columns = [
            _weighted_mean(part[:, field], weight[:, field])
            for field in (NAME, DESCRIPTION, PARAMETERS)
            for part in (found, found == 1, topical)
        ]
        # Having no parameters is no evidence against a tool: its description stands in for them.
        columns[6:] = np.where(slots[:, PARAMETERS].any(1), columns[6:], columns[3:6])
        required = np.stack([layout.required for layout in layouts])
        columns += [
            found[:, 0],
            found[:, NAME].max(1),
            -((1 - found) * weight)[:, NAME].max(1),
            topical.max(1),
            np.where(required.any(1), _weighted_mean(found, weight * required), columns[6]),
        ]

        # How much of the request the tool covers: (tools, request's words).
        paired = similarity.T[places]
        named, described = paired[:, NAME].max(1), paired[:, : DESCRIPTION.stop].max(1)
        stems = self.buckets[asked].tolist()
        detailed = np.array([[stem in layout.details for stem in stems] for layout in layouts])
        anywhere = np.maximum(np.maximum(described, paired[:, PARAMETERS].max(1)), detailed)
        order = np.arange(len(asked))
        rare = self.rarity[asked] * np.where(order < request.query_words, 1, EARLIER_WORD_WEIGHT)
        salient = rare * np.exp(SALIENCE * (request_words @ query))
        about = vectors @ request_words.T
        return [
            *columns,
            *(_weighted_mean(part, by) for part in (described, anywhere, about) for by in (rare, salient)),
            _weighted_mean(named, salient),
            _weighted_mean(anywhere, rare * (order < OPENING_WORDS)),
            np.log1p((described == 1) @ rare),
            np.log1p((anywhere == 1) @ rare),
            -np.log1p((1 - anywhere) ** 2 @ rare),
            (described * rare).max(1),
            about.max(1),
        ]


def _weighted_mean(values: NDArray[Any], weight: Vectors) -> Vectors:
    return np.asarray((values * weight).sum(-1) / np.maximum(weight.sum(-1), 1e-6))


def _parameter_and_call_features(request: Request, stems: set[int], layout: ToolSlots) -> list[float]:
    """Tell whether the request could fill the tool's parameters, and how the chat has called it so far."""
    tool = layout.tool
    return [
        -min(max(tool.required_numeric - request.numbers, 0), 2),
        min(tool.numeric, request.numbers, 3),
        -(request.numbers > 0 and not tool.numeric),
        -any(not request.has_value[at] for at in layout.required_values),
        any(request.has_value[at] for at in layout.required_values),
        bool(layout.allowed & stems),
        len(tool.name_words) > 1 and tool.name.lower() in request.lowered,
        bool(tool.parameter_words),
        tool.name in request.calls[:1],
        DECAY ** request.calls.index(tool.name) if tool.name in request.calls else 0,
        tool.name in request.calls_since_query,
    ]
