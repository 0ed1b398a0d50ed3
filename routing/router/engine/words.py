"""Ridge regression on each word by itself, which needs no matrix however large the vocabulary."""

from dataclasses import dataclass

import numpy as np

from routing.router.engine.arrays import Array
from routing.router.engine.features import Features

PENALTY = 50


@dataclass(frozen=True, eq=False)
class Words:
    effects: Array  # (vocabulary, targets): the shrunken mean of the centred target over tasks with the word

    def predict(self, features: Features) -> Array:
        spans = zip(features.starts, features.starts[1:], strict=False)
        return np.array([self.effects[features.words[a:b]].sum(0) / max(b - a, 1) for a, b in spans])


def fit_words(features: Features, vocabulary: int, targets: Array) -> tuple[Words, Array]:
    """Also gives each row's prediction with its own score taken out of every word's mean."""
    words, sizes = features.words, np.diff(features.starts)
    row = np.repeat(np.arange(len(targets)), sizes)
    effects, left_out = np.zeros((vocabulary, targets.shape[1]), np.float32), np.zeros(targets.shape)
    for at, target in enumerate(targets.T):
        known, value = ~np.isnan(target)[row], np.nan_to_num(target)[row]
        sums, counts = np.bincount(words, value, vocabulary), np.bincount(words, known, vocabulary) + PENALTY
        effects[:, at] = sums / counts
        without = (sums[words] - value) / (counts[words] - known)
        left_out[:, at] = np.bincount(row, without, len(targets)) / np.maximum(sizes, 1)
    return Words(effects), left_out
