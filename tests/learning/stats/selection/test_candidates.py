from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from learning.stats.selection import candidates
from learning.stats.selection.candidates import draw_pairs


def listed(pairs):
    return list(zip(*(side.tolist() for side in pairs), strict=True))


def test_every_pair_of_a_pool_can_be_drawn_once(monkeypatch):
    monkeypatch.setattr(candidates, "POOLS_AT_ONCE", 4)
    prompt = np.random.default_rng(0).permutation(np.repeat(np.arange(10) * 3, np.arange(10)))
    every = [(a, b) for a, b in combinations(range(len(prompt)), 2) if prompt[a] == prompt[b]]
    assert sorted(listed(draw_pairs(prompt, 100, 0))) == every


@pytest.mark.parametrize("seed", range(5))
def test_existing_pairs_are_skipped_and_made_up_for(seed):
    prompt = np.repeat([0, 1, 2], 5)
    a, b = draw_pairs(prompt, np.array([7, 9, 0]), 9)
    new = draw_pairs(prompt, np.array([2, 4, 3]), seed, (b, a))
    assert not set(listed(new)) & set(listed((a, b)))
    assert np.bincount(prompt[new[0]]).tolist() == [2, 1, 3]


def test_no_row_is_favoured():
    a, b = draw_pairs(np.repeat(np.arange(6000), 4), 1, 0)
    counts = Counter(listed((a % 4, b % 4)))
    assert len(counts) == 6
    assert all(900 < count < 1100 for count in counts.values())


def test_a_huge_pool_is_covered_without_listing_its_pairs():
    assert len(np.unique(draw_pairs(np.zeros(100_000, np.int64), 50_000, 0))) == 100_000


def test_the_seed_decides_and_nothing_gives_nothing():
    prompt = np.zeros(30, np.int64)
    assert listed(draw_pairs(prompt, 5, 1)) == listed(draw_pairs(prompt, 5, 1)) != listed(draw_pairs(prompt, 5, 2))
    assert listed(draw_pairs(prompt[:0], 5, 0)) == listed(draw_pairs(prompt, 0, 0)) == []
