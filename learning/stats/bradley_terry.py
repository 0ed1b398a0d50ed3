"""Bradley-Terry scores: i beats j with probability sigmoid(s_i - s_j)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.special import expit

from learning.stats.votes import Floats, Ints, sum_by

# A normal prior with a standard deviation of 3 log-odds, which weighs as much as half a vote between equals.
PRIOR_PRECISION = 1 / 9
Z_95 = 1.959963984540054
# Above this many items, no square matrix is built.
DENSE_LIMIT = 2000
MAX_STEPS = 100
TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class PairCounts:
    """One entry per pair of the `size` items that met, with first < second. Wins may be fractions."""

    size: int
    first: Ints
    second: Ints
    first_wins: Floats
    second_wins: Floats


@dataclass(frozen=True, eq=False)
class Scores:
    """Natural log-odds with mean 0, and the standard errors of these centred scores. Both are (items,)."""

    score: Floats
    error: Floats

    @property
    def low(self) -> Floats:
        return self.score - Z_95 * self.error

    @property
    def high(self) -> Floats:
        return self.score + Z_95 * self.error


def count_pairs(a: Ints, b: Ints, label: Floats, weight: Floats, size: int) -> PairCounts:
    """Sum votes by pair. `label` is a's share of the vote, from 0 to 1. An item against itself is dropped."""
    key = np.minimum(a, b) * size + np.maximum(a, b)
    # A table of all pairs saves a sort, unless it would be larger than the votes.
    keys, slot = (np.arange(size**2), key) if size**2 <= len(key) else np.unique(key, return_inverse=True)
    share = np.where(a < b, label, 1 - label)
    won, lost = sum_by(slot, weight * share, len(keys)), sum_by(slot, weight * (1 - share), len(keys))
    first, second = np.divmod(keys, max(size, 1))
    met = (first != second) & (won + lost > 0)
    return PairCounts(size, first[met], second[met], won[met], lost[met])


def objective(score: Floats, pairs: PairCounts, precision: float) -> float:
    """Σ wins·log(1 + e^-d) + losses·log(1 + e^d) + precision·|s|²/2, where d = s_first - s_second."""
    lead = score[pairs.first] - score[pairs.second]
    loss = pairs.first_wins * np.logaddexp(0, -lead) + pairs.second_wins * np.logaddexp(0, lead)
    return float(loss.sum() + precision * np.square(score).sum() / 2)


def gradient(score: Floats, pairs: PairCounts, precision: float) -> Floats:
    lead = score[pairs.first] - score[pairs.second]
    slope = pairs.second_wins * expit(lead) - pairs.first_wins * expit(-lead)
    return sum_by(pairs.first, slope, pairs.size) - sum_by(pairs.second, slope, pairs.size) + precision * score


def hessian(score: Floats, pairs: PairCounts, precision: float) -> sparse.csr_array:
    """The Laplacian of the graph of pairs, with edges n·p·(1 - p), plus the prior."""
    lead = score[pairs.first] - score[pairs.second]
    curve = (pairs.first_wins + pairs.second_wins) * expit(lead) * expit(-lead)
    edges = sparse.csr_array((curve, (pairs.first, pairs.second)), shape=(pairs.size, pairs.size))
    edges = edges + edges.T
    return sparse.csr_array(sparse.diags_array(edges.sum(axis=1) + precision) - edges)


def fit(pairs: PairCounts, precision: float = PRIOR_PRECISION) -> Scores:
    """The most probable scores, by damped Newton steps, with errors from the inverse Hessian."""
    score = np.zeros(pairs.size)
    if pairs.size < 2:
        return Scores(score, np.zeros(pairs.size))
    for _ in range(MAX_STEPS):
        step = _solve(hessian(score, pairs, precision), gradient(score, pairs, precision))
        # The optimum has mean 0, so any common shift is rounding.
        step -= step.mean()
        # The slack is the objective's own rounding, which would otherwise stall the last steps.
        ceiling = objective(score, pairs, precision) * (1 + 1e-13)
        while objective(score - step, pairs, precision) > ceiling:
            step /= 2
        score -= step
        if np.abs(step).max() < TOLERANCE:
            break
    return Scores(score, np.sqrt(_centred_variances(hessian(score, pairs, precision), precision)))


def _solve(matrix: sparse.csr_array, vector: Floats) -> Floats:
    if len(vector) <= DENSE_LIMIT:
        return np.asarray(np.linalg.solve(_pinned(matrix), vector))
    return np.asarray(cg(matrix, vector, rtol=1e-6, maxiter=1000, M=sparse.diags_array(1 / matrix.diagonal()))[0])


def _centred_variances(matrix: sparse.csr_array, precision: float) -> Floats:
    """Of s - mean(s). Votes say nothing of the mean, so its variance, the prior's, must not widen every interval."""
    size, diagonal = matrix.shape[0], matrix.diagonal()
    if size > DENSE_LIMIT:
        # As if every opponent's score were known.
        return np.asarray(1 / diagonal)
    return np.asarray(np.diag(np.linalg.inv(_pinned(matrix))) - 1 / (size * (precision + diagonal.mean())))


def _pinned(matrix: sparse.csr_array) -> Floats:
    """The Hessian, stiffened against a common shift alone, so that it stays well conditioned at any count."""
    return np.asarray(matrix.toarray() + matrix.diagonal().mean() / matrix.shape[0])
