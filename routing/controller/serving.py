"""Predictions from the active version, or from the similarity baseline while there is none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from learning.encoder.cache import embed
from learning.encoder.encoders import Pin, Vectors, wanted
from learning.versions.models import ModelVersion
from learning.versions.serving import active_model, fallback_in_force
from routing.controller.engine.baseline import Similarity
from routing.controller.engine.predictions import Answer, Prediction, Predictor
from routing.controller.engine.rows import chunked
from routing.controller.models import KIND
from routing.controller.options import TOP_K
from routing.controller.reports import STOPPED, UNTRAINED
from routing.controller.rows import Query
from tiebreak.errors import Conflict
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

if TYPE_CHECKING:
    from routing.controller.engine.controller import Controller

DECIMALS = 6
TEXTS_REMEMBERED = 8192


class Recent:
    """An agent sends its tools and earlier turns with every request. They are kept in memory, and never stored."""

    def __init__(self, encoder: Pin) -> None:
        self.encoder = encoder
        self.known: dict[str, Vectors] = {}

    def __call__(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return embed(texts, self.encoder)
        # Replaced and never emptied, since another thread may be reading it.
        known = self.known = self.known if len(self.known) < TEXTS_REMEMBERED else {}
        if missing := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(missing, embed(missing, self.encoder, store=False), strict=True))
        return np.stack([known[text] for text in texts])


recent = cache(Recent)


@dataclass(frozen=True)
class Served:
    predictor: Predictor
    embed: Recent
    # None for the baseline.
    number: int | None
    # Why the baseline answers.
    note: str = UNTRAINED

    def label(self) -> dict[str, Any]:
        if self.number is None:
            return {"predictor": "baseline", "version": None, "note": self.note}
        return {"predictor": "trained", "version": self.number}


def restore(version: ModelVersion) -> "Controller":
    from routing.controller.engine.controller import Controller

    return Controller.from_arrays(version.arrays())


def _build(version: ModelVersion) -> Served:
    return Served(restore(version), recent(version.pin), version.number)


def served(project: Project) -> Served:
    try:
        return active_model(project, KIND, _build)
    except Conflict:
        fallback = fallback_in_force(project, KIND)
        note = f"{STOPPED} {fallback.reason}" if fallback else UNTRAINED
        return Served(Similarity(), recent(wanted()), None, note)


def predict(
    project: Project, queries: Iterable[Query], top_k: int = TOP_K, progress: Progress = silent
) -> dict[str, Any]:
    """One answer for each row, in order, all from one version."""
    model = served(project)
    answers: list[dict[str, Any]] = []
    for chunk in chunked(queries):
        progress(len(answers), None, f"Predicting: {len(answers):,} rows")
        found = model.predictor.predict([sample for _, sample in chunk], model.embed, top_k)
        answers += [_answer(name, prediction) for (name, _), prediction in zip(chunk, found, strict=True)]
    return {**model.label(), "predictions": answers}


def _answer(name: str, prediction: Prediction) -> dict[str, Any]:
    return {
        **({"id": name} if name else {}),
        "tool": prediction.tool,
        "confidence": _rounded(prediction.confidence),
        "top": [{"tool": tool, "confidence": _rounded(chance)} for tool, chance in prediction.top],
        "no_tool": _rounded(prediction.no_tool),
        "heads": {head: answer and _head(answer) for head, answer in prediction.heads.items()},
    }


def _head(answer: Answer) -> dict[str, Any]:
    return {"value": _rounded(answer.value), "confidence": _rounded(answer.confidence)}


def _rounded(value: object) -> object:
    return round(value, DECIMALS) if isinstance(value, float) else value
