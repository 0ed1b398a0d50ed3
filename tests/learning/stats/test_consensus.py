import numpy as np
import pytest

from learning.stats.consensus import DEFAULT_WEIGHT, TIE, find_consensus, is_settled, settle, wants_vote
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


def test_probability_matches_a_hand_computation():
    result = settle(np.array([0, 0, 1]), [3, 1, -2], [1, 1, 0.5], 3)
    both = 0.42 * 0.8**2 / (0.42 * 0.8**2 + 0.16 * 0.2**2 + 0.42 * 0.13**2)
    right, tie, wrong = (chance / 2 + 1 / 6 for chance in (0.8, 0.2, 0.13))
    assert result.probability[:2] == pytest.approx([both, 0.42 * right / (0.42 * (right + wrong) + 0.16 * tie)])
    assert result.answer.tolist() == [0, 2, 1]
    assert result.settled.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("preference", "weight", "settled"),
    [
        ([], [], False),
        ([3], [1], False),
        ([-3, -1], [1, 1], True),
        ([3, 3], [None, None], True),
        ([3, 3], [1, 0], False),
        ([3, -3], [1, 1], False),
        ([3, 3, -3], [1, 1, 1], False),
        ([3, 3, -3], [1, 1, 0], True),
        ([3] * 9, [0] * 9, False),
        ([3] * 1000, [1] * 1000, True),
    ],
)
def test_only_trusted_agreement_settles(preference, weight, settled):
    assert is_settled(preference, weight) is settled


@pytest.mark.parametrize("preference", [[0, 0], [3, -3, 3, -3]])
def test_a_real_tie_stops(preference):
    result = settle(np.zeros(len(preference), np.int64), preference, np.ones(len(preference)), 1)
    assert result.answer[0] == TIE
    assert result.settled[0]


def test_the_setting_and_the_default_weight_count():
    assert is_settled([3], [1], 0.75)
    assert not is_settled([3, 3], [1, 1], 0.99)
    result = settle(np.array([0, 1]), [3, 3], [np.nan, DEFAULT_WEIGHT], 2)
    assert result.probability[0] == result.probability[1]


def test_overlap_is_a_floor_and_max_overlap_a_ceiling():
    cast, settled = np.array([1, 2, 2, 4]), np.array([True, True, False, False])
    assert wants_vote(cast, settled, 2, 4).tolist() == [True, False, True, False]
    assert wants_vote(cast, settled, 2, 0).tolist() == [True, False, False, False]
