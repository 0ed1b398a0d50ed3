"""How much the gradient of the fit varies from one prompt, or one annotator, to the next."""

from typing import TYPE_CHECKING

import numpy as np

from learning.stats.bradley_terry import compact, sigmoid
from learning.stats.games import Games
from learning.stats.votes import UNKNOWN, Floats, Ints, sum_by

if TYPE_CHECKING:
    from scipy import sparse

# Above this many models, no square matrix is built, and the covariance is sampled.
EXACT_LIMIT = 500
# The variance in log-odds of a model's strength from prompt to prompt, until the votes say otherwise,
# and how many well-measured responses that belief is worth.
USUAL_EFFECT_VARIANCE = 1.0
USUAL_EFFECT_WEIGHT = 1.0
TINY = np.finfo(float).tiny


class Residuals:
    """What each entry adds to the gradient and to the Hessian, at the fitted parameters."""

    def __init__(self, games: Games, parameters: Floats) -> None:
        lead = games.times(parameters)
        win = sigmoid(lead)
        spread = win * sigmoid(-lead)
        self.games, self.parameters = games, parameters
        self.dense = games.size <= EXACT_LIMIT
        self.slope = games.weight * (games.label - win)
        self.curve = games.weight * spread
        # The slope's variance if its votes are independent: as seen, and if each were a toss of a coin.
        self.seen = games.square * np.square(games.label - win)
        self.tossed = games.square * spread
        self.curve_squares = games.square * np.square(spread)
        # One tossed vote for each parameter makes up for the noise that the fit absorbs.
        self.dispersion = float(self.seen.sum() / self.tossed.sum() + min(games.width / games.count.sum(), 1))
        self.information = games.diagonal(self.curve)[: games.size]

    def gram(self, values: Floats) -> Floats:
        """The whole matrix, or just its diagonal if there are too many models."""
        return self.games.gram(values) if self.dense else self.games.diagonal(values)


class Clusters:
    """Sums over cells: the votes on one model in one cluster. A vote with no cluster is one to itself."""

    def __init__(self, residuals: Residuals, cluster: Ints) -> None:
        games = residuals.games
        self.residuals, self.alone = residuals, cluster == UNKNOWN
        self.inside = np.flatnonzero(~self.alone) if self.alone.any() else slice(None)
        known, self.row = compact(cluster[self.inside], int(cluster.max()) + 1)
        self.count = len(known)
        sides = np.stack([games.first[self.inside], games.second[self.inside]])
        cells, self.slot = compact((self.row * games.size + sides).ravel(), self.count * games.size)
        self.cell_cluster, self.cell_model = np.divmod(cells, games.size)
        self.slope, self.curve = self.by_cell(residuals.slope, -1), self.by_cell(residuals.curve)

    def meat(self) -> Floats:
        """Σ g·gᵀ over the clusters' gradients g."""
        residuals, games = self.residuals, self.residuals.games
        meat = residuals.gram(residuals.seen * self.alone)
        if not self.count:
            return meat
        slopes = games.leads[:, self.inside] * residuals.slope[self.inside]
        styles = np.array([sum_by(self.row, one, self.count) for one in slopes]).reshape(-1, self.count)
        if not residuals.dense:
            return np.asarray(meat + np.append(self.by_model(np.square(self.slope)), np.square(styles).sum(axis=1)))

        from scipy import sparse

        scores = sparse.csr_array((self.slope, (self.cell_cluster, self.cell_model)), (self.count, games.size))
        mixed = scores.T @ styles.T
        return np.asarray(meat + np.block([[(scores.T @ scores).toarray(), mixed], [mixed.T, styles @ styles.T]]))

    def effective(self) -> Floats:
        """For each model, how many equal clusters its own are worth: (Σ curve)² / Σ curve²."""
        residuals, games = self.residuals, self.residuals.games
        lone = games.diagonal(residuals.curve_squares * self.alone)[: games.size]
        squares = self.by_model(np.square(self.curve)) + lone
        return np.maximum(np.square(residuals.information) / np.maximum(squares, TINY), 1)

    def by_cell(self, values: Floats, second_sign: int = 1) -> Floats:
        inside = values[self.inside]
        return sum_by(self.slot, np.concatenate([inside, second_sign * inside]), 0)

    def by_model(self, values: Floats) -> Floats:
        return sum_by(self.cell_model, values, self.residuals.games.size)


