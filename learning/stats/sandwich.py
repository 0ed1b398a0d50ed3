"""The sandwich H⁻¹·M·H⁻¹, with scores centred in their groups: exact, or sampled where its matrix is too large."""

from dataclasses import dataclass, replace

import numpy as np

from learning.stats.bradley_terry import PRIOR_PRECISION, curves, hessian, solve_sparse
from learning.stats.clusters import TINY, Residuals
from learning.stats.votes import Floats, Ints, sum_by

# Errors are drawn as often as this many entries allow, within these bounds.
DRAWN_ENTRIES, FEWEST_DRAWS, MOST_DRAWS = 10_000_000, 32, 128


@dataclass(frozen=True, eq=False)
class ExactCovariance:
    matrix: Floats

    def variance(self, i: Ints | int, j: Ints | int | None = None) -> Floats:
        """Return the variance of parameter i, less parameter j if given."""
        own = self.matrix.diagonal()
        return np.asarray(own[i] if j is None else own[i] + own[j] - 2 * self.matrix[i, j])


@dataclass(frozen=True, eq=False)
class SampledCovariance:
    """Each error is a part of the model's own, plus a part that it inherits from its opponents' errors."""

    own: Floats  # (parameters,): the variance if the opponents' scores were known
    scale: Floats  # (parameters,): the opponents' meat over their Hessian
    inherited: Floats  # (parameters, draws), whose squares sum to that part's variance at a scale of 1

    def variance(self, i: Ints | int, j: Ints | int | None = None) -> Floats:
        """Return the variance of parameter i, less parameter j if given."""
        if j is None:
            return np.asarray(self.own[i] + self.scale[i] * np.square(self.inherited[i]).sum(axis=-1))
        apart = np.square(self.inherited[i] - self.inherited[j]).sum(axis=-1)
        return np.asarray(self.own[i] + self.own[j] + (self.scale[i] + self.scale[j]) / 2 * apart)


Covariance = ExactCovariance | SampledCovariance


class ExactSandwich:
    def __init__(self, residuals: Residuals, group: Ints) -> None:
        size, width = residuals.games.size, residuals.games.width
        self.prior = PRIOR_PRECISION * np.eye(width)
        matrix = residuals.gram(residuals.curve) + self.prior
        # Votes say nothing of a group's mean, so the prior's doubt about it must not widen every interval.
        means = np.zeros((width, width))
        means[:size, :size] = (group[:, None] == group) / np.bincount(group)[group]
        self.bread = np.linalg.solve(matrix + matrix.diagonal().mean() * means, np.eye(width) - means)

    def around(self, meat: Floats) -> Covariance:
        return ExactCovariance(self.bread @ meat @ self.bread)


class SampledSandwich:
    """Its meats are diagonals. A model's inherited error grows with its opponents' meat, and its own with its own."""

    def __init__(self, residuals: Residuals, group: Ints) -> None:
        games = residuals.games
        self.residuals, self.prior = residuals, np.full(games.width, PRIOR_PRECISION)
        self.diagonal = residuals.gram(residuals.curve) + self.prior
        # Centring a group of n takes this much of each member's own variance.
        self.kept = np.append(1 - 1 / (np.bincount(group)[group] - 1), np.ones(len(games.features)))
        self.inherited = _draw_inherited_errors(residuals, group)

    def around(self, meat: Floats) -> Covariance:
        games, curve, ratio = self.residuals.games, self.residuals.curve, meat / self.diagonal
        met = sum_by(games.first, curve * ratio[games.second], games.size)
        met += sum_by(games.second, curve * ratio[games.first], games.size)
        scale = np.append(met / np.maximum(self.residuals.information, TINY), ratio[games.size :])
        return SampledCovariance(self.kept * ratio / self.diagonal, scale, self.inherited)


def _draw_inherited_errors(residuals: Residuals, group: Ints) -> Floats:
    """Draw errors e = H⁻¹z for noise z of covariance H, and take out each parameter's own part zᵢ/Hᵢᵢ.

    That part's variance is known exactly and is usually most of the whole, so a few draws suffice for the rest.
    """
    games, size = residuals.games, residuals.games.size
    # Models are renumbered by name, so that the order of the votes does not change the draws.
    by_name = np.append(np.argsort(np.array(games.names, object)), np.arange(size, games.width))
    number, parameters, group = np.argsort(by_name), residuals.parameters[by_name], group[by_name[:size]]
    pairs = replace(games, first=number[games.first], second=number[games.second]).pairs()
    matrix, deviation = hessian(parameters, pairs, PRIOR_PRECISION), np.sqrt(curves(parameters, pairs))
    random, diagonal, members = np.random.default_rng(0), matrix.diagonal(), np.bincount(group)
    draws = np.empty((min(max(DRAWN_ENTRIES // len(deviation), FEWEST_DRAWS), MOST_DRAWS), games.width))
    for draw in draws:
        noise = pairs.pull(deviation * (2 * random.integers(2, size=len(deviation), dtype=np.int8) - 1))
        noise += np.sqrt(PRIOR_PRECISION) * random.standard_normal(games.width)
        own = noise / diagonal
        noise[:size] -= (sum_by(group, noise[:size], 0) / members)[group]
        draw[:] = solve_sparse(matrix, noise) - own
    return np.asarray(draws.T[number] / np.sqrt(len(draws)))
