"""Pairs each thumbs-up with a thumbs-down near it in time."""

import numpy as np

from learning.stats.votes import Bools, Floats, Ints


def nearest_pairs(time: Floats, up: Bools) -> tuple[Ints, Ints]:
    """Places of the ups and of their downs. `time` ascends; the earliest up picks first, and a tie goes to the past.

    Used downs are skipped through pointers with path halving, which keeps it within n log n.
    """
    ups, downs = np.flatnonzero(up), np.flatnonzero(~up)
    ups = ups[: len(downs)]
    # A down's number is its place here; the two ends are never used up.
    times = [-np.inf, *time[downs].tolist(), np.inf]
    earlier, later = list(range(len(times))), list(range(len(times)))
    partners = []
    for moment, start in zip(time[ups].tolist(), np.searchsorted(time[downs], time[ups]).tolist(), strict=True):
        left, right = _unused(earlier, start), _unused(later, start + 1)
        taken = left if moment - times[left] <= times[right] - moment else right
        earlier[taken], later[taken] = taken - 1, taken + 1
        partners.append(taken - 1)
    return ups, downs[np.array(partners, np.int64)]


def _unused(pointers: list[int], at: int) -> int:
    while pointers[at] != at:
        pointers[at] = pointers[pointers[at]]
        at = pointers[at]
    return at


def adjustment(up_weight: Floats, down_weight: Floats, beta: float) -> float:
    """Σ 2·(sigmoid(β·ln(w_up / w_down)) − ½) over the pairs, as tanh, which is the same and cannot overflow."""
    return float(np.tanh(beta * np.log(up_weight / down_weight) / 2).sum())