class PromptEffects:
    """A working model of the meat, pooled over all models, for what a few prompts cannot show.

    On each prompt, each model's strength strays from its score with one common `variance`. A prompt whose votes have
    the Laplacian L then adds variance·L² to the meat, less each vote's product with itself, which is its own noise.
    """

    def __init__(self, prompts: Clusters) -> None:
        residuals = prompts.residuals
        self.prompts, self.residuals, self.effective = prompts, residuals, prompts.effective()
        self.information = np.maximum(residuals.information, TINY)
        self.variance, self.share = 0.0, np.zeros(residuals.games.size)
        if not prompts.count:
            return
        # A cell's squared slope has the mean free·(noise + variance·exposure), which is solved by moments.
        noise = residuals.dispersion * prompts.by_cell(residuals.tossed)
        squares = self._laplacians(residuals.curve).power(2).sum(axis=1)
        exposure = np.maximum(squares - 2 * prompts.by_cell(residuals.curve_squares), 0)
        free, scale = 1 - prompts.curve / self.information[prompts.cell_model], np.maximum(noise + exposure, TINY)
        clarity = exposure / scale
        excess = max(float(clarity @ ((np.square(prompts.slope) - free * noise) / scale)), 0)
        belief = USUAL_EFFECT_VARIANCE * USUAL_EFFECT_WEIGHT
        self.variance = float((excess + belief) / (free @ clarity**2 + USUAL_EFFECT_WEIGHT))
        # For each model, how much of its meat is due to prompts.
        effects = self.variance * prompts.by_model(exposure)
        self.share = effects / np.maximum(effects + prompts.by_model(noise), TINY)

    def padding(self) -> Floats:
        """Return the part of the meat that the fit itself absorbs: one cluster's worth for each model.

        With many clusters this is the usual factor G/(G - 1). With one, it is all there is.
        """
        residuals, games = self.residuals, self.residuals.games
        tossed = games.diagonal(residuals.tossed)[: games.size]
        # A model that never lost shows no noise at all, so allow for one upset.
        upset = np.minimum(tossed, np.square(tossed / self.information))
        noise = np.maximum(residuals.dispersion * tossed / self.effective, upset) / self.information
        padding = residuals.gram(residuals.curve * np.maximum(noise[games.first], noise[games.second]))
        if self.prompts.count:
            absorbed = ~self.prompts.alone / np.minimum(self.effective[games.first], self.effective[games.second])
            rows = self._laplacians(residuals.curve * np.sqrt(absorbed))
            squares = (rows.T @ rows).toarray() if residuals.dense else rows.power(2).sum(axis=0)
            scores = (slice(games.size),) * padding.ndim
            own = 2 * residuals.gram(residuals.curve_squares * absorbed)[scores]
            padding[scores] += self.variance * (squares - own)
        return padding

    def _laplacians(self, weights: Floats) -> "sparse.csr_array":
        """Stack the prompts' Laplacians, given each entry's weight, into a matrix of (cells, models)."""
        from scipy import sparse

        prompts, games, cells = self.prompts, self.residuals.games, len(self.prompts.cell_model)
        opponent = np.concatenate([games.second[prompts.inside], games.first[prompts.inside]])
        values = np.concatenate([-np.tile(weights[prompts.inside], 2), prompts.by_cell(weights)])
        places = np.append(prompts.slot, np.arange(cells)), np.append(opponent, prompts.cell_model)
        return sparse.csr_array((values, places), (cells, games.size))
