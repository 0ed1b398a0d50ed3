"""95% intervals for scores and their differences, from the cluster-robust sandwich H⁻¹·M·H⁻¹.

H is the Hessian of the fit. The meat M is the covariance of its gradient, in which votes on one prompt, or by one
annotator, may move together, and those of one ranking always do. `measure_uncertainty`, at the end, puts the parts
together.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from learning.stats.bradley_terry import PRIOR_PRECISION, compact, hessian, hessian_weights, sigmoid, solve_sparse
from learning.stats.ranking.games import Games
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints, sum_by

if TYPE_CHECKING:
    from scipy import sparse

# Above this many models, no square matrix is built, and the covariance is sampled.
EXACT_LIMIT = 500
# The variance in log-odds of a model's strength from prompt to prompt, until the votes say otherwise,
# and how many well-measured responses that belief is worth.
USUAL_EFFECT_VARIANCE = 1.0
USUAL_EFFECT_WEIGHT = 1.0
# How many rankings it is worth to believe that their pairs move together as `pair_shares` has it.
USUAL_RANKINGS = 5
TINY = np.finfo(float).tiny
# A sampled covariance takes DRAWN_ENTRIES / entries draws, within these bounds.
DRAWN_ENTRIES, FEWEST_DRAWS, MOST_DRAWS = 10_000_000, 32, 128
Z_95 = 1.959963984540054
# A variance from one or two prompts is mostly the correction, so it is steadier than their degrees of freedom say.
LEAST_DOF = 3
LEAST_PROMPT_SHARE = 1e-6
# Annotators are clusters too if there are this many, and they add this share to the median model's variance.
ENOUGH_ANNOTATORS = 5
ANNOTATORS_MATTER = 0.1


class Residuals:
    """What each entry adds to the gradient and to the Hessian, at the fitted parameters."""

    def __init__(self, games: Games, parameters: Floats) -> None:
        log_odds = games.dot(parameters)
        win = sigmoid(log_odds)
        bernoulli = win * sigmoid(-log_odds)
        self.games, self.parameters = games, parameters
        self.dense = games.size <= EXACT_LIMIT
        self.gradient = games.weight * (games.label - win)
        self.hessian_weight = games.weight * bernoulli
        # The gradient's variance if votes and rankings are independent: as observed, and as the Bernoulli model has it.
        self.observed_variance = games.weight_squares * np.square(games.label - win)
        if games.shift is not None:
            self.gradient += games.shift
            # The squared gradient, over the effective number of votes that share it.
            spread = np.divide(games.weight_squares, games.weight**2, out=np.ones_like(win), where=games.weight > 0)
            self.observed_variance = spread * np.square(self.gradient)
        self.model_variance = games.weight_squares * bernoulli
        # With a ranking's products among its own pairs, which are k/2 times their squares in all.
        self.hessian_squares = games.weight_squares * np.square(bernoulli) * ((3 - games.share) / 2)
        if games.ranking is not None:
            self._measure_rankings(games.ranking != UNKNOWN)
        # The dispersion is their ratio, plus one Bernoulli vote a parameter for the noise that the fit absorbs.
        absorbed = min(games.width / np.sum(games.count * games.share), 1)
        self.dispersion = float(self.observed_variance.sum() / self.model_variance.sum() + absorbed)
        self.information = games.diagonal(self.hessian_weight)[: games.size]

    def _measure_rankings(self, ranked: Bools) -> None:
        """Scale rankings' variances to what is seen. Ties raise their pairs' correlation, and wide gaps lower it."""
        rankings = _by_ranking(self, ranked)
        ratio = rankings.gradient @ rankings.gradient / max(2 * self.observed_variance @ ranked, TINY)
        seen = float(self.games.count[ranked].mean()) * rankings.count
        factor = np.where(ranked, (seen * ratio + USUAL_RANKINGS) / (seen + USUAL_RANKINGS), 1)
        self.observed_variance *= factor
        self.model_variance *= factor

    def gram(self, values: Floats) -> Floats:
        """Return Xᵀ·diag(values)·X, or only its diagonal if there are too many models."""
        return self.games.gram(values) if self.dense else self.games.diagonal(values)


class Clusters:
    """Sums over cells, a cell being one model's votes in one cluster.

    A vote or a ranking with no cluster is one of its own. `scale` multiplies each entry's part in the cells.
    """

    def __init__(self, residuals: Residuals, cluster: Ints, scale: Floats | None = None) -> None:
        games = residuals.games
        self.residuals, self.alone = residuals, cluster == UNKNOWN
        self.single, self.rankings = self.alone, None
        if scale is None and games.ranking is not None and (self.alone & (games.ranking != UNKNOWN)).any():
            self.single, self.rankings = self.alone & (games.ranking == UNKNOWN), _by_ranking(residuals, self.alone)
        self.inside = np.flatnonzero(~self.alone) if self.alone.any() else slice(None)
        known, self.row = compact(cluster[self.inside], int(cluster.max()) + 1)
        self.count = len(known)
        sides = np.stack([games.first[self.inside], games.second[self.inside]])
        cells, self.slot = compact((self.row * games.size + sides).ravel(), self.count * games.size)
        self.cell_cluster, self.cell_model = np.divmod(cells, games.size)
        self.entry_gradient = residuals.gradient if scale is None else residuals.gradient * scale
        self.gradient = self.by_cell(self.entry_gradient, -1)
        self.hessian_weight = self.by_cell(
            residuals.hessian_weight if scale is None else residuals.hessian_weight * scale
        )

    def meat(self) -> Floats:
        """Return Σ g·gᵀ over the clusters' gradients g."""
        meat = self.residuals.gram(self.residuals.observed_variance * self.single)
        for clusters in (self, self.rankings):
            if clusters is not None and clusters.count:
                meat += clusters.known_meat()
        return meat

    def known_meat(self) -> Floats:
        """Return the meat of the votes that have a cluster."""
        residuals, games = self.residuals, self.residuals.games
        gradients = games.covariates[:, self.inside] * self.entry_gradient[self.inside]
        styles = np.array([sum_by(self.row, one, self.count) for one in gradients]).reshape(-1, self.count)
        if not residuals.dense:
            return np.append(self.by_model(np.square(self.gradient)), np.square(styles).sum(axis=1))

        from scipy import sparse

        scores = sparse.csr_array((self.gradient, (self.cell_cluster, self.cell_model)), (self.count, games.size))
        mixed = scores.T @ styles.T
        return np.block([[(scores.T @ scores).toarray(), mixed], [mixed.T, styles @ styles.T]])

    def effective(self) -> Floats:
        """Return each model's effective number of clusters, (Σ h)² / Σ h² over its cells' Hessian weights h."""
        residuals, games = self.residuals, self.residuals.games
        lone = games.diagonal(residuals.hessian_squares * self.single)[: games.size]
        if self.rankings is not None:
            lone += self.rankings.by_model(np.square(self.rankings.hessian_weight))
        squares = self.by_model(np.square(self.hessian_weight)) + lone
        return np.maximum(np.square(residuals.information) / np.maximum(squares, TINY), 1)

    def by_cell(self, values: Floats, second_sign: int = 1) -> Floats:
        inside = values[self.inside]
        return sum_by(self.slot, np.concatenate([inside, second_sign * inside]), 0)

    def by_model(self, values: Floats) -> Floats:
        return sum_by(self.cell_model, values, self.residuals.games.size)


