"""Predicts each model's score on a task.

Ridge regression, nearest neighbours and word effects each give an estimate. These are blended by their leave-one-out
error, and the blend is calibrated by isotonic regression. Each `fit_` function but the last returns its model together
with the leave-one-out prediction for every row. Only fitting imports scipy, which loads slowly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from routing.router.engine.dataset import Array, Rows, chunks, row_means
from routing.router.engine.features import Features, FeatureSpace, unit

Tiers = Sequence[str | None] | Array
# Called with the share that is done and the name of the next step.
StepProgress = Callable[[float, str], None]

RIDGE_PENALTIES = np.geomspace(1e-2, 1e4, 19)
NEIGHBOURS, NEIGHBOUR_AXES, MAX_STORED_POINTS = 100, 128, 10_000
# Each mean is shrunk as if it had this many more average scores, so that one or two real ones say little.
MEAN_PRIOR, NEIGHBOUR_PRIOR, WORD_PENALTY = 2, 5, 50
# The prior mean and the ridge penalty of the blend: ridge, neighbours and words, for each term of `_blend_terms`.
BLEND_PRIOR = np.array([0.5, 0.5, 0.0] * 2 + [0.0] * 3)
BLEND_PENALTY = np.array([2.0, 2.0, 0.2] * 3)
# A tier with enough rows gets a calibration curve of its own.
MIN_TIER_ROWS, MAX_TIERS = 200, 32
MAX_BINS, SCORES_PER_BIN = 12, 100
# Calibration keeps this share of the raw prediction, so that tasks do not tie on a flat stretch of the curve.
RAW_SHARE = 0.1
GRID = np.linspace(-0.25, 1.25, 301)


@dataclass(frozen=True, eq=False)
class Ridge:
    weights: Array  # (features, targets)
    offsets: Array  # (targets,)
    penalties: Array  # (targets,)

    def predict(self, features: Array) -> Array:
        return np.asarray(features @ self.weights + self.offsets)


def fit_ridge(features: Array, targets: Array) -> tuple[Ridge, Array]:
    """Fit a ridge regression to each column of `targets`, (n, targets), skipping the rows where it is NaN."""
    known, count = ~np.isnan(targets), targets.shape[1]
    weights = np.zeros((features.shape[1], count), np.float32)
    ridge = Ridge(weights, np.zeros(count), np.full(count, RIDGE_PENALTIES[-1]))
    # Targets that are known on the same rows share one decomposition.
    groups: dict[bytes, list[int]] = {}
    for target in range(count):
        groups.setdefault(known[:, target].tobytes(), []).append(target)
    left_out = np.zeros(targets.shape)
    for group in groups.values():
        rows = np.flatnonzero(known[:, group[0]])
        if len(rows) > 1:
            cells = np.ix_(rows, np.array(group))
            part, left_out[cells] = _fit_complete(features, rows, targets[cells])
            ridge.weights[:, group], ridge.offsets[group] = part.weights, part.offsets
            ridge.penalties[group] = part.penalties
    return ridge, np.where(known, left_out, ridge.predict(features))


def _fit_complete(features: Array, rows: Array, targets: Array) -> tuple[Ridge, Array]:
    """Fit targets that are all known on `rows`, each with the penalty λ of least leave-one-out error.

    With centred X'X = V S V' and Z = XV, the leverage is h = 1/n + Z² (S + λ)⁻¹, and that error is residual / (1 − h).
    """
    (count, width), size = targets.shape, features.shape[1]
    centre = np.sum([features[rows[part]].sum(0, np.float64) for part in chunks(count)], 0) / count
    means = targets.mean(0)
    gram, moments = np.zeros((size, size)), np.zeros((size, width))
    for part in chunks(count):
        centred = features[rows[part]] - centre
        gram += centred.T @ centred
        moments += centred.T @ (targets[part] - means)
    eigenvalues, axes = np.linalg.eigh(gram)
    inverse = 1 / (np.maximum(eigenvalues, 0)[:, None] + RIDGE_PENALTIES)
    weights = inverse[:, :, None] * (axes.T @ moments)[:, None, :]
    errors = np.empty((count, len(RIDGE_PENALTIES), width), np.float32)
    for part in chunks(count):
        rotated = (features[rows[part]] - centre) @ axes
        fitted = (rotated @ weights.reshape(size, -1)).reshape(len(rotated), -1, width)
        leverage = 1 / count + np.square(rotated) @ inverse
        errors[part] = ((targets[part] - means)[:, None] - fitted) / (1 - leverage)[:, :, None]
    best, each = np.square(errors).sum(0, np.float64).argmin(0), np.arange(width)
    chosen = axes @ weights[:, best, each]
    return Ridge(chosen, means - centre @ chosen, RIDGE_PENALTIES[best]), targets - errors[:, best, each]


@dataclass(frozen=True, eq=False)
class Neighbours:
    points: Array  # (points, axes), of norm 1
    targets: Array  # (points, targets), centred; NaN where missing

    def predict(self, axes: Array, *, leave_out: bool = False) -> Array:
        """Average the targets of the nearest points. With `leave_out`, row i is point i, and may not be its own."""
        count = min(NEIGHBOURS, len(self.points) // 4)
        predictions = np.zeros((len(axes), self.targets.shape[1]))
        for part in chunks(len(axes) if count else 0, 256):
            similarity = unit(axes[part, :NEIGHBOUR_AXES]) @ self.points.T
            if leave_out:
                np.fill_diagonal(similarity[:, part], -np.inf)
            near = self.targets[np.argpartition(similarity, -count)[:, -count:]]
            known = ~np.isnan(near)
            predictions[part] = np.where(known, near, 0).sum(1) / (known.sum(1) + NEIGHBOUR_PRIOR)
        return predictions


def fit_neighbours(axes: Array, targets: Array) -> tuple[Neighbours, Array]:
    """Store the first rows as points. Rows come in order of their hashed key, so those are a random sample."""
    points = unit(axes[:MAX_STORED_POINTS, :NEIGHBOUR_AXES])
    neighbours = Neighbours(points, targets[:MAX_STORED_POINTS].astype(np.float32))
    return neighbours, neighbours.predict(axes, leave_out=True)


@dataclass(frozen=True, eq=False)
class WordEffects:
    effects: Array  # (vocabulary, targets): the shrunken mean of the centred target over tasks with the word

    def predict(self, features: Features) -> Array:
        spans = zip(features.starts, features.starts[1:], strict=False)
        return np.array([self.effects[features.words[a:b]].sum(0) / max(b - a, 1) for a, b in spans])


def fit_words(features: Features, vocabulary: int, targets: Array) -> tuple[WordEffects, Array]:
    """Fit a ridge regression on each word by itself, which needs no matrix however large the vocabulary."""
    words, sizes = features.words, np.diff(features.starts)
    row = np.repeat(np.arange(len(targets)), sizes)
    effects, left_out = np.zeros((vocabulary, targets.shape[1]), np.float32), np.zeros(targets.shape)
    for at, target in enumerate(targets.T):
        known, value = ~np.isnan(target)[row], np.nan_to_num(target)[row]
        sums, counts = np.bincount(words, value, vocabulary), np.bincount(words, known, vocabulary) + WORD_PENALTY
        effects[:, at] = sums / counts
        without = (sums[words] - value) / (counts[words] - known)
        left_out[:, at] = np.bincount(row, without, len(targets)) / np.maximum(sizes, 1)
    return WordEffects(effects), left_out


@dataclass(frozen=True, eq=False)
class Predictor:
    space: FeatureSpace
    ridge: Ridge
    neighbours: Neighbours
    words: WordEffects
    means: Array  # (models,)
    blend: Array  # (9,)

    def predict(self, tasks: Sequence[str] | Array, vectors: Array) -> Array:
        """Return the uncalibrated scores, (tasks, models)."""
        predictions = np.empty((len(tasks), len(self.means)))
        for part in chunks(len(tasks)):
            x = self.space.features(tasks[part], vectors[part])
            estimates = self.ridge.predict(x.dense), self.neighbours.predict(x.axes), self.words.predict(x)
            predictions[part] = self.means + _blend_terms(estimates) @ self.blend
        return predictions


def fit_predictor(rows: Rows, progress: StepProgress) -> tuple[Predictor, Array]:
    """Fit the three estimators, and blend them by non-negative least squares. `rows` have one row per task."""
    from scipy.optimize import nnls

    progress(0.0, "Reading the tasks")
    space = FeatureSpace.fit(rows.tasks, rows.vectors)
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
    estimates = _blend_terms((by_ridge, by_neighbours, by_words))
    prior = np.diag(np.sqrt(BLEND_PENALTY))
    blend = nnls(np.vstack([estimates[known], prior]), np.concatenate([centred[known], prior @ BLEND_PRIOR]))[0]
    return Predictor(space, ridge, neighbours, words, means, blend), means + estimates @ blend


def _blend_terms(estimates: Sequence[Array]) -> Array:
    """Split three estimates, each (n, models + 1), into the terms that are blended, (n, models, 9).

    The terms are a model's difference from the models' average, that average, and what the estimate of ease adds to it.
    Routing turns on the differences, which are fainter than a task's difficulty, so they get their own weights.
    """
    both = np.stack(estimates, 2)
    own, ease = both[:, :-1], both[:, -1:]
    average = np.broadcast_to(own.mean(1, keepdims=True), own.shape)
    return np.concatenate([own - average, average, ease - average], 2)


@dataclass(frozen=True, eq=False)
class Calibrators:
    tiers: tuple[str, ...]
    curves: Array  # (1 + tiers, GRID), the overall curve first

    def apply(self, raw: Array, tiers: Tiers | None = None) -> Array:
        calibrated = np.interp(raw, GRID, self.curves[0])
        if tiers is not None:
            for tier, curve in zip(self.tiers, self.curves[1:], strict=True):
                within = np.asarray(tiers, object) == tier
                calibrated[within] = np.interp(raw[within], GRID, curve)
        return np.asarray(calibrated)


def fit_calibrators(raw: Array, scores: Array, tiers: Array) -> Calibrators:
    """Fit a curve from `raw`, which must be out of sample, to the scores: overall, and for each large tier."""
    names, counts = np.unique(tiers[tiers != ""], return_counts=True)
    kept = tuple(names[at] for at in np.argsort(-counts, kind="stable")[:MAX_TIERS] if counts[at] >= MIN_TIER_ROWS)
    parts = [np.ones(len(raw), bool), *(tiers == tier for tier in kept)]
    return Calibrators(kept, np.array([_calibration_curve(raw[part], scores[part]) for part in parts]))


def bin_means(predictions: Array, scores: Array, bins: int) -> tuple[Array, Array, Array]:
    """Return the mean prediction, mean score and count of bins of about equal size. Equal predictions share a bin."""
    known = ~np.isnan(scores)
    predictions, scores = predictions[known], scores[known]
    edges = np.quantile(predictions, np.linspace(0, 1, bins + 1)[1:-1])
    bin_of = np.unique(np.searchsorted(edges, predictions), return_inverse=True)[1]
    counts = np.bincount(bin_of)
    return np.bincount(bin_of, predictions) / counts, np.bincount(bin_of, scores) / counts, counts


def _calibration_curve(raw: Array, scores: Array) -> Array:
    """Return the curve on GRID: straight lines through the centres of the isotonic blocks, and slope 1 beyond."""
    from scipy.optimize import isotonic_regression

    bins = min(MAX_BINS, int((~np.isnan(scores)).sum()) // SCORES_PER_BIN)
    if bins < 2:
        return GRID.clip(0, 1)
    predicted, actual, counts = bin_means(raw, scores, bins)
    fit = isotonic_regression(actual, weights=counts)
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(predicted * counts, starts) / fit.weights
    curve = GRID + (1 - RAW_SHARE) * np.interp(GRID, centres, fit.x[starts] - centres)
    return np.asarray(curve.clip(0, 1))
