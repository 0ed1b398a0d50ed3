"""Shrinks fitted Bradley-Terry scores, to take out the part that is luck. It needs only the totals for each pair.

Pairing by the standings stretches the scale: a model that was lucky early meets stronger opponents and is seldom
checked against those it passed. And among many models, those with few votes crowd both ends of the table.
"""

import math
from collections.abc import Iterator

import numpy as np

from learning.stats.bradley_terry import (
    PRIOR_PRECISION,
    PairCounts,
    fit_scores,
    hessian_weights,
    sigmoid,
    solve_hessian,
)
from learning.stats.votes import Floats, sum_by

# Scores are rounded to this many steps, to average over all pairs of models without listing them.
STEPS = 256
# Scores closer than this differ by rounding alone.
LEAST_GAP = 1e-6
# Iterations stop when the factor, or the scores' sum of squares, changes by less than this share.
TOLERANCE = 0.003
SPREAD_TOLERANCE = 0.02
MAX_REFITS = 25
# Without a floor, votes that never contradict each other would widen the learned prior for ever.
LEAST_PRECISION = 0.01
# From this many models on, their scores' spread is known well enough to serve as the prior.
MANY_MODELS = 100
# That prior's standard deviation is at least 0.5, so that a weak study still tells its models apart.
MOST_PRECISION = 4.0


def shrink(pairs: PairCounts, parameters: Floats) -> Floats:
    """Return the parameters that a leaderboard shows, given the fitted ones."""
    if _count_models(pairs) < MANY_MODELS:
        return unstretch(pairs, parameters)
    last = math.inf
    for mean, square in _posteriors(pairs, parameters, PRIOR_PRECISION, MOST_PRECISION):
        parameters = np.append(mean, parameters[pairs.size :])
        if abs(square - last) <= SPREAD_TOLERANCE * square:
            break
        last = square
    return parameters


def unstretch(pairs: PairCounts, parameters: Floats) -> Floats:
    """Return the fitted parameters with all scores shrunk by one factor, so that their order stays as it is."""
    most, least = _factor_bounds(pairs, parameters)
    factor = most
    if most - least > TOLERANCE:
        # Only halfway, since pairs that were fixed in advance by known strengths look the same, and stretch nothing.
        factor = math.sqrt(most * min(empirical_bayes_factor(pairs, parameters, least), most))
    return np.append(factor * parameters[: pairs.size], parameters[pairs.size :])


def _factor_bounds(pairs: PairCounts, parameters: Floats) -> tuple[float, float]:
    """Return the factors that undo the first-order bias, as measured at the fitted scores s and at the shrunk ones.

    Let a pair have the gap d with the variance v, and the weight h in the Hessian H. Along s, the bias times sᵀHs is
    closeness·Σh·Σhvd²/Σhd² from the pairing, plus Σhvd·tanh(d/2)/2 from the logistic curve, less precision·|s|² from
    the prior. The last two count only where they lessen the first, so both factors are 1 for random pairs.
    """
    score, weight = parameters[: pairs.size], hessian_weights(parameters, pairs)
    gap = score[pairs.first] - score[pairs.second]
    if np.abs(gap).max(initial=0) < LEAST_GAP:
        return 1.0, 1.0
    own = _own_variances(pairs, weight, PRIOR_PRECISION)
    variance, square = own[pairs.first] + own[pairs.second], weight * np.square(gap)
    bandwidth = math.sqrt(np.average(variance, weights=weight))
    pairing = closeness(pairs, score, weight, bandwidth) * weight.sum() * np.average(variance, weights=square)
    curvature, inward = (weight * variance) @ (gap * np.tanh(gap / 2)) / 2, PRIOR_PRECISION * (score @ score)
    outward, spread = pairing + min(curvature, inward), square.sum()
    if outward <= inward:
        return 1.0, 1.0
    total = spread + inward
    # At c·s, `inward` and `total` are c² times as large. Solve 1/c = 1 + bias for c, or come as near as any c does.
    root = (total + math.sqrt(max(total**2 - 4 * outward * spread, 0))) / (2 * spread)
    most = float(total / (spread + outward))
    return most, min(float(root), most)


