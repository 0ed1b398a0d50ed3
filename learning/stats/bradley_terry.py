"""Bradley-Terry scores: i beats j with probability sigmoid(s_i - s_j + coefficients·leads).

Parameters are the scores, then one coefficient for each row of `leads`. Only large fits import scipy, which is slow.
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
    """The matrix X with a row per entry: 1 for its first item, -1 for its second, then its leads."""

    size: int
    first: Ints
    second: Ints
    leads: Floats = field(default_factory=lambda: np.empty((0, 0)), kw_only=True)  # (features, entries)

    @property
    def width(self) -> int:
        return self.size + len(self.leads)

    def times(self, parameters: Floats) -> Floats:
        """X·parameters: each entry's log-odds."""
        lead = parameters[self.first] - parameters[self.second]
        return lead + parameters[self.size :] @ self.leads if len(self.leads) else lead

    def pull(self, values: Floats) -> Floats:
        """Xᵀ·values."""
        scores = sum_by(self.first, values, self.size) - sum_by(self.second, values, self.size)
        return np.concatenate([scores, [lead @ values for lead in self.leads]])

    def diagonal(self, values: Floats) -> Floats:
        """The diagonal of `gram`."""
        scores = sum_by(self.first, values, self.size) + sum_by(self.second, values, self.size)
        return np.concatenate([scores, [np.square(lead) @ values for lead in self.leads]])

    def gram(self, values: Floats) -> Floats:
        """Xᵀ·diag(values)·X."""
        size, matrix = self.size, np.empty((self.width, self.width))
        edges = sum_by(self.first * size + self.second, values, size**2).reshape(size, size)
        edges = edges + edges.T
        matrix[:size, :size] = np.diag(edges.sum(axis=1)) - edges
        for place, lead in enumerate(self.leads, size):
            matrix[place] = matrix[:, place] = self.pull(values * lead)
        return matrix


@dataclass(frozen=True, eq=False)
class PairCounts(Design):
    """What each side of each entry won. Wins may be fractions."""

    first_wins: Floats
    second_wins: Floats


def sigmoid(lead: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.maximum(lead, -700))))


def compact(key: Ints, span: int) -> tuple[Ints, Ints]:
    """The distinct values of a key below `span`, in order, and each entry's place among them."""
    if span > 4 * len(key):
        return np.unique(key, return_inverse=True)
    # A table of all values saves a sort.
    seen = np.zeros(span, np.bool_)
    seen[key] = True
    return np.flatnonzero(seen), (np.cumsum(seen) - 1)[key]


def count_pairs(a: Ints, b: Ints, label: Floats, weight: Floats, size: int) -> PairCounts:
    """Sum votes by pair, lower number first. `label` is a's share of the vote. An item against itself is dropped."""
    keys, slot = compact(np.minimum(a, b) * size + np.maximum(a, b), size**2)
    share = np.where(a < b, label, 1 - label)
    won, lost = sum_by(slot, weight * share, len(keys)), sum_by(slot, weight * (1 - share), len(keys))
    first, second = np.divmod(keys, max(size, 1))
    met = (first != second) & (won + lost > 0)
    return PairCounts(size, first[met], second[met], won[met], lost[met])


def objective(parameters: Floats, pairs: PairCounts, precision: float) -> float:
    """Σ wins·log(1 + e^-d) + losses·log(1 + e^d) + precision·|parameters|²/2, where d is the entry's log-odds."""
    lead = pairs.times(parameters)
    shared = (pairs.first_wins + pairs.second_wins) @ np.log1p(np.exp(-np.abs(lead)))
    upsets = pairs.first_wins @ np.maximum(-lead, 0) + pairs.second_wins @ np.maximum(lead, 0)
    return float(shared + upsets + precision * (parameters @ parameters) / 2)


def gradient(parameters: Floats, pairs: PairCounts, precision: float) -> Floats:
    lead = pairs.times(parameters)
    return pairs.pull(pairs.second_wins * sigmoid(lead) - pairs.first_wins * sigmoid(-lead)) + precision * parameters


def curves(parameters: Floats, pairs: PairCounts) -> Floats:
    """Each entry's n·p·(1 - p)."""
    odds = np.exp(-np.abs(pairs.times(parameters)))
    return np.asarray((pairs.first_wins + pairs.second_wins) * odds / np.square(1 + odds))


def hessian(parameters: Floats, pairs: PairCounts, precision: float) -> "sparse.csr_array":
    """Xᵀ·diag(curves)·X + precision·I. Without leads, that is the Laplacian of the graph of pairs, plus the prior."""
    from scipy import sparse

    curve, size = curves(parameters, pairs), pairs.size
    edges = sparse.csr_array((curve, (pairs.first, pairs.second)), shape=(size, size))
    edges = edges + edges.T
    matrix = sparse.diags_array(edges.sum(axis=1) + precision) - edges
    if len(pairs.leads):
        rows = np.array([pairs.pull(curve * lead) for lead in pairs.leads])
        corner = rows[:, size:] + precision * np.eye(len(rows))
        matrix = sparse.block_array([[matrix, rows[:, :size].T], [rows[:, :size], corner]])
    return sparse.csr_array(matrix)


def fit_scores(pairs: PairCounts, precision: float = PRIOR_PRECISION, start: Floats | None = None) -> Floats:
    """The most probable parameters, by damped Newton steps from `start`. The scores have mean 0."""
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
        ceiling = loss * (1 + 1e-13)
        while (loss := objective(parameters - step, pairs, precision)) > ceiling:
            step /= 2
        parameters -= step
    return parameters


def solve_hessian(parameters: Floats, pairs: PairCounts, precision: float, slope: Floats) -> Floats:
    """Return H⁻¹·slope, for a slope whose entries for the scores sum to 0."""
    if pairs.size <= DENSE_LIMIT:
        dense = pairs.gram(curves(parameters, pairs)) + precision * np.eye(pairs.width)
        # Stiffened against a common shift alone, so that it stays well conditioned at any count.
        dense[: pairs.size, : pairs.size] += dense.diagonal().mean() / pairs.size
        return np.asarray(np.linalg.solve(dense, slope))
    return solve_sparse(hessian(parameters, pairs, precision), slope)


def solve_sparse(matrix: "sparse.csr_array", target: Floats) -> Floats:
    """Solve matrix·x = target to four figures, by conjugate gradients scaled by the diagonal."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import cg

    scaling = diags_array(1 / matrix.diagonal())
    return np.asarray(cg(matrix, target, rtol=SOLVER_TOLERANCE, maxiter=MAX_SOLVER_STEPS, M=scaling)[0])
