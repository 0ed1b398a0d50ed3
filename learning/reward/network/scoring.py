"""The trained network in numpy, so that a process that only scores never loads torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning.reward.network.features import STYLES, Inputs
from learning.stats.votes import Floats

Arrays = Mapping[str, NDArray[Any]]
# In standard deviations, so that a text unlike any in training gets no extreme score.
REACH = 4.0
MIN_SPREAD = 0.1
ROWS_AT_ONCE = 4096


def fit_scaling(inputs: Inputs) -> dict[str, NDArray[Any]]:
    """Styles get unit variance. Vectors are only centred, so that the prior holds their many weights back."""
    spread = np.ones(inputs.shape[1], np.float32)
    spread[-len(STYLES) :] = np.maximum(inputs[:, -len(STYLES) :].std(axis=0), MIN_SPREAD)
    return {"centre": inputs.mean(axis=0), "spread": spread}


def scaled(arrays: Arrays, inputs: Inputs) -> Inputs:
    values: Inputs = inputs - arrays["centre"]
    values /= arrays["spread"]
    return np.clip(values, -REACH, REACH, out=values)


def member_scores(arrays: Arrays, inputs: Inputs) -> Floats:
    """(members, replies): x·linear + tanh(x·hidden + bias)·output."""
    scores = np.empty((len(arrays["linear"]), len(inputs)))
    for start in range(0, len(inputs), ROWS_AT_ONCE):
        x = scaled(arrays, inputs[start : start + ROWS_AT_ONCE])
        units = np.tanh(x @ arrays["hidden"] + arrays["bias"])
        scores[:, start : start + ROWS_AT_ONCE] = (x @ arrays["linear"] + units @ arrays["output"])[..., 0]
    return scores


def score(arrays: Arrays, inputs: Inputs) -> Floats:
    """(replies,) in natural log-odds: the mean over the members."""
    return np.asarray(member_scores(arrays, inputs).mean(axis=0))
