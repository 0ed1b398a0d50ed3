"""95% intervals for scores and their differences, from the sandwich H⁻¹·M·H⁻¹ over clusters of votes."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from learning.stats.bradley_terry import compact
from learning.stats.clusters import Clusters, PromptEffects, Residuals
from learning.stats.sandwich import Covariance, ExactSandwich, SampledCovariance, SampledSandwich
from learning.stats.votes import UNKNOWN, Floats, Ints

Z_95 = 1.959963984540054
# A variance from one or two prompts is mostly the padding, which is steadier than their count suggests.
LEAST_FREEDOM = 3
LEAST_PROMPT_SHARE = 1e-6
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
    """Covariances of the parameters, with scores centred in their groups."""

    exact: bool  # or else sampled, for a large fit
    independent: Covariance  # as if votes were independent: the least that is ever reported
    by_prompt: Covariance
    by_annotator: Covariance | None  # what annotators add, if that matters
    freedom: Floats  # (parameters,)
    prompts: int
    annotators: int
    # For each model, how many equal prompts its votes are worth.
    effective_prompts: Floats
    # One more vote's variance, as a share of a coin toss's. Ties and grades make it less than 1.
    dispersion: float

    def parts(self, i: Ints | int, j: Ints | int | None = None) -> tuple[Floats, Floats, Floats]:
        """The variance of parameter i, less parameter j if given: what votes, prompts and annotators each add."""
        votes = self.independent.variance(i, j)
        prompts = np.maximum(self.by_prompt.variance(i, j) - votes, 0)
        annotators = 0 * votes if self.by_annotator is None else np.maximum(self.by_annotator.variance(i, j), 0)
        return votes, prompts, annotators

    def margin(self, i: Ints | int, j: Ints | int | None = None) -> Floats:
        """Half of that interval's width."""
        factor = quantile(self.freedom[i])
        if j is not None:
            factor = np.maximum(factor, quantile(self.freedom[j]))
        return np.asarray(factor * np.sqrt(sum(self.parts(i, j))))

    def reaches(self, size: int) -> Floats:
        """Return an r for each model of a sampled fit, where hypot(rᵢ, rⱼ) bounds the margin of i less j.

        Two models' own errors are independent. Their inherited ones may be opposite, which doubles that variance.
        """
        every, floor = np.arange(size), self.independent
        assert isinstance(floor, SampledCovariance)
        return np.asarray(self.margin(every) * np.sqrt(2 - floor.own[:size] / floor.variance(every)))


def measure_uncertainty(residuals: Residuals, group: Ints) -> Uncertainty:
    games, prompts = residuals.games, Clusters(residuals, residuals.games.prompt)
    sandwich = (ExactSandwich if residuals.dense else SampledSandwich)(residuals, group)
    effects = PromptEffects(prompts)
    by_prompt = sandwich.around(prompts.meat() + effects.padding() + sandwich.prior)
    independent = sandwich.around(residuals.dispersion * residuals.gram(residuals.tossed) + sandwich.prior)
    freedom = _prompt_freedom(effects, games.width) if prompts.count else np.full(games.width, np.inf)

    annotators, by_annotator = Clusters(residuals, games.annotator), None
    if annotators.count >= ENOUGH_ANNOTATORS:
        every, voices = np.arange(games.width), annotators.effective()
        added = sandwich.around(_added_by(annotators, voices))
        base = np.maximum(by_prompt.variance(every), independent.variance(every))
        ratio = np.maximum(added.variance(every), 0) / base
        if np.median(ratio[: games.size]) > ANNOTATORS_MATTER:
            by_annotator = added
            # Satterthwaite's rule for a sum of two variances.
            with np.errstate(divide="ignore"):
                freedom = (1 + ratio) ** 2 / (1 / freedom + ratio**2 / _freedom(voices, games.width))
    return Uncertainty(
        exact=residuals.dense,
        independent=independent,
        by_prompt=by_prompt,
        by_annotator=by_annotator,
        freedom=freedom,
        prompts=prompts.count,
        annotators=annotators.count,
        effective_prompts=effects.effective,
        dispersion=residuals.dispersion,
    )


def _prompt_freedom(effects: PromptEffects, width: int) -> Floats:
    """Count G - 1 degrees of freedom for G prompts, and more where the variance does not rest on those alone."""
    size = len(effects.effective)
    # A known padding would make them G²/(G - 1), about 2 more. It is pooled, so two models learn nothing from it.
    freedom = _freedom(effects.effective + 2 * (size - 2) / size, width)
    # The floor of independent votes is known well, so only the prompts' share of the variance is in doubt.
    freedom[:size] /= np.maximum(effects.share, LEAST_PROMPT_SHARE)
    return freedom


def _freedom(effective: Floats, width: int) -> Floats:
    """A style coefficient rests on the clusters of every model."""
    clusters = np.concatenate([effective, np.full(width - len(effective), effective.max())])
    return np.asarray(np.maximum(clusters - 1, LEAST_FREEDOM))


def _added_by(annotators: Clusters, voices: Floats) -> Floats:
    """Clusters by annotator, less clusters by both annotator and prompt, which the prompts have counted already."""
    residuals, games = annotators.residuals, annotators.residuals.games
    span, both = int(games.annotator.max()) + 1, np.full(len(games.prompt), UNKNOWN)
    known = (games.prompt != UNKNOWN) & (games.annotator != UNKNOWN)
    both[known] = compact(games.prompt[known] * span + games.annotator[known], (int(games.prompt.max()) + 1) * span)[1]
    small_sample = 1 + 1 / max(float(np.median(voices)) - 1, 1)
    return small_sample * annotators.meat() - Clusters(residuals, both).meat()
