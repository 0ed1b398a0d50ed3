"""95% intervals for scores and their differences, from the sandwich H⁻¹·M·H⁻¹ over clusters of votes."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from learning.stats.bradley_terry import PRIOR_PRECISION, compact
from learning.stats.clusters import Clusters, Residuals
from learning.stats.votes import UNKNOWN, Floats, Ints

Z_95 = 1.959963984540054
# A variance from one or two prompts is mostly the padding, which is steadier than their count suggests.
LEAST_FREEDOM = 3
# Annotators are clusters too if there are this many, and they add this share to the median model's variance.
ENOUGH_ANNOTATORS = 5
ANNOTATORS_MATTER = 0.1


def quantile(freedom: ArrayLike) -> Floats:
    """Student's t at 97.5%."""
    if np.isinf(freedom).all():
        return np.full(np.shape(freedom), Z_95)
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, 0.975))


def probability_above_zero(ratio: float, freedom: float) -> float:
    """For an estimate of `ratio` standard errors."""
    if math.isinf(freedom):
        return math.erfc(-ratio / math.sqrt(2)) / 2
    from scipy.special import stdtr

    return float(stdtr(freedom, ratio))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Covariances of the parameters, with scores centred in their groups. Of a large fit, only the diagonals."""

    independent: Floats  # as if votes were independent: the least that is ever reported
    by_prompt: Floats
    by_annotator: Floats | None  # what annotators add, if that matters
    freedom: Floats  # (parameters,)
    prompts: int
    annotators: int
    # For each model, how many equal prompts its votes are worth.
    effective_prompts: Floats
    # One more vote's variance, as a share of a coin toss's. Ties and grades make it less than 1.
    dispersion: float

    def parts(self, i: Ints | int, j: Ints | int | None = None) -> tuple[Floats, Floats, Floats]:
        """The variance of parameter i, less parameter j if given: what votes, prompts and annotators each add."""
        votes = _variance(self.independent, i, j)
        prompts = np.maximum(_variance(self.by_prompt, i, j) - votes, 0)
        annotators = 0 * votes if self.by_annotator is None else np.maximum(_variance(self.by_annotator, i, j), 0)
        return votes, prompts, annotators

    def margin(self, i: Ints | int, j: Ints | int | None = None) -> Floats:
        """Half of that interval's width."""
        factor = quantile(self.freedom[i])
        if j is not None:
            factor = np.maximum(factor, quantile(self.freedom[j]))
        return np.asarray(factor * np.sqrt(sum(self.parts(i, j))))


def _variance(covariance: Floats, i: Ints | int, j: Ints | int | None) -> Floats:
    own = covariance if covariance.ndim == 1 else covariance.diagonal()
    if j is None:
        return np.asarray(own[i])
    return np.asarray(own[i] + own[j] - (0 if covariance.ndim == 1 else 2 * covariance[i, j]))


class Sandwich:
    def __init__(self, residuals: Residuals, group: Ints) -> None:
        size, width = residuals.games.size, residuals.games.width
        self.prior = PRIOR_PRECISION * (np.eye(width) if residuals.dense else np.ones(width))
        hessian = residuals.gram(residuals.curve) + self.prior
        if not residuals.dense:
            # As if every opponent's score were known.
            self.bread = 1 / hessian
            return
        # Votes say nothing of a group's mean, so the prior's doubt about it must not widen every interval.
        means = np.zeros((width, width))
        means[:size, :size] = (group[:, None] == group) / np.bincount(group)[group]
        self.bread = np.linalg.solve(hessian + hessian.diagonal().mean() * means, np.eye(width) - means)

    def around(self, meat: Floats) -> Floats:
        return np.asarray(self.bread @ meat @ self.bread if meat.ndim == 2 else meat * self.bread**2)


def measure_uncertainty(residuals: Residuals, group: Ints) -> Uncertainty:
    games, sandwich, prompts = residuals.games, Sandwich(residuals, group), Clusters(residuals, residuals.games.prompt)
    effective, meat = prompts.effective(), prompts.meat()
    by_prompt = sandwich.around(meat + prompts.padding(effective) + sandwich.prior)
    # One tossed vote for each parameter makes up for the noise that the fit absorbs.
    absorbed = min(games.width / games.count.sum(), 1)
    dispersion = float(residuals.seen.sum() / residuals.tossed.sum() + absorbed)
    independent = sandwich.around(dispersion * residuals.gram(residuals.tossed) + sandwich.prior)
    freedom = _freedom(effective, games.width) if prompts.count else np.full(games.width, np.inf)

    annotators, by_annotator = Clusters(residuals, games.annotator), None
    if annotators.count >= ENOUGH_ANNOTATORS:
        every, voices = np.arange(games.width), annotators.effective()
        added = _added_by(annotators, voices, sandwich)
        base = np.maximum(_variance(by_prompt, every, None), _variance(independent, every, None))
        ratio = np.maximum(_variance(added, every, None), 0) / base
        if np.median(ratio[: games.size]) > ANNOTATORS_MATTER:
            by_annotator = added
            # Satterthwaite's rule for a sum of two variances.
            with np.errstate(divide="ignore"):
                freedom = (1 + ratio) ** 2 / (1 / freedom + ratio**2 / _freedom(voices, games.width))
    return Uncertainty(
        independent, by_prompt, by_annotator, freedom, prompts.count, annotators.count, effective, dispersion
    )


def _freedom(effective: Floats, width: int) -> Floats:
    """A style coefficient rests on the clusters of every model."""
    clusters = np.concatenate([effective, np.full(width - len(effective), effective.max())])
    return np.asarray(np.maximum(clusters - 1, LEAST_FREEDOM))


def _added_by(annotators: Clusters, voices: Floats, sandwich: Sandwich) -> Floats:
    """Clusters by annotator, less clusters by both annotator and prompt, which the prompts have counted already."""
    residuals, games = annotators.residuals, annotators.residuals.games
    span, both = int(games.annotator.max()) + 1, np.full(len(games.prompt), UNKNOWN)
    known = (games.prompt != UNKNOWN) & (games.annotator != UNKNOWN)
    both[known] = compact(games.prompt[known] * span + games.annotator[known], (int(games.prompt.max()) + 1) * span)[1]
    small_sample = 1 + 1 / max(float(np.median(voices)) - 1, 1)
    return sandwich.around(small_sample * annotators.meat() - Clusters(residuals, both).meat())
