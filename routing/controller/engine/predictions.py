"""Defines what a predictor answers, and the untrained baseline that every trained version must beat."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from learning.encoder.encoders import Pin, Vectors
from learning.stats.votes import Floats
from routing.controller.engine.samples import BY_NAME, HEADS, NO_TOOL, Head, Sample, chunked
from routing.controller.engine.text import Embed, EmbeddingTable, read_request, tool_sentence

MIN_PROBABILITY = 1e-6
# The baseline calls a tool whose cosine with the query is above the threshold. Its logits are sharpness × cosine.
BASELINE_THRESHOLD, BASELINE_SHARPNESS = 0.2, 20.0


@dataclass(frozen=True)
class Answer:
    value: bool | str | float
    # Both are None for a number.
    confidence: float | None = None
    probabilities: dict[bool | str, float] | None = None


@dataclass(frozen=True)
class Prediction:
    # A tool's name or NO_TOOL. These three are None, and `top` is empty, if no choice of tool was ever labelled.
    tool: str | None = None
    confidence: float | None = None
    no_tool: float | None = None
    # The offered tools with their probabilities, best first.
    top: list[tuple[str, float]] = field(default_factory=list)
    # Every head's answer, or None for a head that had no labels.
    heads: dict[str, Answer | None] = field(default_factory=lambda: dict.fromkeys(BY_NAME))


def choose(sample: Sample, probabilities: Sequence[float]) -> Prediction:
    """Return the likeliest step. `probabilities` are those of no tool, of the sample's tools, and of any padding."""
    by_name: dict[str, float] = {}
    for tool, probability in zip(sample.tools, probabilities[1:], strict=False):
        by_name[tool.name] = by_name.get(tool.name, 0) + probability
    top = sorted(by_name.items(), key=lambda pair: -pair[1])
    name, confidence = max([(NO_TOOL, probabilities[0]), *top[:1]], key=lambda pair: pair[1])
    return Prediction(name, confidence, probabilities[0], top)


class Predictor(ABC):
    # The pictures that it learned from, on which it must never be tested.
    pictures: frozenset[str] = frozenset()

    @property
    def reads_pictures(self) -> bool:
        return bool(self.pictures)

    def reading(self, embed: Callable[[Sequence[str], Pin], Vectors]) -> Self:
        """Return a predictor that gets the vectors of pictures from `embed`, which takes their keys and the encoder."""
        return self

    @abstractmethod
    def _predict(self, samples: Sequence[Sample], embed: Embed) -> Iterable[Prediction]:
        """Predict for one chunk of samples, with every offered tool in `top`."""

    def paired(self, samples: Iterable[Sample], embed: Embed) -> Iterator[tuple[Sample, Prediction]]:
        for chunk in chunked(samples):
            yield from zip(chunk, self._predict(chunk, embed), strict=True)

    def predict(self, samples: Iterable[Sample], embed: Embed, top_k: int = 5) -> list[Prediction]:
        return [replace(one, top=one.top[:top_k]) for _, one in self.paired(samples, embed)]

    def losses(self, samples: Iterable[Sample], embed: Embed) -> Floats:
        """Return each sample's mean loss over its labelled heads, or 0 if it has none."""
        return np.array([_loss(*pair) for pair in self.paired(samples, embed)])


class SimilarityBaseline(Predictor):
    """Chooses the tool that is most like the query, if it is similar enough."""

    def _predict(self, samples: Sequence[Sample], embed: Embed) -> Iterator[Prediction]:
        texts = [[read_request(sample).query, *map(tool_sentence, sample.tools)] for sample in samples]
        table = EmbeddingTable([text for some in texts for text in some], embed)
        for sample, some in zip(samples, texts, strict=True):
            vectors = table.of(some)
            odds = np.exp(BASELINE_SHARPNESS * np.append(BASELINE_THRESHOLD, vectors[1:] @ vectors[0]))
            yield choose(sample, (odds / odds.sum()).tolist())


def scaled_error(head: Head, label: float, answer: Answer | None) -> float:
    return abs(head.to_scale(label) - head.to_scale(float(answer.value) if answer else 0))


def _loss(sample: Sample, prediction: Prediction) -> float:
    losses = []
    if sample.correct:
        probabilities = dict(prediction.top) | {NO_TOOL: prediction.no_tool or 0}
        losses.append(_log_loss(sum(probabilities.get(name, 0) for name in sample.correct)))
    for head in HEADS:
        label, answer = head.read(sample.labels.get(head.name)), prediction.heads[head.name]
        if isinstance(label, float):
            losses.append(scaled_error(head, label, answer))
        elif label is not None:
            losses.append(_log_loss(answer.probabilities.get(label, 0) if answer and answer.probabilities else 0))
    return sum(losses) / max(len(losses), 1)


def _log_loss(probability: float) -> float:
    return -math.log(min(max(probability, MIN_PROBABILITY), 1))
