import numpy as np
import pytest

from learning.stats.consensus import find_consensus
from learning.stats.votes import Votes


def on_one_comparison(preferences, weights=None, texts=(10, 20), **columns):
    votes = Votes.of(preferences, comparison=0, response_a=0, response_b=1, **columns)
    return find_consensus(votes, np.array(texts), None if weights is None else np.array(weights))


@pytest.mark.parametrize(
    ("preferences", "chosen", "margin", "probability"),
    [([3], 0, 3, 3 / 4), ([-3, -3, -3], 1, 3, 15 / 16), ([3, 3, -3], 0, 1, 11 / 16), ([-2, -1, 0], 1, 1, 11 / 16)],
)
def test_hand_computed_pairs(preferences, chosen, margin, probability):
    pair = on_one_comparison(preferences)
    assert (*pair.chosen, *pair.rejected, *pair.votes) == (chosen, 1 - chosen, len(preferences))
    assert (*pair.margin, *pair.probability) == pytest.approx((margin, probability))


@pytest.mark.parametrize(
    "case",
    [
        {"preferences": []},
        {"preferences": [0]},
        {"preferences": [3, -3]},
        {"preferences": [0, 0, 3]},
        {"preferences": [0, 0, 3], "both_bad": [True, True, False]},
        {"preferences": [3], "texts": (7, 7)},
        {"preferences": [3], "weights": [0.0]},
        {"preferences": [1, 1, -1], "weights": [0.1, 0.2, 0.3]},
    ],
)
def test_no_pair_without_a_winner(case):
    assert len(on_one_comparison(**case)) == 0


def test_weights_and_counts_can_outvote_a_majority():
    assert on_one_comparison([3, 3, -3], [0.1, 0.1, 1]).chosen.tolist() == [1]
    pair = on_one_comparison([3, 3, -3], count=[1, 1, 6])
    assert (*pair.chosen, *pair.margin, *pair.votes) == (1, 1.5, 8)


def test_the_same_two_texts_pool_within_a_prompt_only():
    votes = Votes.of([1, 3, 3], prompt=[0, 0, 1])
    pairs = find_consensus(votes, np.array([10, 20, 20, 10, 10, 20]))
    found = zip(pairs.comparison, pairs.chosen, pairs.rejected, pairs.margin, pairs.votes, strict=True)
    assert list(found) == [(0, 1, 0, 1, 2), (2, 4, 5, 3, 1)]
