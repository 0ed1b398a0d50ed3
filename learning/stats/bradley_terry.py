"""The Bradley-Terry model: i beats j with probability sigmoid(s_i - s_j + coefficients·covariates).

The parameters are the scores, then a coefficient for each covariate. Only large fits import scipy, which loads slowly.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from learning.stats.votes import Floats, Ints, sum_by

if TYPE_CHECKING:
    from scipy import sparse

# A normal prior with a standard deviation of 3 log-odds, which weighs as much as half a vote between equals.
PRIOR_PRECISION = 1 / 9
# Above this many items, conjugate gradients find a Newton step sooner than a dense solver does.
DENSE_LIMIT = 250
MAX_STEPS = 100
# Newton's error after a step is about the square of that step.
TOLERANCE = 1e-6
MAX_SOLVER_STEPS, SOLVER_TOLERANCE = 1000, 1e-4


@dataclass(frozen=True, eq=False)
class Design:
    """The design matrix X, with a row per entry: 1 for its first item, -1 for its second, then its covariates."""

    size: int  # how many items there are: models, or responses
    first: Ints
    second: Ints
    covariates: Floats = field(default_factory=lambda: np.empty((0, 0)), kw_only=True)  # (features, entries)

    @property
    def width(self) -> int:
        return self.size + len(self.covariates)

    def dot(self, parameters: Floats) -> Floats:
        """Return X·parameters: the log-odds that each entry's first item wins."""
        gap = parameters[self.first] - parameters[self.second]
        return gap + parameters[self.size :] @ self.covariates if len(self.covariates) else gap

    def transpose_dot(self, values: Floats) -> Floats:
        """Return Xᵀ·values, where `values` is (entries,)."""
        scores = sum_by(self.first, values, self.size) - sum_by(self.second, values, self.size)
        return np.concatenate([scores, [row @ values for row in self.covariates]])

    def diagonal(self, values: Floats) -> Floats:
        """Return the diagonal of Xᵀ·diag(values)·X."""
        scores = sum_by(self.first, values, self.size) + sum_by(self.second, values, self.size)
        return np.concatenate([scores, [np.square(row) @ values for row in self.covariates]])

    def gram(self, values: Floats) -> Floats:
        """Return Xᵀ·diag(values)·X, as a dense matrix."""
        size, matrix = self.size, np.empty((self.width, self.width))
        edges = sum_by(self.first * size + self.second, values, size**2).reshape(size, size)
        edges = edges + edges.T
        matrix[:size, :size] = np.diag(edges.sum(axis=1)) - edges
        for place, row in enumerate(self.covariates, size):
            matrix[place] = matrix[:, place] = self.transpose_dot(values * row)
        return matrix


@dataclass(frozen=True, eq=False)
class PairCounts(Design):
    """A design with the wins of each side of each entry. Wins may be fractions."""

    first_wins: Floats
    second_wins: Floats


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.maximum(log_odds, -700))))


def compact(key: Ints, span: int) -> tuple[Ints, Ints]:
    """Return the sorted distinct values of `key`, which are below `span`, and each entry's index among them."""
    if span > 4 * len(key):
        return np.unique(key, return_inverse=True)
    # A table of all values saves a sort.
    seen = np.zeros(span, np.bool_)
    seen[key] = True
    return np.flatnonzero(seen), (np.cumsum(seen) - 1)[key]


def count_pairs(a: Ints, b: Ints, label: Floats, weight: Floats, size: int) -> PairCounts:
    """Sum votes by pair, lower number first. `label` is a's share of the vote. An item against itself is dropped."""
    return sum_pairs(a, b, weight * label, weight * (1 - label), size)


def sum_pairs(a: Ints, b: Ints, wins_a: Floats, wins_b: Floats, size: int) -> PairCounts:
    keys, slot = compact(np.minimum(a, b) * size + np.maximum(a, b), size**2)
    won, lost = (sum_by(slot, np.where(a < b, *sides), len(keys)) for sides in ((wins_a, wins_b), (wins_b, wins_a)))
    first, second = np.divmod(keys, max(size, 1))
    met = (first != second) & (won + lost > 0)
    return PairCounts(size, first[met], second[met], won[met], lost[met])


