"""The meat of the sandwich in `intervals`: the covariance of a fit's gradient, summed over clusters of votes."""

from typing import TYPE_CHECKING

import numpy as np

from learning.stats.bradley_terry import compact, sigmoid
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
        ratio = rankings.gradient @ rankings.gradient / max(2 * float(self.observed_variance @ ranked), float(TINY))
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
