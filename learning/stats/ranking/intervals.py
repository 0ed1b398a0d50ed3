"""95% intervals for scores and their differences, from the cluster-robust sandwich H⁻¹·M·H⁻¹.

H is the Hessian of the fit. The meat M is the covariance of its gradient, in which votes on one prompt, or by one
annotator, may move together, and those of one ranking always do. `measure_uncertainty`, at the end, puts the parts
together.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from learning.stats.bradley_terry import PRIOR_PRECISION, compact, hessian, hessian_weights, solve_sparse
from learning.stats.ranking.meat import TINY, Clusters, PromptEffects, Residuals
from learning.stats.votes import UNKNOWN, Floats, Ints, sum_by

# A sampled covariance takes DRAWN_ENTRIES / entries draws, within these bounds.
DRAWN_ENTRIES, FEWEST_DRAWS, MOST_DRAWS = 10_000_000, 32, 128
Z_95 = 1.959963984540054
# A variance from one or two prompts is mostly the correction, so it is steadier than their degrees of freedom say.
LEAST_DOF = 3
LEAST_PROMPT_SHARE = 1e-6
# Annotators are clusters too if there are this many, and they add this share to the median model's variance.
ENOUGH_ANNOTATORS = 5
ANNOTATORS_MATTER = 0.1


@dataclass(frozen=True, eq=False)
class _ExactCovariance:
    matrix: Floats

    def variance(self, i: Ints | int, j: Ints | int | None = None) -> Floats:
        """Return the variance of parameter i, or of i minus j."""
        own = self.matrix.diagonal()
        return np.asarray(own[i] if j is None else own[i] + own[j] - 2 * self.matrix[i, j])


@dataclass(frozen=True, eq=False)
class _SampledCovariance:
    """A covariance too large to hold. Each error is a model's own part plus a part inherited from its opponents."""

    own: Floats  # (parameters,): the variance if the opponents' scores were known
    scale: Floats  # (parameters,): the opponents' meat over their Hessian
    inherited: Floats  # (parameters, draws), whose squares sum to that part's variance at a scale of 1

    def variance(self, i: Ints | int, j: Ints | int | None = None) -> Floats:
        """Return the variance of parameter i, or of i minus j."""
        if j is None:
            return np.asarray(self.own[i] + self.scale[i] * np.square(self.inherited[i]).sum(axis=-1))
        apart = np.square(self.inherited[i] - self.inherited[j]).sum(axis=-1)
        return np.asarray(self.own[i] + self.own[j] + (self.scale[i] + self.scale[j]) / 2 * apart)


_Covariance = _ExactCovariance | _SampledCovariance


class _ExactSandwich:
    def __init__(self, residuals: Residuals, group: Ints) -> None:
        size, width = residuals.games.size, residuals.games.width
        self.prior = PRIOR_PRECISION * np.eye(width)
        matrix = residuals.gram(residuals.hessian_weight) + self.prior
        # Votes say nothing of a group's mean, so scores are centred, or its prior would widen every interval.
        means = np.zeros((width, width))
        means[:size, :size] = (group[:, None] == group) / np.bincount(group)[group]
        self.bread = np.linalg.solve(matrix + matrix.diagonal().mean() * means, np.eye(width) - means)

    def covariance(self, meat: Floats) -> _Covariance:
        return _ExactCovariance(self.bread @ meat @ self.bread)


class _SampledSandwich:
    """A sandwich for diagonal meats. Inherited errors scale with the opponents' meat, and own ones with one's own."""

    def __init__(self, residuals: Residuals, group: Ints) -> None:
        games = residuals.games
        self.residuals, self.prior = residuals, np.full(games.width, PRIOR_PRECISION)
        self.diagonal = residuals.gram(residuals.hessian_weight) + self.prior
        # Centring a group of n takes this much of each member's own variance.
        self.kept = np.append(1 - 1 / (np.bincount(group)[group] - 1), np.ones(len(games.features)))
        self.inherited = _draw_inherited_errors(residuals, group)

    def covariance(self, meat: Floats) -> _Covariance:
        games, hessian_weight, ratio = self.residuals.games, self.residuals.hessian_weight, meat / self.diagonal
        met = sum_by(games.first, hessian_weight * ratio[games.second], games.size)
        met += sum_by(games.second, hessian_weight * ratio[games.first], games.size)
        scale = np.append(met / np.maximum(self.residuals.information, TINY), ratio[games.size :])
        return _SampledCovariance(self.kept * ratio / self.diagonal, scale, self.inherited)