def objective(parameters: Floats, pairs: PairCounts, precision: float) -> float:
    """Return Σ wins·log(1 + e^-d) + losses·log(1 + e^d) + precision·|parameters|²/2, for the log-odds d."""
    log_odds = pairs.dot(parameters)
    shared = (pairs.first_wins + pairs.second_wins) @ np.log1p(np.exp(-np.abs(log_odds)))
    upsets = pairs.first_wins @ np.maximum(-log_odds, 0) + pairs.second_wins @ np.maximum(log_odds, 0)
    return float(shared + upsets + precision * (parameters @ parameters) / 2)


def gradient(parameters: Floats, pairs: PairCounts, precision: float) -> Floats:
    log_odds = pairs.dot(parameters)
    return (
        pairs.transpose_dot(pairs.second_wins * sigmoid(log_odds) - pairs.first_wins * sigmoid(-log_odds))
        + precision * parameters
    )


def hessian_weights(parameters: Floats, pairs: PairCounts) -> Floats:
    """Return each entry's n·p·(1 - p), for n votes that the first item wins with probability p."""
    odds = np.exp(-np.abs(pairs.dot(parameters)))
    return np.asarray((pairs.first_wins + pairs.second_wins) * odds / np.square(1 + odds))


def hessian(parameters: Floats, pairs: PairCounts, precision: float) -> "sparse.csr_array":
    """Return Xᵀ·diag(hessian_weights)·X + precision·I. Without covariates, the first term is a graph Laplacian."""
    from scipy import sparse

    weights, size = hessian_weights(parameters, pairs), pairs.size
    edges = sparse.csr_array((weights, (pairs.first, pairs.second)), shape=(size, size))
    edges = edges + edges.T
    matrix = sparse.diags_array(edges.sum(axis=1) + precision) - edges
    if len(pairs.covariates):
        rows = np.array([pairs.transpose_dot(weights * row) for row in pairs.covariates])
        corner = rows[:, size:] + precision * np.eye(len(rows))
        matrix = sparse.block_array([[matrix, rows[:, :size].T], [rows[:, :size], corner]])
    return sparse.csr_array(matrix)


def fit_scores(pairs: PairCounts, precision: float = PRIOR_PRECISION, start: Floats | None = None) -> Floats:
    """Return the posterior mode of the parameters, by damped Newton steps from `start`. The scores have mean 0."""
    parameters = np.zeros(pairs.width)
    if not len(pairs.first):
        return parameters
    if start is not None:
        parameters += start
        parameters[: pairs.size] -= parameters[: pairs.size].mean()
    loss = objective(parameters, pairs, precision)
    for _ in range(MAX_STEPS):
        step = solve_hessian(parameters, pairs, precision, gradient(parameters, pairs, precision))
        # The optimum has mean 0, so any common shift is rounding.
        step[: pairs.size] -= step[: pairs.size].mean()
        if np.abs(step).max() < TOLERANCE:
            return parameters - step
        # The slack is the objective's own rounding, which would otherwise stall the last steps.
        ceiling = loss + abs(loss) * 1e-13
        while (loss := objective(parameters - step, pairs, precision)) > ceiling:
            step /= 2
        parameters -= step
    return parameters


def solve_hessian(parameters: Floats, pairs: PairCounts, precision: float, target: Floats) -> Floats:
    """Return H⁻¹·target, for a target whose entries for the scores sum to 0."""
    if pairs.size <= DENSE_LIMIT:
        dense = pairs.gram(hessian_weights(parameters, pairs)) + precision * np.eye(pairs.width)
        # This penalises only a common shift of the scores, and keeps H well conditioned at any count.
        dense[: pairs.size, : pairs.size] += dense.diagonal().mean() / pairs.size
        return np.asarray(np.linalg.solve(dense, target))
    return solve_sparse(hessian(parameters, pairs, precision), target)


def solve_sparse(matrix: "sparse.csr_array", target: Floats) -> Floats:
    """Solve matrix·x = target to four figures, by conjugate gradients scaled by the diagonal."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import cg

    scaling = diags_array(1 / matrix.diagonal())
    return np.asarray(cg(matrix, target, rtol=SOLVER_TOLERANCE, maxiter=MAX_SOLVER_STEPS, M=scaling)[0])
