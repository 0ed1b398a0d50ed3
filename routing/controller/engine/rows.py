"""Samples as records of numbers, for training and for prediction alike."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from routing.controller.conversations.samples import NO_TOOL, Sample, Tool
from routing.controller.engine import matching, texts
from routing.controller.engine.heads import HEADS
from routing.controller.engine.texts import Embed, Request, ToolText, Vectors
from routing.controller.engine.vocabulary import Vocabulary

Rows = NDArray[np.void]
T = TypeVar("T")

# What a place in a row's list of tools holds. A stand-in was not on offer: see `negatives`.
EMPTY, OFFERED, STAND_IN = 0, 1, 2
UNLABELLED, CALLS, ANSWERS = 0, 1, 2
ROLES = ("user", "assistant", "tool")
TURN, STATE = 4, 9 + len(ROLES) * texts.MESSAGES
CHUNK = 256
LARGEST_MOOD = 100


def chunked(items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    stream = iter(items)
    while chunk := list(islice(stream, size)):
        yield chunk


def row_type(size: int, width: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("chat", "f2", (3, size)),
            ("turn", "f4", TURN),
            ("state", "f4", STATE),
            ("calls", "i4", texts.CALLS),
            ("source", "i4"),
            ("pairs", "f2", (width, matching.FEATURES)),
            ("ids", "i4", width),
            ("place", "i1", width),
            ("right", "?", width),
            ("choice", "i1"),
            # By head: a class's number or a scaled number, and NaN where there is no label.
            ("labels", "f4", len(HEADS)),
            ("weight", "f4"),
        ]
    )


@dataclass(frozen=True)
class Reader:
    vocabulary: Vocabulary
    rarity: Vectors
    # Versions that release 0.1.0 trained do not.
    finds_requests: bool = True

    def rows(
        self, samples: Sequence[Sample], embed: Embed, stand_ins: Sequence[Sequence[Tool]] = (), most: int | None = None
    ) -> Iterator[Rows]:
        """One row each, as wide as its list. Past `most` offered tools, the wrong ones least like the query go."""
        known: dict[tuple[str, str, str], ToolText] = {}

        def read(tool: Tool) -> ToolText:
            key = (tool.name, tool.description, json.dumps(tool.parameters))
            return known.get(key) or known.setdefault(key, texts.read_tool(tool))

        requests = [texts.read_request(sample, finds_requests=self.finds_requests) for sample in samples]
        extras = stand_ins or [()] * len(samples)
        lists = [[read(tool) for tool in (*one.tools, *extra)] for one, extra in zip(samples, extras, strict=True)]
        matcher = matching.Matcher(requests, list(known.values()), self.rarity, embed)
        for sample, request, tools in zip(samples, requests, lists, strict=True):
            chat, offered = matcher.chat(request), len(sample.tools)
            pairs = matcher.features(request, tools, chat)
            right = np.array([tool.name in (sample.correct or ()) for tool in tools], bool)
            kept = np.arange(len(tools))
            if most is not None and offered > most:
                best = np.lexsort((-pairs[:offered, matching.COSINE], ~right[:offered]))[:most]
                kept = np.concatenate([np.sort(best), kept[offered:]])
            row = np.zeros(1, row_type(chat.shape[1], len(kept)))
            values: dict[str, Any] = {
                "chat": chat,
                "turn": _turn(request),
                "state": _state(sample, request, pairs[:offered]),
                "calls": [
                    self.vocabulary.tool_id(name) for name in (request.calls + [""] * texts.CALLS)[: texts.CALLS]
                ],
                "source": self.vocabulary.source_id(sample.source),
                "pairs": pairs[kept],
                "ids": [self.vocabulary.tool_id(tools[at].name) for at in kept],
                "place": np.where(kept < offered, OFFERED, STAND_IN),
                "right": right[kept],
                "choice": CALLS if right.any() else ANSWERS if NO_TOOL in (sample.correct or ()) else UNLABELLED,
                "labels": self._labels(sample),
                "weight": 1,
            }
            for name, value in values.items():
                row[name][0] = value
            yield row

    def _labels(self, sample: Sample) -> list[float]:
        numbers = []
        for head in HEADS:
            label, choices = head.read(sample.labels.get(head.name)), head.choices(self.vocabulary.tiers)
            if isinstance(label, float):
                numbers.append(head.to_scale(label))
            else:
                numbers.append(choices.index(label) if label is not None and label in choices else math.nan)
        return numbers


def joined(rows: Sequence[Rows], width: int = 1) -> Rows:
    """Single rows as one array, padded to the widest or to `width`."""
    width = max(width, *(row["place"].shape[1] for row in rows))
    whole = np.zeros(len(rows), row_type(rows[0]["chat"].shape[2], width))
    for name in whole.dtype.names or ():
        column = whole[name]
        for at, row in enumerate(rows):
            value = row[name][0]
            corner: tuple[int | slice, ...] = (at, *(slice(length) for length in value.shape))
            column[corner] = value
    return whole


def _turn(request: Request) -> list[float]:
    """Where the chat stands, in terms that carry over to any agent."""
    newest = request.roles[:1]
    return [newest == ["tool"], newest == ["assistant"], "assistant" in request.roles, bool(request.calls)]


def _state(sample: Sample, request: Request, pairs: Vectors) -> list[float]:
    roles = (request.roles + [""] * texts.MESSAGES)[: texts.MESSAGES]
    return [
        sample.mood is not None,
        *np.clip(np.nan_to_num(sample.mood or (0, 0, 0, 0)), -LARGEST_MOOD, LARGEST_MOOD),
        math.log1p(len(sample.messages)),
        math.log1p(sum(len(message["content"]) for message in sample.messages)),
        math.log1p(len(pairs)),
        float(pairs[:, matching.COSINE].max(initial=0)),
        *(role == one for role in roles for one in ROLES),
    ]
