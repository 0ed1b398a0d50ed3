"""New comparisons from pools of responses, without listing a pool's pairs."""

import numpy as np

from learning.stats.votes import Ints

# Pools are drawn from in runs of this many, which keeps the work in the cache.
RUN = 4096


def draw_pairs(
    prompt: Ints, wanted: Ints | int, seed: int, existing: tuple[Ints, Ints] | None = None
) -> tuple[Ints, Ints]:
    """`prompt` is (responses,): each one's pool. Returns the positions a < b of new pairs within the pools.

    `wanted` is how many to add to each pool: one number, or an array indexed by prompt. A pool gives fewer only if
    it runs out. `existing` holds the positions of pairs to skip, in either order.

    Each pool is shuffled into a ring. Neighbours are paired first, then those two apart, and so on, so every pair is
    as likely as any other and every response is used about equally often.
    """
    random, total = np.random.default_rng(seed), len(prompt)
    order = np.argsort(prompt, kind="stable")
    pools, start, size = np.unique(prompt[order], return_index=True, return_counts=True)
    want = np.maximum(wanted[pools] if isinstance(wanted, np.ndarray) else np.full(len(pools), wanted), 0)
    old_a, old_b = existing or (order[:0], order[:0])
    taken = np.unique(np.minimum(old_a, old_b) * total + np.maximum(old_a, old_b))
    skipped = np.bincount(np.searchsorted(pools, prompt[taken // max(total, 1)]), minlength=len(pools))
    tried = np.minimum(want + skipped, size * (size - 1) // 2) * (want > 0)
    taken, found = np.append(taken, total**2), [(order[:0], order[:0])]
    for first in range(0, len(pools), RUN):
        run = slice(first, first + RUN)
        member = np.repeat(np.arange(len(size[run])), size[run])
        ring = order[start[first] + np.argsort(member + random.random(len(member)) / 2)]
        pool = np.repeat(np.arange(len(size[run])), tried[run])
        opening = (np.cumsum(tried[run]) - tried[run])[pool]
        offset = start[run][pool] - start[first]
        one, other = (ring[offset + seat] for seat in _seats(np.arange(len(pool)) - opening, size[run][pool]))
        a, b = np.minimum(one, other), np.maximum(one, other)
        new = taken[np.searchsorted(taken, a * total + b)] != a * total + b
        before = np.cumsum(new) - new
        keep = new & (before - before[opening] < want[run][pool])
        found.append((a[keep], b[keep]))
    return np.concatenate([a for a, _ in found]), np.concatenate([b for _, b in found])


def _seats(number: Ints, size: Ints) -> tuple[Ints, Ints]:
    """The two seats of a ring's pair of that number, which is below size·(size - 1)/2."""
    lap, step = np.divmod(number, size)
    # The first lap takes every other seat first, so that a few pairs reach as many responses as they can.
    seat = np.where((lap == 0) & (size > 2), np.where(2 * step < size, 2 * step, (2 * step - size) | 1), step)
    return seat, (seat + lap + 1) % size
