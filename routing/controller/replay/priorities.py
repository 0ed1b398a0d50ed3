"""Which replay samples a training run gets. It imports no Django."""

import numpy as np

from learning.stats.votes import Floats, Ints

FLOOR = 0.05


def surprise_of(loss: Floats) -> Floats:
    """1 - exp(-loss): for a choice, the probability given to wrong answers. Bounded, so no wild label takes over."""
    return np.asarray(-np.expm1(-np.nan_to_num(np.maximum(loss, 0), nan=np.inf)))


def draw(surprise: Floats, count: int, seed: int) -> Ints:
    """Up to `count` places, ascending and without repeats. Each draw's chances follow max(surprise, FLOOR)."""
    if count >= len(surprise):
        return np.arange(len(surprise))
    weight = np.maximum(surprise, FLOOR)
    return np.sort(np.random.default_rng(seed).choice(len(weight), count, replace=False, p=weight / weight.sum()))
