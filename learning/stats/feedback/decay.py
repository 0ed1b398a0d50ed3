"""How much an event still counts."""

from dataclasses import dataclass

import numpy as np

from learning.stats.votes import Floats

DAY = 86_400.0
FLOOR = 0.01


@dataclass(frozen=True)
class Decay:
    kind: str = "exponential"
    half_life_days: float = 7.0

    def weights(self, ages: Floats) -> Floats:
        """`ages` are in seconds. Neither the floor nor the steps scale by a factor, so sums cannot be aged in place."""
        days = np.maximum(ages, 0) / DAY
        if self.kind == "none":
            return np.ones_like(days)
        if self.kind == "step":
            return np.select([days < 7, days < 30], [1.0, 0.5], 0.25)
        return np.asarray(np.maximum(np.exp2(-days / self.half_life_days), FLOOR))
