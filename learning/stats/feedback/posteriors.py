"""Beta posteriors over the chance of a thumbs-up, and Thompson sampling from them."""

from typing import TypedDict

import numpy as np
from scipy import special

from learning.stats.votes import Bools, Floats, Ints

PRIOR = 1.0
# Even in normal scores, so that the tails, where a weak model wins, are resolved too.
QUANTILES = special.ndtr(np.linspace(-6, 6, 161))


class Estimate(TypedDict):
    alpha: float
    beta: float
    reliability: float
    samples: int
    low: float
    high: float
    ci_width: float


def tally(up: Bools, weight: Floats, group: Ints, groups: int) -> tuple[Floats, Floats]:
    """Alpha and beta, each (groups,), from arrays of (events,). Every event is either up or down."""
    sums = np.asarray(np.bincount(2 * group + up, weight, 2 * groups) + PRIOR, np.float64)
    return sums[1::2], sums[::2]


def estimate(alpha: float, beta: float, samples: int) -> Estimate:
    """The mean, and the exact interval with 2.5% in each tail."""
    alpha, beta = float(alpha), float(beta)
    low, high = map(float, special.betaincinv(alpha, beta, [0.025, 0.975]))
    mean = alpha / (alpha + beta)
    return Estimate(
        alpha=alpha, beta=beta, reliability=mean, samples=int(samples), low=low, high=high, ci_width=high - low
    )


def thompson(alpha: Floats, beta: Floats, chance: np.random.Generator) -> int:
    return int(np.argmax(chance.beta(alpha, beta)))


def chance_of_best(alpha: Floats, beta: Floats) -> Floats:
    """How often `thompson` picks each: ∫ Π_{j≠i} F_j dF_i, by trapezoids between every posterior's quantiles."""
    a, b = alpha[:, None], beta[:, None]
    levels = QUANTILES if len(alpha) <= 20 else QUANTILES[::4]
    grid = np.unique(np.append(special.betaincinv(a, b, levels), [0.0, 1.0]))
    below = special.betainc(a, b, grid)
    logs = np.log(np.maximum(below, 1e-300))
    others = np.exp(logs.sum(axis=0) - logs)
    chances = (np.diff(below) * (others[:, 1:] + others[:, :-1]) / 2).sum(axis=1)
    return np.asarray(chances / chances.sum())


def chance_of_rise(before: Estimate, after: Estimate) -> float:
    both = (before, after)
    return float(chance_of_best(np.array([one["alpha"] for one in both]), np.array([one["beta"] for one in both]))[1])
