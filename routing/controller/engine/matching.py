"""How well each tool fits a request, as numbers that mean the same for a tool never seen before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from routing.controller.engine import texts
from routing.controller.engine.texts import Embed, Request, Table, ToolText, Vectors
from routing.controller.engine.words import bucket

NAME = slice(0, texts.NAME_WORDS)
DESCRIPTION = slice(NAME.stop, NAME.stop + texts.DESCRIPTION_WORDS)
PARAMETERS = slice(DESCRIPTION.stop, DESCRIPTION.stop + texts.PARAMETER_WORDS)
# Two unrelated words have about this cosine.
UNRELATED = 0.3
EARLIER_WORDS_COUNT, FADING, OPENING_WORDS, SALIENCE = 0.4, 0.7, 6, 6.0
# The first EVIDENCE features are higher for a better fit. Then: has it parameters, and three on its past calls.
FEATURES, EVIDENCE = 42, 38
COSINE, HAS_PARAMETERS = 0, EVIDENCE


@dataclass(frozen=True)
class Card:
    """A tool laid out in fixed slots: its name's words, its description's, its parameters'."""

    tool: ToolText
    words: NDArray[np.int64]
    required: NDArray[np.bool_]
    details: frozenset[int]
    allowed: frozenset[int]
    needs: list[int]


class Matcher:
    """For one chunk of requests, and every tool that they will be matched with."""

    def __init__(self, requests: Sequence[Request], tools: Sequence[ToolText], rarity: Vectors, embed: Embed) -> None:
        self.sentences = Table(
            [text for one in requests for text in (one.query, *one.messages)] + [one.text for one in tools], embed
        )
        self.words = Table(
            [word for one in requests for word in one.words] + [word for one in tools for word in one.encoded_words],
            embed,
        )
        self.buckets = np.array([-1, *map(bucket, list(self.words.places)[1:])])
        self.rarity = np.where(self.buckets < 0, 0, rarity[self.buckets])
        self.cards = {id(tool): self._card(tool) for tool in tools}

    def _card(self, tool: ToolText) -> Card:
        words, required = np.zeros(PARAMETERS.stop, np.int64), np.zeros(PARAMETERS.stop, bool)
        for field, some in (NAME, tool.name_words), (DESCRIPTION, tool.description_words):
            words[field][: len(some)] = self.words.rows(some)
        for at, word in enumerate(tool.parameter_words, PARAMETERS.start):
            words[at], required[at] = self.words.places[word], word in tool.required_words
        needs = [at for at, (names, _) in enumerate(texts.VALUE_SHAPES) if names & tool.required_words]
        details, allowed = (frozenset(map(bucket, some)) for some in (tool.detail_words, tool.allowed_words))
        return Card(tool, words, required, details | allowed, allowed, needs)

    def chat(self, request: Request) -> Vectors:
        """(3, size): the query, the newest message, and the recent messages with older ones fading."""
        recent = self.sentences.of(request.messages or [""])
        blend = FADING ** np.arange(len(recent), dtype=np.float32) @ recent
        return np.stack([self.sentences.of([request.query])[0], recent[0], blend / max(np.linalg.norm(blend), 1e-6)])

    def features(self, request: Request, tools: Sequence[ToolText], chat: Vectors) -> Vectors:
        """(tools, FEATURES). No tool's row depends on the others, so training may offer any subset."""
        if not tools:
            return np.zeros((0, FEATURES), np.float32)
        cards = [self.cards[id(tool)] for tool in tools]
        vectors = self.sentences.of([tool.text for tool in tools])
        columns = [
            *(chat @ vectors.T),
            (self.sentences.of([request.query, *request.messages]) @ vectors.T).max(0),
            *self._overlap(request, cards, chat[0], vectors),
        ]
        stems = set(map(bucket, request.words))
        return np.hstack([np.stack(columns, 1), [_fit(request, stems, card) for card in cards]], dtype=np.float32)

    def _overlap(self, request: Request, cards: list[Card], query: Vectors, vectors: Vectors) -> list[Vectors]:
        """Each word is paired with its likest on the other side, so a synonym counts for nearly as much."""
        asked, slots = np.array(self.words.rows(request.words or [""])), np.stack([card.words for card in cards])
        used, places = np.unique(slots, return_inverse=True)
        places, ours, theirs = places.reshape(slots.shape), self.words.vectors[asked], self.words.vectors[used]
        likeness = np.clip((ours @ theirs.T - UNRELATED) / (1 - UNRELATED), 0, 0.99)
        likeness[(self.buckets[asked, None] == self.buckets[used]) & (used > 0)] = 1

        # How much of the tool the request speaks of: (tools, slots).
        found, weight, topical = likeness.max(0)[places], self.rarity[slots], (theirs @ query)[places]
        columns = [
            _mean(part[:, field], weight[:, field])
            for field in (NAME, DESCRIPTION, PARAMETERS)
            for part in (found, found == 1, topical)
        ]
        # Having no parameters is no evidence against a tool: its description answers for them.
        columns[6:] = np.where(slots[:, PARAMETERS].any(1), columns[6:], columns[3:6])
        required = np.stack([card.required for card in cards])
        columns += [
            found[:, 0],
            found[:, NAME].max(1),
            -((1 - found) * weight)[:, NAME].max(1),
            topical.max(1),
            np.where(required.any(1), _mean(found, weight * required), columns[6]),
        ]

        # How much of the request the tool speaks of: (tools, request's words).
        paired = likeness.T[places]
        named, described = paired[:, NAME].max(1), paired[:, : DESCRIPTION.stop].max(1)
        stems = self.buckets[asked].tolist()
        detailed = np.array([[stem in card.details for stem in stems] for card in cards])
        anywhere = np.maximum(np.maximum(described, paired[:, PARAMETERS].max(1)), detailed)
        order = np.arange(len(asked))
        rare = self.rarity[asked] * np.where(order < request.own_words, 1, EARLIER_WORDS_COUNT)
        salient = rare * np.exp(SALIENCE * (ours @ query))
        about = vectors @ ours.T
        return [
            *columns,
            *(_mean(part, by) for part in (described, anywhere, about) for by in (rare, salient)),
            _mean(named, salient),
            _mean(anywhere, rare * (order < OPENING_WORDS)),
            np.log1p((described == 1) @ rare),
            np.log1p((anywhere == 1) @ rare),
            -np.log1p((1 - anywhere) ** 2 @ rare),
            (described * rare).max(1),
            about.max(1),
        ]


def _mean(values: NDArray[Any], weight: Vectors) -> Vectors:
    return np.asarray((values * weight).sum(-1) / np.maximum(weight.sum(-1), 1e-6))


def _fit(request: Request, stems: set[int], card: Card) -> list[float]:
    """Whether the request could fill the parameters, and what the chat has done with this tool so far."""
    tool = card.tool
    return [
        -min(max(tool.required_numeric - request.numbers, 0), 2),
        min(tool.numeric, request.numbers, 3),
        -(request.numbers > 0 and not tool.numeric),
        -any(not request.shapes[at] for at in card.needs),
        any(request.shapes[at] for at in card.needs),
        bool(card.allowed & stems),
        len(tool.name_words) > 1 and tool.name.lower() in request.lowered,
        bool(tool.parameter_words),
        tool.name in request.calls[:1],
        FADING ** request.calls.index(tool.name) if tool.name in request.calls else 0,
        tool.name in request.calls_since_query,
    ]
