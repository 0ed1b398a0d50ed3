"""Curves of quality against cost."""

from collections.abc import Sequence

import numpy as np

from routing.router.engine.arrays import Array

Point = tuple[float, float]


def upper_hull(costs: Array, qualities: Array) -> list[Point]:
    """The corners of the best that a mix of models in fixed shares can do, by rising cost."""
    hull: list[Point] = []
    for x, y in sorted(zip(costs.tolist(), qualities.tolist(), strict=True), key=lambda point: (point[0], -point[1])):
        if hull and y <= hull[-1][1]:
            continue
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (y1 - y0) * (x - x0) > (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    return hull


def cost_of_quality(curve: Sequence[Point], quality: float) -> float | None:
    """Where a curve of (cost, quality), by rising cost, first reaches `quality`; None if it never does."""
    for at, (x, y) in enumerate(curve):
        if y >= quality - 1e-12:
            return float(np.interp(quality, [curve[at - 1][1], y], [curve[at - 1][0], x])) if at else x
    return None


def apgr(priority: Array, gains: Array) -> float | None:
    """The area under the share of the quality gap recovered, as rows move to the strong model in order of priority.

    `gains` is the strong model's score minus the weak one's. Random order gives 0.5; tied rows move together.
    """
    if gains.sum() <= 0:
        return None
    group = np.unique(-priority, return_inverse=True)[1]
    moved, recovered = (np.append(0, np.bincount(group, weights).cumsum()) for weights in (None, gains))
    return float(np.trapezoid(recovered / gains.sum(), moved / len(gains)))
