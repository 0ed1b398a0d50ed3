import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learning.stats import feedback
from learning.stats.feedback import DAY, Decay


@pytest.mark.parametrize(
    ("decay", "days", "expected"),
    [
        (Decay(), [-3, 0, 7, 14, 365], [1, 1, 0.5, 0.25, 0.01]),
        (Decay(half_life_days=1), [3], [0.125]),
        (Decay("step"), [0, 6.99, 7, 29.99, 30, 999], [1, 1, 0.5, 0.5, 0.25, 0.25]),
        (Decay("none"), [0, 999], [1, 1]),
    ],
)
def test_decay(decay, days, expected):
    assert decay.weights(np.array(days) * DAY) == pytest.approx(expected)


def test_the_interval_is_exact():
    # Beta(3, 1) has the distribution function x³.
    found = feedback.estimate(3, 1, 2)
    assert (found["reliability"], found["low"], found["high"]) == pytest.approx(
        (0.75, 0.025 ** (1 / 3), 0.975 ** (1 / 3))
    )


def test_the_chance_of_being_best_by_hand():
    # Beta(a, 1) is the largest of a uniform draws.
    assert feedback.probability_of_best(np.array([1.0, 2, 5]), np.ones(3)) == pytest.approx(
        [1 / 8, 2 / 8, 5 / 8], abs=2e-4
    )
    assert feedback.probability_of_best(np.array([1, 9e5]), np.array([1, 1e5])) == pytest.approx([0.1, 0.9], abs=2e-4)


def test_thompson_picks_as_often_as_is_logged():
    alpha, beta, chance = np.array([30.0, 4, 1]), np.array([12.0, 3, 1]), np.random.default_rng(0)
    picks = np.bincount([feedback.thompson(alpha, beta, chance) for _ in range(5000)]) / 5000
    assert picks == pytest.approx(feedback.probability_of_best(alpha, beta), abs=0.025)


@given(st.lists(st.tuples(st.integers(0, 30), st.booleans()), max_size=30))
def test_pairing_matches_the_plain_search(events):
    events.sort(key=lambda event: event[0])
    time, up = np.array([one[0] for one in events], float), np.array([one[1] for one in events], bool)
    unused, expected = sorted(time[~up]), []
    for moment in time[up][: len(unused)]:
        unused.remove(nearest := min(unused, key=lambda other: abs(other - moment)))
        expected.append((moment, nearest))
    ups, downs = feedback.nearest_pairs(time, up)
    assert list(zip(time[ups], time[downs], strict=True)) == expected
    assert len(set(downs)) == len(downs)


def test_the_adjustment_is_the_stated_formula():
    expected = 2 * (1 / (1 + math.exp(-0.1 * math.log(4))) - 0.5)
    assert feedback.recency_adjustment(np.array([1.0]), np.array([0.25]), 0.1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ups", "downs", "trend"),
    [
        (1, 0, "improving"),
        (0, 3, "deteriorating"),
        (0, 2, "needs_attention"),
        (1, 5, "needs_attention"),
        (2, 2, "stable"),
        (0, 0, "stable"),
    ],
)
def test_trend(ups, downs, trend):
    assert feedback.rule_trend(ups, downs) == trend


def test_confidence_by_hand():
    up, weight, intensity = np.array([False, False, True]), np.array([1, 0.5, 1]), np.array([np.nan, 5, 1])
    assert feedback.rule_confidence(up, weight, intensity) == pytest.approx(1.3 / 2.3)
    assert feedback.rule_confidence(up[:2], weight[:2], intensity[:2]) == 0.95


def test_the_dpo_loss_by_hand():
    reward = 0.5 * np.log(np.array([0.8, 0.2]) / 0.5) + 3
    loss, gradient = feedback.dpo_loss(reward, np.array([0]), np.array([1]), np.ones(1))
    assert (loss, *gradient) == pytest.approx((math.log(1.5), -1 / 3, 1 / 3))


@pytest.mark.parametrize("beta", [0.01, 0.1, 1, 10])
def test_dpo_reaches_its_closed_form_optimum(beta):
    reward, reference = np.array([0.1, 0, -0.2, 0.05]), np.array([0.1, 0.2, 0.3, 0.4])
    chosen, rejected = np.nonzero(1 - np.eye(4))
    wins = 100 / (1 + np.exp(reward[rejected] - reward[chosen]))
    found = feedback.shifted_policy(
        reference, feedback.fit_dpo(reference, chosen, rejected, wins - feedback.PSEUDO_WINS, beta)
    )
    optimum = reference * np.exp(reward / beta)
    assert found == pytest.approx(optimum / optimum.sum(), rel=1e-4)


def test_an_unbeaten_model_moves_a_finite_way_and_a_bystander_stays():
    shift = feedback.fit_dpo(np.full(3, 1 / 3), np.array([0]), np.array([1]), np.array([4.0]), 1)
    assert shift == pytest.approx([math.log(3), -math.log(3), 0], abs=1e-6)
