"""Packs samples into records of numbers, for training and prediction alike."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning.encoder.encoders import Vectors
from routing.controller.engine import matching, text
from routing.controller.engine.pictures import ImageReader
from routing.controller.engine.samples import BY_NAME, HEADS, MAX_TIERS, NO_TOOL, Sample, Tool
from routing.controller.engine.text import Embed, Request, ToolText

Records = NDArray[np.void]
# The id of a name that is not in the vocabulary.
UNKNOWN = 0
MAX_TOOLS, MAX_SOURCES = 16384, 16
# The values of `place`, for each slot in a record's list of tools. A stand-in was not on offer: see `dataset`.
EMPTY, OFFERED, STAND_IN = 0, 1, 2
# The values of `choice`: whether the agent called a tool or answered.
UNLABELLED, CALLS, ANSWERS = 0, 1, 2
ROLES = ("user", "assistant", "tool")
# The lengths of `_turn` and `_state`.
TURN, STATE = 4, 9 + len(ROLES) * text.MESSAGES
LARGEST_MOOD = 100


@dataclass(frozen=True)
class Vocabulary:
    """The tools, source models and tiers that a version knows by name. Each version extends the last one's lists."""

    tools: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()

    @cached_property
    def _tool_ids(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.tools, 1)}

    def tool_id(self, name: str) -> int:
        return self._tool_ids.get(name, UNKNOWN)

    def source_id(self, name: str) -> int:
        return self.sources.index(name) + 1 if name in self.sources else UNKNOWN


class VocabularyBuilder:
    def __init__(self, start: Vocabulary) -> None:
        self.lists = [dict.fromkeys(names) for names in (start.tools, start.sources, start.tiers)]

    def add(self, sample: Sample) -> None:
        tier = str(BY_NAME["tier"].read(sample.labels.get("tier")) or "")
        found = [tool.name for tool in sample.tools], [sample.source], [tier]
        for known, names, limit in zip(self.lists, found, (MAX_TOOLS, MAX_SOURCES, MAX_TIERS), strict=True):
            for name in names:
                if name and len(known) < limit:
                    known.setdefault(name)

    def build(self) -> Vocabulary:
        return Vocabulary(*map(tuple, self.lists))


def record_type(size: int, width: int, picture_size: int = 0) -> np.dtype[np.void]:
    """Return the type of a record with text vectors of `size` numbers, and slots for `width` tools."""
    chat = [("chat", "f2", (3, size)), ("turn", "f4", TURN), ("state", "f4", STATE), ("calls", "i4", text.CALLS)]
    tools = [("pairs", "f2", (width, matching.FEATURES)), ("ids", "i4", width), ("place", "i1", width)]
    # `labels` has, for each head, a class's number or a scaled number, and NaN where there is no label.
    answers = [("right", "?", width), ("choice", "i1"), ("labels", "f4", len(HEADS)), ("weight", "f4")]
    picture = [("picture", "f2", (picture_size,))] if picture_size else []
    return np.dtype([*chat, ("source", "i4"), *tools, *answers, *picture])


@dataclass(frozen=True)
class Featuriser:
    vocabulary: Vocabulary
    rarity: Vectors
    finds_requests: bool = True  # See `PromptReader`.
    images: ImageReader | None = None  # None for a version that learned from no picture.

    @property
    def picture_size(self) -> int:
        return self.images.size if self.images else 0

    def records(
        self, samples: Sequence[Sample], embed: Embed, stand_ins: Sequence[Sequence[Tool]] = (), limit: int = 0
    ) -> Iterator[Records]:
        """Yield each sample's record. Past a `limit` of offered tools, the wrong ones least like the query go."""
        known: dict[tuple[str, str, str], ToolText] = {}

        def read(tool: Tool) -> ToolText:
            key = (tool.name, tool.description, json.dumps(tool.parameters))
            return known.get(key) or known.setdefault(key, text.read_tool(tool))

        requests = [text.read_request(sample, finds_requests=self.finds_requests) for sample in samples]
        extras = stand_ins or [()] * len(samples)
        lists = [[read(tool) for tool in (*one.tools, *extra)] for one, extra in zip(samples, extras, strict=True)]
        matcher = matching.Matcher(requests, list(known.values()), self.rarity, embed)
        pictures = self.images.vectors(samples) if self.images else None
        for number, (sample, request, tools) in enumerate(zip(samples, requests, lists, strict=True)):
            chat, offered = matcher.chat(request), len(sample.tools)
            pairs = matcher.features(request, tools, chat)
            right = np.array([tool.name in (sample.correct or ()) for tool in tools], bool)
            kept = np.arange(len(tools))
            if 0 < limit < offered:
                best = np.lexsort((-pairs[:offered, matching.COSINE], ~right[:offered]))[:limit]
                kept = np.concatenate([np.sort(best), kept[offered:]])
            row = np.zeros(1, record_type(chat.shape[1], len(kept), self.picture_size))
            values: dict[str, Any] = {
                "chat": chat,
                "turn": _turn(request),
                "state": _state(sample, request, pairs[:offered]),
                "calls": [self.vocabulary.tool_id(name) for name in (request.calls + [""] * text.CALLS)[: text.CALLS]],
                "source": self.vocabulary.source_id(sample.source),
                "pairs": pairs[kept],
                "ids": [self.vocabulary.tool_id(tools[at].name) for at in kept],
                "place": np.where(kept < offered, OFFERED, STAND_IN),
                "right": right[kept],
                "choice": CALLS if right.any() else ANSWERS if NO_TOOL in (sample.correct or ()) else UNLABELLED,
                "labels": self._labels(sample),
                "weight": 1,
            }
            if pictures is not None:
                values["picture"] = pictures[number]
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


def pad_and_join(rows: Sequence[Records], width: int = 1) -> Records:
    """Join single records into one array, padded to the widest of them or to `width`."""
    width = max(width, *(row["place"].shape[1] for row in rows))
    picture_size = rows[0]["picture"].shape[1] if "picture" in (rows[0].dtype.names or ()) else 0
    whole = np.zeros(len(rows), record_type(rows[0]["chat"].shape[2], width, picture_size))
    for name in whole.dtype.names or ():
        column = whole[name]
        for at, row in enumerate(rows):
            value = row[name][0]
            corner: tuple[int | slice, ...] = (at, *(slice(length) for length in value.shape))
            column[corner] = value
    return whole


def _turn(request: Request) -> list[float]:
    """Say whose turn came last, in terms that carry over to any agent."""
    newest = request.roles[:1]
    return [newest == ["tool"], newest == ["assistant"], "assistant" in request.roles, bool(request.calls)]


def _state(sample: Sample, request: Request, pairs: Vectors) -> list[float]:
    roles = (request.roles + [""] * text.MESSAGES)[: text.MESSAGES]
    return [
        sample.mood is not None,
        *np.clip(np.nan_to_num(sample.mood or (0, 0, 0, 0)), -LARGEST_MOOD, LARGEST_MOOD),
        math.log1p(len(sample.messages)),
        math.log1p(sum(len(message["content"]) for message in sample.messages)),
        math.log1p(len(pairs)),
        float(pairs[:, matching.COSINE].max(initial=0)),
        *(role == one for role in roles for one in ROLES),
    ]
