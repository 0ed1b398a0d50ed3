"""The estimate of the quality kept, by hand and in simulation."""

import numpy as np
import pytest

from routing.proxy.quality import Verdicts, quality_kept

NONE = np.nan


def verdicts(stratum, people=None, judges=None, sampled=True, comparison=None):
    size = len(stratum)
    people, judges = (np.full(size, NONE) if one is None else np.array(one, float) for one in (people, judges))
    comparison = np.arange(size) if comparison is None else np.array(comparison)
    return Verdicts(np.array(stratum), comparison, people, judges, np.broadcast_to(sampled, size))


def test_one_stratum_by_hand():
    found = quality_kept(np.array([0.5]), verdicts([0] * 10, people=[-1, -1, 1, *[0] * 7]))
    # The mean lead is -0.1, and its variance is (2·0.9² + 1.1² + 7·0.1² + 2) / 10².
    margin = 0.5 * 1.959964 * np.sqrt(4.9) / 10
    assert (found.kept, found.low, found.high) == pytest.approx((0.95, 0.95 - margin, 0.95 + margin))
    assert (found.duels, found.basis, found.unmeasured) == (10, "people", 0)


def test_strata_count_by_their_requests_and_one_without_duels_may_hold_anything():
    duels = verdicts([0] * 10 + [1] * 1000, judges=[-1] * 10 + [0] * 1000)
    assert quality_kept(np.array([0.3, 0.1]), duels).kept == pytest.approx(0.7)
    measured, wider = (quality_kept(np.array(shares), duels) for shares in ([0.3, 0.1], [0.3, 0.1, 0.2]))
    assert (wider.low, wider.high, wider.unmeasured) == pytest.approx((measured.low - 0.2, measured.high + 0.2, 0.2))
    assert quality_kept(np.array([0.3]), verdicts([0, 0])) is None


def test_repeats_of_one_comparison_are_one_witness():
    leads = [-1, 0, 0, 0, 1, 0, 0, -1]
    once = quality_kept(np.array([1.0]), verdicts([0] * 8, people=leads))
    often = quality_kept(np.array([1.0]), verdicts([0] * 80, people=leads * 10, comparison=[*range(8)] * 10))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_a_judge_is_corrected_only_by_enough_people_drawn_at_random():
    def basis(labels, sampled):
        people = [0] * labels + [NONE] * (200 - labels)
        return quality_kept(np.array([1.0]), verdicts([0] * 200, people, [1] * 200, sampled)).basis

    assert [basis(49, True), basis(50, True), basis(50, False)] == ["judges", "combined", "people"]


@pytest.mark.parametrize(("duels", "labelled"), [(30, 1), (300, 1), (1000, 0.15)])
@pytest.mark.parametrize("losses", [(0.02, 0.05), (0.1, 0.4)])
def test_intervals_hold_even_with_a_judge_that_favours_the_routed_model(duels, labelled, losses):
    random, shares, losses, wins = np.random.default_rng(0), np.array([0.5, 0.2]), np.array(losses), 0.01
    truth, found = 1 + shares @ (wins - losses), []
    for _ in range(1000):
        # The smaller stratum has most of the duels, as after a change of the rate.
        stratum = (random.random(duels) < 0.7).astype(int)
        draw = random.random(duels)
        lead = np.where(draw < losses[stratum], -1, draw > 1 - wins).astype(float)
        judged = np.where(random.random(duels) < 0.1, 1, lead) if labelled < 1 else None
        people = np.where(random.random(duels) < labelled, lead, NONE)
        found.append(quality_kept(shares, verdicts(stratum, people, judged)))
    assert np.mean([one.low <= truth <= one.high for one in found]) >= 0.935
    assert np.mean([one.kept for one in found]) == pytest.approx(truth, abs=0.005)