def empirical_bayes_factor(pairs: PairCounts, parameters: Floats, least: float) -> float:
    """Return the factor that empirical Bayes implies, or `least` if that is larger.

    However the pairs were chosen, the posterior mean m of normal scores t gives E[s·t] = s·m. The slope of the fitted
    s on t is therefore s·m/|t|².
    """
    factor = math.inf
    for mean, square in _posteriors(pairs, parameters):
        last, factor = factor, square / float(parameters[: pairs.size] @ mean)
        if factor <= least or abs(factor - last) < TOLERANCE * factor:
            break
    return max(factor, least)


def _posteriors(
    pairs: PairCounts, parameters: Floats, least: float = LEAST_PRECISION, most: float = math.inf
) -> Iterator[tuple[Floats, float]]:
    """Yield the scores' posterior mean and expected sum of squares, as MacKay's fixed point learns the prior.

    The prior's precision stays between `least` and `most`.
    """
    size, models, mode = pairs.size, _count_models(pairs), parameters
    square = float(parameters[:size] @ parameters[:size])
    for _ in range(MAX_REFITS):
        precision = min(max((models - 1) / max(square, LEAST_GAP**2), least), most)
        mode = fit_scores(pairs, precision, start=mode)
        weight = hessian_weights(mode, pairs)
        own = _own_variances(pairs, weight, precision)
        # The posterior is skewed outwards, so its mean lies beyond its mode.
        skew = weight * (own[pairs.first] + own[pairs.second]) * np.tanh(pairs.dot(mode) / 2) / 2
        mean = (mode + solve_hessian(mode, pairs, precision, pairs.transpose_dot(skew)))[:size]
        square = float(models * (mean @ mean) / (1 - precision * own).sum())
        yield mean, square


def closeness(pairs: PairCounts, score: Floats, weight: Floats, bandwidth: float) -> float:
    """Return how much the pairing favours small gaps: 0 if it is random, and about 1 if only equals meet.

    If a gap d is asked for f(d) times as often as at random, this is the mean of -d·f'/f over the pairs, by `weight`.
    By parts, that is how far the mean of -d·R'/R falls short of its mean under random pairing, whose density of gaps
    is R, smoothed over `bandwidth`. For normal scores it is 1 less the ratio of the mean squared gaps.
    """
    played = pairs.diagonal(pairs.first_wins + pairs.second_wins)[: pairs.size]
    low, span = score[played > 0].min(), np.ptp(score[played > 0])
    step = np.rint((score - low) / span * STEPS).clip(0, STEPS).astype(np.int64)
    share, gaps = played / played.sum(), np.arange(-STEPS, STEPS + 1) * span / STEPS
    mass = sum_by(step, share, STEPS + 1)
    random = np.correlate(mass, mass, "full")
    # No model meets itself.
    random[STEPS] = max(random[STEPS] - share @ share, 0)
    random *= sigmoid(gaps) * sigmoid(-gaps)
    seen = sum_by(step[pairs.first] - step[pairs.second] + STEPS, weight, len(gaps))
    used = (random > 0) | (seen > 0)
    gaps, random, seen = gaps[used], random[used] / random.sum(), seen[used] / seen.sum()
    bandwidth = max(bandwidth, span / STEPS)
    offset = np.subtract.outer(gaps, gaps) / bandwidth
    kernel = np.exp(-np.square(offset) / 2)
    falling = (kernel * offset) @ random / np.maximum(kernel @ random, np.finfo(float).tiny) / bandwidth
    return float((random - seen) @ (gaps * falling))


def _count_models(pairs: PairCounts) -> int:
    return int(np.count_nonzero(pairs.diagonal(pairs.first_wins + pairs.second_wins)[: pairs.size]))


def _own_variances(pairs: PairCounts, weight: Floats, precision: float) -> Floats:
    """Return each score's variance if its opponents' were known."""
    return 1 / (pairs.diagonal(weight)[: pairs.size] + precision)