def _draw_inherited_errors(residuals: Residuals, group: Ints) -> Floats:
    """Draw errors e = H⁻¹z for noise z of covariance H, and take out each parameter's own part zᵢ/Hᵢᵢ.

    That part's variance is known exactly and is usually most of the whole, so a few draws suffice for the rest.
    """
    games, size = residuals.games, residuals.games.size
    # Models are renumbered by name, so that the order of the votes does not change the draws.
    by_name = np.append(np.argsort(np.array(games.names, object)), np.arange(size, games.width))
    number, parameters, group = np.argsort(by_name), residuals.parameters[by_name], group[by_name[:size]]
    pairs = replace(games, first=number[games.first], second=number[games.second]).pairs()
    matrix, deviation = hessian(parameters, pairs, PRIOR_PRECISION), np.sqrt(hessian_weights(parameters, pairs))
    random, diagonal, members = np.random.default_rng(0), matrix.diagonal(), np.bincount(group)
    draws = np.empty((min(max(DRAWN_ENTRIES // len(deviation), FEWEST_DRAWS), MOST_DRAWS), games.width))
    for draw in draws:
        noise = pairs.transpose_dot(deviation * (2 * random.integers(2, size=len(deviation), dtype=np.int8) - 1))
        noise += np.sqrt(PRIOR_PRECISION) * random.standard_normal(games.width)
        own = noise / diagonal
        noise[:size] -= (sum_by(group, noise[:size], 0) / members)[group]
        draw[:] = solve_sparse(matrix, noise) - own
    return np.asarray(draws.T[number] / np.sqrt(len(draws)))


def t_quantile(dof: ArrayLike) -> Floats:
    """Return the 97.5% quantile of Student's t with `dof` degrees of freedom."""
    if np.isinf(dof).all():
        return np.full(np.shape(dof), Z_95)
    from scipy.special import stdtrit

    return np.asarray(stdtrit(dof, 0.975))


def probability_above_zero(ratio: float, dof: float) -> float:
    """Return the probability that a value is positive, if its estimate is `ratio` standard errors."""
    if math.isinf(dof):
        return math.erfc(-ratio / math.sqrt(2)) / 2
    from scipy.special import stdtr

    return float(stdtr(dof, ratio))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Covariances of the parameters, with scores centred in their groups."""

    exact: bool  # or else sampled, for a large fit
    independent: _Covariance  # as if votes were independent: the least that is ever reported
    by_prompt: _Covariance
    by_annotator: _Covariance | None  # what annotators add, if that matters
    dof: Floats  # (parameters,): degrees of freedom
    prompts: int
    annotators: int
    # For each model, how many equal prompts its votes are worth.
    effective_prompts: Floats
    # A vote's variance as a share of a Bernoulli trial's. Ties and grades make it less than 1.
    dispersion: float

    def parts(self, i: Ints | int, j: Ints | int | None = None) -> tuple[Floats, Floats, Floats]:
        """Return what votes, prompts and annotators each add to the variance of parameter i, or of i minus j."""
        votes = self.independent.variance(i, j)
        prompts = np.maximum(self.by_prompt.variance(i, j) - votes, 0)
        annotators = 0 * votes if self.by_annotator is None else np.maximum(self.by_annotator.variance(i, j), 0)
        return votes, prompts, annotators

    def margin(self, i: Ints | int, j: Ints | int | None = None) -> Floats:
        """Return half the width of the 95% interval of parameter i, or of i minus j."""
        factor = t_quantile(self.dof[i])
        if j is not None:
            factor = np.maximum(factor, t_quantile(self.dof[j]))
        return np.asarray(factor * np.sqrt(sum(self.parts(i, j))))

    def margin_bounds(self, size: int) -> Floats:
        """Return an r for each model of a sampled fit, such that hypot(rᵢ, rⱼ) bounds the margin of i minus j.

        Two models' own errors are independent. Their inherited ones may be opposite, which doubles that variance.
        """
        every, floor = np.arange(size), self.independent
        assert isinstance(floor, _SampledCovariance)
        return np.asarray(self.margin(every) * np.sqrt(2 - floor.own[:size] / floor.variance(every)))


def measure_uncertainty(residuals: Residuals, group: Ints) -> Uncertainty:
    """Estimate the covariances, clustered by prompt and, where that matters, by annotator too."""
    games, prompts = residuals.games, Clusters(residuals, residuals.games.prompt)
    sandwich = (_ExactSandwich if residuals.dense else _SampledSandwich)(residuals, group)
    effects = PromptEffects(prompts)
    by_prompt = sandwich.covariance(prompts.meat() + effects.correction() + sandwich.prior)
    independent = sandwich.covariance(residuals.dispersion * residuals.gram(residuals.model_variance) + sandwich.prior)
    dof = _prompt_dof(effects, games.width) if prompts.count else np.full(games.width, np.inf)

    annotators, by_annotator = Clusters(residuals, games.annotator), None
    if annotators.count >= ENOUGH_ANNOTATORS:
        every, effective = np.arange(games.width), annotators.effective()
        added = sandwich.covariance(_added_by(annotators, effective))
        base = np.maximum(by_prompt.variance(every), independent.variance(every))
        ratio = np.maximum(added.variance(every), 0) / base
        if np.median(ratio[: games.size]) > ANNOTATORS_MATTER:
            by_annotator = added
            # Satterthwaite's rule for a sum of two variances.
            with np.errstate(divide="ignore"):
                dof = (1 + ratio) ** 2 / (1 / dof + ratio**2 / _cluster_dof(effective, games.width))
    return Uncertainty(
        exact=residuals.dense,
        independent=independent,
        by_prompt=by_prompt,
        by_annotator=by_annotator,
        dof=dof,
        prompts=prompts.count,
        annotators=annotators.count,
        effective_prompts=effects.effective,
        dispersion=residuals.dispersion,
    )


def _prompt_dof(effects: PromptEffects, width: int) -> Floats:
    """Count G - 1 degrees of freedom for G prompts, and more where the variance does not rest on those alone."""
    size = len(effects.effective)
    # A known correction would make them G²/(G - 1), about 2 more. It is pooled, which adds nothing for two models.
    dof = _cluster_dof(effects.effective + 2 * (size - 2) / size, width)
    # The floor of independent votes is known well, so only the prompts' share of the variance is in doubt.
    dof[:size] /= np.maximum(effects.prompt_share, LEAST_PROMPT_SHARE)
    return dof


def _cluster_dof(effective: Floats, width: int) -> Floats:
    """Return each parameter's degrees of freedom. A style coefficient rests on the clusters of every model."""
    clusters = np.concatenate([effective, np.full(width - len(effective), effective.max())])
    return np.asarray(np.maximum(clusters - 1, LEAST_DOF))


def _added_by(annotators: Clusters, effective: Floats) -> Floats:
    """Return the meat by annotator, less the meat by both annotator and prompt, which the prompts have counted."""
    residuals, games = annotators.residuals, annotators.residuals.games
    span, both = int(games.annotator.max()) + 1, np.full(len(games.prompt), UNKNOWN)
    known = (games.prompt != UNKNOWN) & (games.annotator != UNKNOWN)
    both[known] = compact(games.prompt[known] * span + games.annotator[known], (int(games.prompt.max()) + 1) * span)[1]
    small_sample = 1 + 1 / max(float(np.median(effective)) - 1, 1)
    return small_sample * annotators.meat() - Clusters(residuals, both).meat()
