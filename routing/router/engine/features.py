"""Turns a task into the features that scores are predicted from: its vector, its words and its length."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from routing.prompts import PromptReader
from routing.router.engine.dataset import Array, chunks

MAX_CHARACTERS = 4000
MAX_AXES = 384
MAX_WORDS = 20_000
MAX_FITTED_ROWS = 10_000
# The weight of a standardised length feature, beside a vector of norm 1.
LENGTH_WEIGHT = 0.1
WORD = re.compile(r"[^\W\d_]{1,24}|[^\w\s]")
NUMBER = re.compile(r"\d+")


def words_of(task: str) -> list[str]:
    """Return the distinct words of a task, in order."""
    return list(dict.fromkeys(WORD.findall(task[:MAX_CHARACTERS].lower())))


def lengths_of(request: str) -> list[float]:
    """Return the log counts of a request's characters, words, numbers, lines, sentences and commas."""
    head = request[:MAX_CHARACTERS]
    marks = head.count(" "), len(NUMBER.findall(head)), head.count("\n"), head.count(". "), head.count(",")
    return [math.log1p(count) for count in (len(request), *marks)]


def _length_features(tasks: Sequence[str] | Array, requests: Sequence[str]) -> Array:
    """Return (tasks, 7): `lengths_of` each request, then the log of the task's length over the request's."""
    pairs = zip(tasks, requests, strict=True)
    return np.array([[*lengths_of(one), math.log((len(task) + 1) / (len(one) + 1))] for task, one in pairs], np.float32)


def unit(vectors: Array) -> Array:
    """Scale each vector to norm 1. The squares are summed in float64, since a caller's embedding may be huge."""
    norms = np.sqrt(np.square(vectors, dtype=np.float64).sum(1, keepdims=True))
    return np.asarray(vectors / np.maximum(norms, 1e-30), np.float32)


@dataclass(frozen=True, eq=False)
class Features:
    axes: Array  # (n, axes): the vector on its principal axes, the largest first
    lengths: Array  # (n, length features)
    # Row i has the words words[starts[i]:starts[i + 1]].
    words: Array
    starts: Array

    @cached_property
    def dense(self) -> Array:
        return np.concatenate([self.axes, self.lengths], 1)


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """The principal axes, the scales of the length features, and the vocabulary. It is fitted without scores."""

    centre: Array
    basis: Array  # (size, axes)
    # The mean and the scale of the length features. Stored versions use these names.
    shape_centre: Array
    shape_scale: Array
    vocabulary: tuple[str, ...]
    # See `PromptReader`. False in versions from release 0.1.0, which also lack the last length feature.
    finds_requests: bool = False

    @classmethod
    def fit(cls, tasks: Array, vectors: Array) -> "FeatureSpace":
        tasks, vectors = tasks[:MAX_FITTED_ROWS], unit(vectors[:MAX_FITTED_ROWS])
        centre = vectors.mean(0)
        vectors -= centre
        basis = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :MAX_AXES]
        requests = list(map(PromptReader().request, tasks))
        lengths = _length_features(tasks, requests)
        counts = Counter(chain.from_iterable(map(words_of, requests)))
        # NumPy's strings cannot hold a NUL.
        vocabulary = tuple(word for word, count in counts.most_common(MAX_WORDS) if count > 1 and word != "\0")
        scale = LENGTH_WEIGHT / np.maximum(lengths.std(0), 0.1)
        return cls(centre, np.ascontiguousarray(basis), lengths.mean(0), scale, vocabulary, finds_requests=True)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: at for at, word in enumerate(self.vocabulary)}

    def features(self, tasks: Sequence[str] | Array, vectors: Array) -> Features:
        axes = np.concatenate([(unit(vectors[part]) - self.centre) @ self.basis for part in chunks(len(vectors))])
        requests, ids = list(map(PromptReader(self.finds_requests).request, tasks)), self.word_ids
        lengths = _length_features(tasks, requests)[:, : len(self.shape_centre)]
        lengths = ((lengths - self.shape_centre) * self.shape_scale).clip(-4 * LENGTH_WEIGHT, 4 * LENGTH_WEIGHT)
        bags = [np.array([ids[word] for word in words_of(one) if word in ids], np.int32) for one in requests]
        return Features(axes, lengths, np.concatenate(bags), np.cumsum([0, *map(len, bags)]))
