"""What one more vote between two models would teach, given the covariance Σ of their scores.

A vote on x = e_a - e_b has curvature w = p(1 - p), and turns Σ into Σ - w·Σxxᵀ Σ/(1 + w·xᵀΣx). Any loss trace(LΣ)
therefore falls by w·xᵀΣLΣx/(1 + w·xᵀΣx). L = I sums the variances; `order_loss` counts pairs in the wrong order.
"""

from functools import cached_property

import numpy as np

from learning.stats.bradley_terry import PRIOR_PRECISION, count_pairs, curves, fit_scores, sigmoid
from learning.stats.votes import UNKNOWN, Floats, Votes

# With more models than this no covariance is kept, and selection goes by the responses alone.
MODEL_LIMIT = 500


class ModelBelief:
    """A last, spare entry with a score of 0 stands for the unnamed models that UNKNOWN indexes."""

    def __init__(self, votes: Votes, weight: Floats, size: int) -> None:
        named = (votes.model_a != UNKNOWN) & (votes.model_b != UNKNOWN)
        a, b, label = votes.model_a[named], votes.model_b[named], votes.soft_labels()[named]
        self.size, self.pairs = size, count_pairs(a, b, label, weight[named], size)
        self.score = np.append(fit_scores(self.pairs), 0)
        self.usable = 2 <= size <= MODEL_LIMIT

    @cached_property
    def covariance(self) -> Floats:
        """Of the scores less their mean."""
        hessian = self.pairs.gram(curves(self.score[:-1], self.pairs)) + PRIOR_PRECISION * np.eye(self.size)
        return np.asarray(np.linalg.inv(hessian) - 1 / (PRIOR_PRECISION * self.size))

    def order_loss(self) -> Floats:
        """The Laplacian of how fast each pair's chance of a wrong order grows with the variance v of its gap d.

        That chance is about sqrt(v) times the gap's density at 0, so its slope goes as exp(-d²/2v)/v.
        """
        variance = _between(self.covariance) + np.eye(self.size)
        slope = np.exp(-np.square(self._gaps()) / (2 * variance)) / variance + 1e-12
        np.fill_diagonal(slope, 0)
        return np.asarray(np.diag(slope.sum(axis=1)) - slope)

    def curvature(self) -> Floats:
        win = sigmoid(self._gaps() / np.sqrt(1 + np.pi * _between(self.covariance) / 8))
        return win * (1 - win)

    def _gaps(self) -> Floats:
        return np.asarray(np.subtract.outer(self.score[:-1], self.score[:-1]))


class ModelGain:
    """The fall in trace(LΣ) for a vote on any two models, which shrinks as votes are planned."""

    def __init__(self, belief: ModelBelief, loss: Floats) -> None:
        self.loss, self.covariance, self.curve = loss, belief.covariance.copy(), belief.curvature()
        self.variance, self.fall = _between(self.covariance), _between(self.covariance @ loss @ self.covariance)

    def table(self) -> Floats:
        """With a last row and column of zeros, for UNKNOWN."""
        table = np.zeros(np.add(self.loss.shape, 1))
        table[:-1, :-1] = self.curve * np.maximum(self.fall, 0) / (1 + self.curve * self.variance)
        return table

    def plan(self, a: int, b: int) -> None:
        """Count a vote as cast. Its answer is not needed, since Σ does not depend on it."""
        if UNKNOWN in (a, b):
            return
        shift = self.covariance[a] - self.covariance[b]
        rate, pulled = self.curve[a, b] / (1 + self.curve[a, b] * self.variance[a, b]), self.loss @ shift
        echo = self.covariance @ pulled - rate * (shift @ pulled) / 2 * shift
        moved = shift[:, None] - shift
        self.fall -= moved * (2 * rate * (echo[:, None] - echo))
        self.variance -= rate * moved * moved
        self.covariance -= rate * shift[:, None] * shift


def _between(matrix: Floats) -> Floats:
    """xᵀ·matrix·x for every x = e_a - e_b."""
    own = matrix.diagonal()
    return np.asarray(own[:, None] + own - matrix - matrix.T)
