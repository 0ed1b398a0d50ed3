"""A strength for each response: i beats j with probability sigmoid(r_i - r_j), and r_i ~ N(prior_i, spread²).

Responses meet only others to their prompt, so the Hessian falls into small blocks, which are inverted exactly.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg

from learning.stats.bradley_terry import PairCounts, gradient, hessian, objective
from learning.stats.votes import UNKNOWN, Floats, Ints

# How far a response is expected to lie from its model's score, in log-odds.
SPREAD = 1.0
# In a larger group of responses, each variance is worked out as if the other strengths were known.
BLOCK_LIMIT = 128
MAX_STEPS = 50
TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Strengths:
    """The Laplace approximation: a normal distribution around the most probable strengths."""

    strength: Floats  # (responses,), like the next four
    variance: Floats
    block: Ints  # shared by responses that votes link; UNKNOWN past BLOCK_LIMIT
    # Within a block, the covariance of i and j is covariances[row[i] + place[j]].
    row: Ints
    place: Ints
    covariances: Floats

    def difference_variance(self, a: Ints, b: Ints) -> Floats:
        """Return the variance of r_a - r_b for each pair. Many votes between the two make it small."""
        linked = (self.block[a] == self.block[b]) & (self.block[a] != UNKNOWN)
        shared = np.where(a == b, self.variance[a], 0.0)
        shared[linked] = self.covariances[self.row[a[linked]] + self.place[b[linked]]]
        return np.asarray(self.variance[a] + self.variance[b] - 2 * shared)


def fit_strengths(pairs: PairCounts, prior: Floats, spread: float = SPREAD) -> Strengths:
    """Fit the strengths by Newton's method. `prior` is (responses,): the score of each one's model."""
    precision, strength = spread**-2, prior.astype(np.float64)

    def cost(values: Floats) -> float:
        return objective(values, pairs, 0) + precision * float(np.square(values - prior).sum()) / 2

    curvature, least = hessian(strength, pairs, precision), cost(strength)
    for _ in range(MAX_STEPS if len(pairs.first) else 0):
        grad = gradient(strength, pairs, 0) + precision * (strength - prior)
        step = cg(curvature, grad, rtol=1e-4, maxiter=500, M=sparse.diags_array(1 / curvature.diagonal()))[0]
        # The slack is the cost's own rounding.
        while (reached := cost(strength - step)) > least * (1 + 1e-12):
            step /= 2
        strength, least = strength - step, reached
        curvature = hessian(strength, pairs, precision)
        if np.abs(step).max() < TOLERANCE:
            break
    return _laplace(strength, curvature)


def _laplace(strength: Floats, curvature: sparse.csr_array) -> Strengths:
    """Invert the Hessian block by block, with all the blocks of one size in one call."""
    block = connected_components(curvature, directed=False)[1].astype(np.int64)
    size, variance = np.bincount(block)[block], 1 / curvature.diagonal()
    row, place = np.zeros_like(block), np.zeros_like(block)
    order = np.lexsort((block, size))
    inverses, filled = [np.zeros(0)], 0
    for width in np.unique(size[size <= BLOCK_LIMIT]).tolist():
        members = order[size[order] == width]
        number = np.arange(len(members))
        row[members], place[members] = filled + number * width, number % width
        entries = curvature[members].tocoo()
        dense = np.zeros((len(members), width))
        dense[entries.row, place[entries.col]] = entries.data
        inverse = np.linalg.inv(dense.reshape(-1, width, width))
        variance[members] = np.diagonal(inverse, axis1=1, axis2=2).ravel()
        inverses.append(inverse.ravel())
        filled += inverse.size
    return Strengths(
        strength, variance, np.where(size <= BLOCK_LIMIT, block, UNKNOWN), row, place, np.concatenate(inverses)
    )
