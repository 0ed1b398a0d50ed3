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
# The columns are ridge, neighbours and words on the model's own scores, then the same on all models' scores.
USUAL_BLEND = np.array([0.25, 0.25, 0.0, 0.25, 0.25, 0.0])
BLEND_PENALTY = 2.0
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
    blend: Array  # (models, 6)

    def predict(self, tasks: Sequence[str] | Array, vectors: Array) -> Array:
        """(tasks, models), not calibrated."""
        predictions = np.empty((len(tasks), len(self.means)))
        for part in chunks(len(tasks)):
            seen = self.space.features(tasks[part], vectors[part])
            opinions = self.ridge.predict(seen.dense), self.neighbours.predict(seen.axes), self.words.predict(seen)
            predictions[part] = self.means + (_by_model(opinions) * self.blend).sum(2)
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
    blend = np.array([_blend(opinions[some, at], centred[some, at]) for at, some in enumerate(known.T)])
    return Predictor(space, ridge, neighbours, words, means, blend), means + (opinions * blend).sum(2)


def _by_model(opinions: Sequence[Array]) -> Array:
    """Three of (n, models + 1) to (n, models, 6)."""
    both = np.stack(opinions, 2)
    return np.concatenate([both[:, :-1], both[:, -1:].repeat(both.shape[1] - 1, 1)], 2)


def _blend(opinions: Array, target: Array) -> Array:
    hold = np.sqrt(BLEND_PENALTY) * np.eye(len(USUAL_BLEND))
    return np.asarray(nnls(np.vstack([opinions, hold]), np.concatenate([target, hold @ USUAL_BLEND]))[0])
