"""Ridge regression in the primal, with the penalty chosen by exact leave-one-out error."""

from dataclasses import dataclass

import numpy as np

from routing.router.engine.arrays import Array, chunks

PENALTIES = np.geomspace(1e-2, 1e4, 19)


@dataclass(frozen=True, eq=False)
class Ridge:
    weights: Array  # (features, targets)
    offsets: Array  # (targets,)
    penalties: Array  # (targets,)

    def predict(self, features: Array) -> Array:
        return np.asarray(features @ self.weights + self.offsets)


def fit_ridge(features: Array, targets: Array) -> tuple[Ridge, Array]:
    """`targets` is (n, targets), NaN where missing. Also gives each row's prediction from the other rows alone."""
    known, count = ~np.isnan(targets), targets.shape[1]
    ridge = Ridge(np.zeros((features.shape[1], count), np.float32), np.zeros(count), np.full(count, PENALTIES[-1]))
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
    """With centred X'X = V S V' and Z = XV, the leverage is h = 1/n + Z² (S + λ)⁻¹, and a row's error when it is
    left out is its residual over 1 − h."""
    (count, width), size = targets.shape, features.shape[1]
    centre = np.sum([features[rows[part]].sum(0, np.float64) for part in chunks(count)], 0) / count
    means = targets.mean(0)
    gram, moments = np.zeros((size, size)), np.zeros((size, width))
    for part in chunks(count):
        centred = features[rows[part]] - centre
        gram += centred.T @ centred
        moments += centred.T @ (targets[part] - means)
    spread, axes = np.linalg.eigh(gram)
    inverse = 1 / (np.maximum(spread, 0)[:, None] + PENALTIES)
    weights = inverse[:, :, None] * (axes.T @ moments)[:, None, :]
    errors = np.empty((count, len(PENALTIES), width), np.float32)
    for part in chunks(count):
        turned = (features[rows[part]] - centre) @ axes
        fitted = (turned @ weights.reshape(size, -1)).reshape(len(turned), -1, width)
        leverage = 1 / count + np.square(turned) @ inverse
        errors[part] = ((targets[part] - means)[:, None] - fitted) / (1 - leverage)[:, :, None]
    best, each = np.square(errors).sum(0, np.float64).argmin(0), np.arange(width)
    chosen = axes @ weights[:, best, each]
    return Ridge(chosen, means - centre @ chosen, PENALTIES[best]), targets - errors[:, best, each]
