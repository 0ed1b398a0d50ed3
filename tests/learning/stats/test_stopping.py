import subprocess
import sys

import numpy as np
import pytest

from learning.stats.stopping import DEFAULT_WEIGHT, is_settled, settle, wants_vote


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
    assert result.tie[0]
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


def test_what_requests_and_settings_import_is_light():
    code = (
        "import sys, learning.stats.selection, learning.simulation.study; assert 'numpy' not in sys.modules;"
        "import learning.stats.stopping; assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