def _by_ranking(residuals: Residuals, among: Bools) -> Clusters:
    """Cluster the entries `among` by ranking. n equal rankings in one entry add n times the square of one."""
    games = residuals.games
    assert games.ranking is not None
    return Clusters(residuals, np.where(among, games.ranking, UNKNOWN), np.maximum(games.count, 1) ** -0.5)


class PromptEffects:
    """A random-effects model of the meat, pooled over all models, for what a few prompts cannot show.

    On each prompt, each model's strength strays from its score with a common variance v. A prompt whose votes have
    the Laplacian L then adds v·L² to the meat, less each vote's product with itself, which is its own noise.
    """

    def __init__(self, prompts: Clusters) -> None:
        residuals = prompts.residuals
        self.prompts, self.residuals, self.effective = prompts, residuals, prompts.effective()
        self.information = np.maximum(residuals.information, TINY)
        self.prompt_effect_variance, self.prompt_share = 0.0, np.zeros(residuals.games.size)
        if not prompts.count:
            return
        # A cell's squared gradient has the mean unfitted·(noise + v·exposure). Solve for v by moments.
        noise = residuals.dispersion * prompts.by_cell(residuals.model_variance)
        squares = self._laplacians(residuals.hessian_weight).power(2).sum(axis=1)
        exposure = np.maximum(squares - 2 * prompts.by_cell(residuals.hessian_squares), 0)
        unfitted = 1 - prompts.hessian_weight / self.information[prompts.cell_model]
        # A cell with only judges' votes has neither, and says nothing.
        scale = np.where(noise + exposure > TINY, noise + exposure, np.inf)
        signal_share = exposure / scale
        excess = max(float(signal_share @ ((np.square(prompts.gradient) - unfitted * noise) / scale)), 0)
        prior = USUAL_EFFECT_VARIANCE * USUAL_EFFECT_WEIGHT
        self.prompt_effect_variance = float((excess + prior) / (unfitted @ signal_share**2 + USUAL_EFFECT_WEIGHT))
        # For each model, how much of its meat is due to prompts.
        effects = self.prompt_effect_variance * prompts.by_model(exposure)
        self.prompt_share = effects / np.maximum(effects + prompts.by_model(noise), TINY)

    def correction(self) -> Floats:
        """Return the small-sample correction: the part of the meat that the fit absorbs, a cluster's worth a model.

        With G clusters this is the usual factor G/(G - 1). With one, it is all the meat there is.
        """
        residuals, games = self.residuals, self.residuals.games
        model_variance = games.diagonal(residuals.model_variance)[: games.size]
        # A model that never lost shows no noise at all, so allow for one upset.
        upset = np.minimum(model_variance, np.square(model_variance / self.information))
        noise = np.maximum(residuals.dispersion * model_variance / self.effective, upset) / self.information
        correction = residuals.gram(residuals.hessian_weight * np.maximum(noise[games.first], noise[games.second]))
        if self.prompts.count:
            absorbed = ~self.prompts.alone / np.minimum(self.effective[games.first], self.effective[games.second])
            rows = self._laplacians(residuals.hessian_weight * np.sqrt(absorbed))
            squares = (rows.T @ rows).toarray() if residuals.dense else rows.power(2).sum(axis=0)
            scores = (slice(games.size),) * correction.ndim
            own = 2 * residuals.gram(residuals.hessian_squares * absorbed)[scores]
            correction[scores] += self.prompt_effect_variance * (squares - own)
        return correction

    def _laplacians(self, weights: Floats) -> "sparse.csr_array":
        """Stack the prompts' Laplacians, given each entry's weight, into a matrix of (cells, models)."""
        from scipy import sparse

        prompts, games, cells = self.prompts, self.residuals.games, len(self.prompts.cell_model)
        opponent = np.concatenate([games.second[prompts.inside], games.first[prompts.inside]])
        values = np.concatenate([-np.tile(weights[prompts.inside], 2), prompts.by_cell(weights)])
        places = np.append(prompts.slot, np.arange(cells)), np.append(opponent, prompts.cell_model)
        return sparse.csr_array((values, places), (cells, games.size))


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
