"""What the predictors see of a task: its vector, its words and its length."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from learning.encoder.prompts import request_of
from routing.router.engine.arrays import Array, chunks

MAX_CHARACTERS = 4000
MAX_AXES = 384
MAX_WORDS = 20_000
SAMPLE = 10_000
# A standardised measure of length counts this much beside a vector of length 1.
SHAPE_WEIGHT = 0.1
WORD = re.compile(r"[^\W\d_]{1,24}|[^\w\s]")
NUMBER = re.compile(r"\d+")


def words_of(task: str) -> list[str]:
    """Each once."""
    return list(dict.fromkeys(WORD.findall(task[:MAX_CHARACTERS].lower())))


def shape_of(request: str) -> list[float]:
    head = request[:MAX_CHARACTERS]
    marks = head.count(" "), len(NUMBER.findall(head)), head.count("\n"), head.count(". "), head.count(",")
    return [math.log1p(count) for count in (len(request), *marks)]


def shapes_of(tasks: Sequence[str] | Array, requests: Sequence[str]) -> Array:
    """(tasks, measures). The last is how much text stands beside the request."""
    pairs = zip(tasks, requests, strict=True)
    return np.array([[*shape_of(one), math.log((len(task) + 1) / (len(one) + 1))] for task, one in pairs], np.float32)


def unit(vectors: Array) -> Array:
    lengths = np.sqrt(np.square(vectors, dtype=np.float64).sum(1, keepdims=True))
    return np.asarray(vectors / np.maximum(lengths, 1e-30), np.float32)


@dataclass(frozen=True, eq=False)
class Features:
    axes: Array  # (n, axes): the vector on its principal axes, the largest first
    shape: Array  # (n, measures)
    # Row i has the words words[starts[i]:starts[i + 1]].
    words: Array
    starts: Array

    @cached_property
    def dense(self) -> Array:
        return np.concatenate([self.axes, self.shape], 1)


@dataclass(frozen=True, eq=False)
class Space:
    """Fitted without the scores, on a bounded sample."""

    centre: Array
    basis: Array  # (size, axes)
    shape_centre: Array
    shape_scale: Array
    vocabulary: tuple[str, ...]
    # Versions that release 0.1.0 trained take all of a task for its request, and lack the last measure.
    finds_requests: bool = False

    @classmethod
    def fit(cls, tasks: Array, vectors: Array) -> "Space":
        tasks, vectors = tasks[:SAMPLE], unit(vectors[:SAMPLE])
        centre = vectors.mean(0)
        vectors -= centre
        basis = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :MAX_AXES]
        requests = [request_of(task) for task in tasks]
        shapes = shapes_of(tasks, requests)
        counts = Counter(chain.from_iterable(map(words_of, requests)))
        # NumPy's strings cannot hold a NUL.
        vocabulary = tuple(word for word, count in counts.most_common(MAX_WORDS) if count > 1 and word != "\0")
        scale = SHAPE_WEIGHT / np.maximum(shapes.std(0), 0.1)
        return cls(centre, np.ascontiguousarray(basis), shapes.mean(0), scale, vocabulary, finds_requests=True)

    @cached_property
    def places(self) -> dict[str, int]:
        return {word: at for at, word in enumerate(self.vocabulary)}

    def features(self, tasks: Sequence[str] | Array, vectors: Array) -> Features:
        axes = np.concatenate([(unit(vectors[part]) - self.centre) @ self.basis for part in chunks(len(vectors))])
        requests = [request_of(task) if self.finds_requests else task for task in tasks]
        shape = (shapes_of(tasks, requests)[:, : len(self.shape_centre)] - self.shape_centre) * self.shape_scale
        places = self.places
        bags = [np.array([places[word] for word in words_of(one) if word in places], np.int32) for one in requests]
        starts = np.cumsum([0, *map(len, bags)])
        return Features(axes, shape.clip(-4 * SHAPE_WEIGHT, 4 * SHAPE_WEIGHT), np.concatenate(bags), starts)
