"""Predicts and evaluates with the active version, or with the similarity baseline while there is none."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from learning.encoder.cache import embed
from learning.encoder.encoders import Pin, Vectors, requested_pin
from learning.encoder.image_cache import embed_pictures
from learning.versions.models import ModelVersion
from learning.versions.serving import active_model, fallback_in_force
from routing.controller.conversations.transcripts import query_of, samples_of
from routing.controller.engine.dataset import GATE, part_of
from routing.controller.engine.evaluation import evaluate_with_baseline
from routing.controller.engine.pictures import pictures_read, without_pictures
from routing.controller.engine.predictions import Prediction, Predictor, SimilarityBaseline
from routing.controller.engine.samples import Sample, chunked
from routing.controller.models import KIND
from routing.controller.options import TOP_K
from routing.controller.training_data import stored_samples
from tiebreak import values
from tiebreak.errors import BadInput, Conflict
from tiebreak.extras import IMAGES
from tiebreak.files.readers import request_rows
from tiebreak.images.reading import Pictures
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
UNREAD = "The pictures were not read, since no version that learned from pictures serves."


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


def load_controller(version: ModelVersion) -> "Controller":
    # Imported here, to keep scipy out of start-up.
    from routing.controller.engine.network import Controller

    return Controller.from_arrays(version.arrays())


def check_controller(version: ModelVersion) -> None:
    """Raise if a version cannot answer an empty chat, or cannot read its pictures on this machine."""
    controller = load_controller(version)
    controller.predict([Sample("", "", [])], lambda texts: np.zeros((len(texts), controller.size), np.float32))
    if controller.reads_pictures:
        IMAGES.require()


def _activate(version: ModelVersion) -> ActiveController:
    return ActiveController(load_controller(version), embedding_cache(version.pin), version.number)


def active_controller(project: Project) -> ActiveController:
    try:
        return active_model(project, KIND, _activate)
    except Conflict:
        fallback = fallback_in_force(project, KIND)
        note = f"{STOPPED} {fallback.reason}" if fallback else UNTRAINED
        return ActiveController(SimilarityBaseline(), embedding_cache(requested_pin()), None, note)


class Session:
    """Reads the rows of one request or command, and answers them all with one version.

    Their pictures are read only if that version learned from any, and they are never stored.
    """

    def __init__(self, project: Project, *, ignore_pictures: bool = False) -> None:
        self.project, self.model, self.ignore_pictures = project, active_controller(project), ignore_pictures
        self.predictor, self.pictures = self.model.predictor.reading(self._embed_pictures), Pictures()
        self._read_picture = self.pictures.add if self.predictor.reads_pictures and not ignore_pictures else None
        self._vectors: dict[str, Vectors] = {}
        self._met_pictures = False

    def query(self, fields: dict[str, Any]) -> Query:
        return values.label(fields, "id"), query_of(fields, self._read_picture)

    def samples(self, fields: dict[str, Any]) -> list[Sample]:
        return samples_of(fields, self._read_picture)

    def labelled(self, rows: Sequence[dict[str, Any]]) -> list[Sample]:
        return list(chain.from_iterable(request_rows(rows, self.samples)))

    def predict(self, queries: Iterable[Query], top_k: int = TOP_K, progress: Progress = silent) -> dict[str, Any]:
        """Predict the next step for each query, in order."""
        answers: list[dict[str, Any]] = []
        for chunk in chunked(queries):
            progress(len(answers), None, f"Predicting: {len(answers):,} rows")
            found = self.predictor.predict(self._noted(sample for _, sample in chunk), self.model.embed, top_k)
            answers += [_answer(name, prediction) for (name, _), prediction in zip(chunk, found, strict=True)]
        return {**self._header(), "predictions": answers}

    def evaluate(self, samples: Iterable[Sample] | None, progress: Progress) -> dict[str, Any]:
        """Evaluate on `samples`, or without them on the project's held-out conversations."""
        tested = self._noted(self._held_out() if samples is None else samples)
        figures = evaluate_with_baseline(self.predictor, tested, self.model.embed, progress)
        if figures["samples"]:
            return {**figures, **self._header()}
        if samples is None:
            raise Conflict("No imported conversation is held out yet. Give rows to evaluate on, or import more.")
        raise BadInput("No row has a decision to evaluate on.")

    def _held_out(self) -> Iterator[Sample]:
        for sample in stored_samples(self.project):
            if part_of(sample.group) == GATE:
                # A conversation that was imported after training may show a picture that the version learned.
                withheld = pictures_read(sample) if self.ignore_pictures else self.predictor.pictures
                yield without_pictures(sample, withheld)

    def _noted(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        for sample in samples:
            self._met_pictures = self._met_pictures or bool(sample.image_paths or pictures_read(sample))
            yield sample

    def _header(self) -> dict[str, Any]:
        unread = self._met_pictures and not (self.predictor.reads_pictures or self.ignore_pictures)
        note = f"{self.model.note} {UNREAD * unread}".strip()
        header = {"predictor": "baseline" if self.model.number is None else "trained", "version": self.model.number}
        return header | ({"note": note} if note else {})

    def _embed_pictures(self, keys: Sequence[str], encoder: Pin) -> Vectors:
        from learning.encoder.images import load_image_encoder

        if not self.pictures:
            # The samples are the project's own.
            return embed_pictures(self.project, keys, encoder)
        for key in set(keys) - self._vectors.keys():
            [self._vectors[key]] = load_image_encoder(encoder).encode([self.pictures[key].data])
        return np.stack([self._vectors[key] for key in keys])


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
