"""How much the gradient of the fit varies from one prompt, or one annotator, to the next."""

import numpy as np

from learning.stats import bradley_terry
from learning.stats.bradley_terry import compact, sigmoid
from learning.stats.games import Games
from learning.stats.votes import UNKNOWN, Floats, Ints, sum_by

# The variance in log-odds of a model's form from prompt to prompt, until the votes say otherwise,
# and how many well-measured responses that belief is worth.
USUAL_FORM = 1.0
USUAL_FORM_WEIGHT = 1.0


class Residuals:
    """What each entry adds to the gradient and to the Hessian, at the fitted parameters."""

    def __init__(self, games: Games, parameters: Floats) -> None:
        lead = games.times(parameters)
        win = sigmoid(lead)
        spread = win * sigmoid(-lead)
        self.games = games
        self.dense = games.size <= bradley_terry.DENSE_LIMIT
        self.slope = games.weight * (games.label - win)
        self.curve = games.weight * spread
        # The slope's variance if its votes are independent: as seen, and if each were a toss of a coin.
        self.seen = games.square * np.square(games.label - win)
        self.tossed = games.square * spread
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
        self.slope, self.curve = self._by_cell(residuals.slope, -1), self._by_cell(residuals.curve)

    def meat(self) -> Floats:
        """Σ g·gᵀ over the clusters' gradients g."""
        residuals, games = self.residuals, self.residuals.games
        meat = residuals.gram(residuals.seen * self.alone)
        if not self.count:
            return meat
        slopes = games.leads[:, self.inside] * residuals.slope[self.inside]
        styles = np.array([sum_by(self.row, one, self.count) for one in slopes]).reshape(-1, self.count)
        if not residuals.dense:
            return np.asarray(meat + np.append(self._by_model(np.square(self.slope)), np.square(styles).sum(axis=1)))

        from scipy import sparse

        scores = sparse.csr_array((self.slope, (self.cell_cluster, self.cell_model)), (self.count, games.size))
        mixed = scores.T @ styles.T
        return np.asarray(meat + np.block([[(scores.T @ scores).toarray(), mixed], [mixed.T, styles @ styles.T]]))

    def effective(self) -> Floats:
        """For each model, how many equal clusters its own are worth: (Σ curve)² / Σ curve²."""
        residuals, games = self.residuals, self.residuals.games
        lone = np.square(residuals.curve / games.weight) * games.square * self.alone
        squares = self._by_model(np.square(self.curve)) + games.diagonal(lone)[: games.size]
        return np.maximum(np.square(residuals.information) / np.maximum(squares, np.finfo(float).tiny), 1)

    def padding(self, effective: Floats) -> Floats:
        """The part of the meat that the fit itself absorbs: one cluster's worth for each model.

        With many clusters this is the usual factor G/(G - 1). With one, it is all there is.
        """
        residuals, games = self.residuals, self.residuals.games
        information = np.maximum(residuals.information, np.finfo(float).tiny)
        tossed = games.diagonal(residuals.tossed)[: games.size]
        expected = tossed + self._form(information) * self._by_model(np.square(self.curve))
        # A model that never lost shows no noise at all, so allow for one upset.
        upset = np.minimum(tossed, np.square(tossed / information))
        share = np.maximum(expected / effective, upset) / information
        return residuals.gram(residuals.curve * np.maximum(share[games.first], share[games.second]))

    def _form(self, information: Floats) -> float:
        """The variance of a model's log-odds between clusters, by moments, pooled over all cells."""
        tossed, free = self._by_cell(self.residuals.tossed), 1 - self.curve / information[self.cell_model]
        scale = np.maximum(tossed + np.square(self.curve), np.finfo(float).tiny)
        clarity = np.square(self.curve) / scale
        excess = float(clarity @ ((np.square(self.slope) - free * tossed) / scale))
        return float((max(excess, 0) + USUAL_FORM * USUAL_FORM_WEIGHT) / (free @ clarity**2 + USUAL_FORM_WEIGHT))

    def _by_cell(self, values: Floats, second_sign: int = 1) -> Floats:
        inside = values[self.inside]
        return sum_by(self.slot, np.concatenate([inside, second_sign * inside]), 0)

    def _by_model(self, values: Floats) -> Floats:
        return sum_by(self.cell_model, values, self.residuals.games.size)
