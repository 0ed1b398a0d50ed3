"""The mean of the nearest tasks, from a memory of bounded size."""

from dataclasses import dataclass

import numpy as np

from routing.router.engine.arrays import Array, chunks
from routing.router.engine.features import unit

NEIGHBOURS = 100
MEMORY = 10_000
AXES = 128
# This many imagined neighbours are average, so that one or two scores say little.
PRIOR = 5


@dataclass(frozen=True, eq=False)
class Neighbours:
    points: Array  # (memory, axes), of length 1
    targets: Array  # (memory, targets), centred; NaN where missing

    def predict(self, axes: Array, *, own: bool = False) -> Array:
        """With `own`, the first rows are those in the memory, and none is its own neighbour."""
        memory = len(self.points)
        count = min(NEIGHBOURS, memory // 4)
        predictions = np.zeros((len(axes), self.targets.shape[1]))
        for part in chunks(len(axes) if count else 0, 256):
            likeness = unit(axes[part, :AXES]) @ self.points.T
            if own:
                np.fill_diagonal(likeness[:, part], -np.inf)
            near = self.targets[np.argpartition(likeness, -count)[:, -count:]]
            known = ~np.isnan(near)
            predictions[part] = np.where(known, near, 0).sum(1) / (known.sum(1) + PRIOR)
        return predictions


def fit_neighbours(axes: Array, targets: Array) -> tuple[Neighbours, Array]:
    """Rows come in order of their hashed key, so the first are a fair sample."""
    neighbours = Neighbours(unit(axes[:MEMORY, :AXES]), targets[:MEMORY].astype(np.float32))
    return neighbours, neighbours.predict(axes, own=True)
