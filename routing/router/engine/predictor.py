"""Each model's expected score: ridge, neighbours and words, blended by their leave-one-out error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from routing.router.engine.arrays import Array, chunks, row_means
from routing.router.engine.features import Space
from routing.router.engine.neighbours import Neighbours, fit_neighbours
from routing.router.engine.ridge import Ridge, fit_ridge
from routing.router.engine.rows import Rows
from routing.router.engine.words import Words, fit_words

# Told the share that is done and what comes next.
Progress = Callable[[float, str], None]
# The blend where the scores say nothing, and how firmly it is held, in units of squared error.
# Ridge, neighbours and words, for each of the three terms of `_by_model`.
USUAL_BLEND = np.array([0.5, 0.5, 0.0] * 2 + [0.0] * 3)
BLEND_PENALTY = np.array([2.0, 2.0, 0.2] * 3)
MEAN_PRIOR = 2


def quiet(share: float, step: str) -> None:
    """Progress that nobody watches."""


@dataclass(frozen=True, eq=False)
class Predictor:
    space: Space
    ridge: Ridge
    neighbours: Neighbours
    words: Words
    means: Array  # (models,)
    blend: Array  # (9,)

    def predict(self, tasks: Sequence[str] | Array, vectors: Array) -> Array:
        """(tasks, models), not calibrated."""
        predictions = np.empty((len(tasks), len(self.means)))
        for part in chunks(len(tasks)):
            seen = self.space.features(tasks[part], vectors[part])
            opinions = self.ridge.predict(seen.dense), self.neighbours.predict(seen.axes), self.words.predict(seen)
            predictions[part] = self.means + _by_model(opinions) @ self.blend
        return predictions


def fit_predictor(rows: Rows, progress: Progress = quiet) -> tuple[Predictor, Array]:
    """`rows` are merged. Also gives each row's predictions with that row left out."""
    progress(0.0, "Reading the tasks")
    space = Space.fit(rows.tasks, rows.vectors)
    features = space.features(rows.tasks, rows.vectors)
    known = ~np.isnan(rows.scores)
    means = (np.nansum(rows.scores, 0) + MEAN_PRIOR * np.nanmean(rows.scores)) / (known.sum(0) + MEAN_PRIOR)
    centred = rows.scores - means
    # The last target is how easy the task is. Every row informs it, whichever models it scores.
    targets = np.column_stack([centred, row_means(centred)])
    progress(0.25, "Fitting ridge regressions")
    ridge, by_ridge = fit_ridge(features.dense, targets)
    progress(0.45, "Finding neighbours")
    neighbours, by_neighbours = fit_neighbours(features.axes, targets)
    progress(0.75, "Blending")
    words, by_words = fit_words(features, len(space.vocabulary), targets)
    opinions = _by_model((by_ridge, by_neighbours, by_words))
    blend = _blend(opinions[known], centred[known])
    return Predictor(space, ridge, neighbours, words, means, blend), means + opinions @ blend


def _by_model(opinions: Sequence[Array]) -> Array:
    """Three of (n, models + 1) to (n, models, 9): a model's difference from the models' average, that average,
    and what the estimate of ease adds to it, which is little unless scores are missing.

    Routing turns on the differences between models, which are fainter than difficulty, so they get their own weights.
    """
    both = np.stack(opinions, 2)
    own, ease = both[:, :-1], both[:, -1:]
    average = np.broadcast_to(own.mean(1, keepdims=True), own.shape)
    return np.concatenate([own - average, average, ease - average], 2)


def _blend(opinions: Array, target: Array) -> Array:
    hold = np.diag(np.sqrt(BLEND_PENALTY))
    return np.asarray(nnls(np.vstack([opinions, hold]), np.concatenate([target, hold @ USUAL_BLEND]))[0])
