"""What any predictor answers, and how an answer is scored. The trained model and the baseline share it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from learning.stats.votes import Floats, Ints
from routing.controller.conversations.samples import NO_TOOL, Sample
from routing.controller.engine.heads import HEADS, TOOL, Head
from routing.controller.engine.rows import chunked
from routing.controller.engine.texts import Embed

LEAST_CHANCE = 1e-6
COLUMNS = (TOOL, *(head.name for head in HEADS))


@dataclass(frozen=True)
class Answer:
    value: bool | str | float
    # Both are None for a number.
    confidence: float | None = None
    chances: dict[bool | str, float] | None = None


@dataclass(frozen=True)
class Prediction:
    # A tool's name or NO_TOOL. These three are None, and `top` is empty, if no choice of tool was ever labelled.
    tool: str | None = None
    confidence: float | None = None
    no_tool: float | None = None
    # Offered tools and their chances, best first.
    top: list[tuple[str, float]] = field(default_factory=list)
    # Every head is here; None if it had no labels.
    heads: dict[str, Answer | None] = field(default_factory=lambda: dict.fromkeys(COLUMNS[1:]))


def choose(sample: Sample, chances: Sequence[float]) -> Prediction:
    """`chances` has no tool first, then the sample's tools, then perhaps padding."""
    by_name: dict[str, float] = {}
    for tool, chance in zip(sample.tools, chances[1:], strict=False):
        by_name[tool.name] = by_name.get(tool.name, 0) + chance
    top = sorted(by_name.items(), key=lambda pair: -pair[1])
    name, confidence = max([(NO_TOOL, chances[0]), *top[:1]], key=lambda pair: pair[1])
    return Prediction(name, confidence, chances[0], top)


@dataclass(frozen=True)
class Scores:
    """From 0 to 1, higher being better, for `learning.stats.gate.judge`. Which are NaN depends on the labels alone."""

    # (rows, COLUMNS), NaN where a row has no label.
    by_head: Floats
    # (rows,): a number for each row's group.
    clusters: Ints

    def of(self, head: str | None = None) -> tuple[Floats, Ints]:
        """Scores and clusters of the rows with a label for `head`; by default each row's mean over its heads."""
        scores = self.by_head if head is None else self.by_head[:, [COLUMNS.index(head)]]
        labelled = ~np.isnan(scores).all(1)
        return np.nanmean(scores[labelled], 1), self.clusters[labelled]


class Predictor(ABC):
    @abstractmethod
    def _predict(self, samples: Sequence[Sample], embed: Embed) -> Iterable[Prediction]:
        """For one chunk, with every offered tool in `top`."""

    def paired(self, samples: Iterable[Sample], embed: Embed) -> Iterator[tuple[Sample, Prediction]]:
        for chunk in chunked(samples):
            yield from zip(chunk, self._predict(chunk, embed), strict=True)

    def predict(self, samples: Iterable[Sample], embed: Embed, top_k: int = 5) -> list[Prediction]:
        return [replace(one, top=one.top[:top_k]) for _, one in self.paired(samples, embed)]

    def losses(self, samples: Iterable[Sample], embed: Embed) -> Floats:
        """(samples,): the mean loss over each one's labelled heads, and 0 if it has none."""
        return np.array([_loss(*pair) for pair in self.paired(samples, embed)])

    def scores(self, samples: Iterable[Sample], embed: Embed) -> Scores:
        groups: dict[str, int] = {}
        scores, clusters = [], []
        for sample, prediction in self.paired(samples, embed):
            hit = float(prediction.tool in sample.correct) if sample.correct else math.nan
            scores.append(np.array([hit, *(_score(head, sample, prediction.heads[head.name]) for head in HEADS)]))
            clusters.append(groups.setdefault(sample.group, len(groups)))
        return Scores(np.array(scores).reshape(-1, len(COLUMNS)), np.array(clusters, np.int64))


def _miss(head: Head, label: float, answer: Answer | None) -> float:
    return abs(head.to_scale(label) - head.to_scale(float(answer.value) if answer else 0))


def _score(head: Head, sample: Sample, answer: Answer | None) -> float:
    """1 - Brier/2 for a choice and 1/(1 + error) for a number. No answer counts as an even guess, or as 0."""
    label = head.read(sample.labels.get(head.name))
    if label is None:
        return math.nan
    if isinstance(label, float):
        return 1 / (1 + _miss(head, label, answer))
    if not (answer and answer.chances):
        return (1 + 1 / head.outputs) / 2
    return (1 + 2 * answer.chances.get(label, 0) - sum(chance**2 for chance in answer.chances.values())) / 2


def _loss(sample: Sample, prediction: Prediction) -> float:
    losses = []
    if sample.correct:
        chances = dict(prediction.top) | {NO_TOOL: prediction.no_tool or 0}
        losses.append(_surprisal(sum(chances.get(name, 0) for name in sample.correct)))
    for head in HEADS:
        label, answer = head.read(sample.labels.get(head.name)), prediction.heads[head.name]
        if isinstance(label, float):
            losses.append(_miss(head, label, answer))
        elif label is not None:
            losses.append(_surprisal(answer.chances.get(label, 0) if answer and answer.chances else 0))
    return sum(losses) / max(len(losses), 1)


def _surprisal(chance: float) -> float:
    return -math.log(min(max(chance, LEAST_CHANCE), 1))
