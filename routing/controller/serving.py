"""Predicts and evaluates with the active version, or with the similarity baseline while there is none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from learning.encoder.cache import embed
from learning.encoder.encoders import Pin, Vectors, requested_pin
from learning.versions.models import ModelVersion
from learning.versions.serving import active_model, fallback_in_force
from routing.controller.conversations.transcripts import query_of, samples_of
from routing.controller.engine.dataset import GATE, part_of
from routing.controller.engine.evaluation import evaluate_with_baseline
from routing.controller.engine.predictions import Prediction, Predictor, SimilarityBaseline
from routing.controller.engine.samples import Sample, chunked
from routing.controller.models import KIND
from routing.controller.options import TOP_K
from routing.controller.training_data import stored_samples
from tiebreak import values
from tiebreak.errors import BadInput, Conflict
from tiebreak.files.readers import request_rows
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

if TYPE_CHECKING:
    from routing.controller.engine.network import Controller


# A row's own id, or "", and the turn after its last message.
Query = tuple[str, Sample]
DECIMALS = 6
MAX_CACHED_TEXTS = 8192
UNTRAINED = "No controller has passed the gate yet, so the untrained similarity baseline answers."
STOPPED = "No trained controller serves, so the untrained similarity baseline answers."


class EmbeddingCache:
    """Keeps vectors in memory, and never stores them. An agent sends its tools and earlier turns every time."""

    def __init__(self, encoder: Pin) -> None:
        self.encoder = encoder
        self.known: dict[str, Vectors] = {}

    def __call__(self, texts: Sequence[str]) -> Vectors:
        if not texts:
            return embed(texts, self.encoder)
        # A full cache is replaced and not emptied, since another thread may be reading it.
        known = self.known = self.known if len(self.known) < MAX_CACHED_TEXTS else {}
        if missing := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(missing, embed(missing, self.encoder, store=False), strict=True))
        return np.stack([known[text] for text in texts])


embedding_cache = cache(EmbeddingCache)


@dataclass(frozen=True)
class ActiveController:
    predictor: Predictor
    embed: EmbeddingCache
    number: int | None  # None for the baseline.
    note: str = ""  # Why the baseline answers.

    def header(self) -> dict[str, Any]:
        if self.number is None:
            return {"predictor": "baseline", "version": None, "note": self.note}
        return {"predictor": "trained", "version": self.number}


def load_controller(version: ModelVersion) -> "Controller":
    # Imported here, to keep torch out of start-up.
    from routing.controller.engine.network import Controller

    return Controller.from_arrays(version.arrays())


def _activate(version: ModelVersion) -> ActiveController:
    return ActiveController(load_controller(version), embedding_cache(version.pin), version.number)


def active_controller(project: Project) -> ActiveController:
    try:
        return active_model(project, KIND, _activate)
    except Conflict:
        fallback = fallback_in_force(project, KIND)
        note = f"{STOPPED} {fallback.reason}" if fallback else UNTRAINED
        return ActiveController(SimilarityBaseline(), embedding_cache(requested_pin()), None, note)


def parse_query(fields: dict[str, Any]) -> Query:
    return values.label(fields, "id"), query_of(fields)


def parse_labelled_rows(rows: Sequence[dict[str, Any]]) -> list[Sample]:
    return list(chain.from_iterable(request_rows(rows, samples_of)))


def predict(
    project: Project, queries: Iterable[Query], top_k: int = TOP_K, progress: Progress = silent
) -> dict[str, Any]:
    """Predict the next step for each query, in order, and all with one version."""
    model = active_controller(project)
    answers: list[dict[str, Any]] = []
    for chunk in chunked(queries):
        progress(len(answers), None, f"Predicting: {len(answers):,} rows")
        found = model.predictor.predict([sample for _, sample in chunk], model.embed, top_k)
        answers += [_answer(name, prediction) for (name, _), prediction in zip(chunk, found, strict=True)]
    return {**model.header(), "predictions": answers}


def evaluate(project: Project, samples: Iterable[Sample] | None, progress: Progress) -> dict[str, Any]:
    """Evaluate the serving predictor on `samples`, or without them on the project's held-out conversations."""
    model, held_out = active_controller(project), (one for one in stored_samples(project) if part_of(one.group) == GATE)
    figures = evaluate_with_baseline(model.predictor, held_out if samples is None else samples, model.embed, progress)
    if figures["samples"]:
        return {**figures, **model.header()}
    if samples is None:
        raise Conflict("No imported conversation is held out yet. Give rows to evaluate on, or import more.")
    raise BadInput("No row has a decision to evaluate on.")


def _answer(name: str, prediction: Prediction) -> dict[str, Any]:
    return {
        **({"id": name} if name else {}),
        "tool": prediction.tool,
        "confidence": _rounded(prediction.confidence),
        "top": [{"tool": tool, "confidence": _rounded(probability)} for tool, probability in prediction.top],
        "no_tool": _rounded(prediction.no_tool),
        "heads": {
            head: answer and {"value": _rounded(answer.value), "confidence": _rounded(answer.confidence)}
            for head, answer in prediction.heads.items()
        },
    }


def _rounded(value: object) -> object:
    return round(value, DECIMALS) if isinstance(value, float) else value
