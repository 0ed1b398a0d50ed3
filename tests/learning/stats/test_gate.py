import numpy as np
import pytest
from scipy import stats

from learning.stats.gate import judge

NOISE = np.random.default_rng(0).normal(0, 0.1, 200)
NOISE -= NOISE.mean()


def test_the_bounds_are_those_of_a_paired_t_test():
    baseline = np.linspace(0, 1, 200)
    verdict = judge(baseline + NOISE + 0.02, baseline)
    expected = stats.ttest_rel(baseline + NOISE + 0.02, baseline).confidence_interval(0.9)
    assert (verdict.low, verdict.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("gain", "margin", "decision"),
    [(0.05, 0.01, "swap"), (0.05, 0.1, "no-improvement"), (0.005, 0, "no-improvement"), (-0.05, 0, "regression")],
)
def test_a_swap_needs_the_margin_and_a_lower_bound_above_zero(gain, margin, decision):
    assert judge(NOISE + gain, np.zeros(200), margin=margin).decision == decision


def test_copies_of_a_row_are_no_new_evidence():
    copies = np.repeat(NOISE + 0.005, 50), np.zeros(10_000)
    assert judge(*copies).decision == "swap"
    assert judge(*copies, clusters=np.repeat(np.arange(200), 50)).decision == "no-improvement"


def test_too_few_rows_or_a_broken_candidate_never_swap():
    assert judge(np.ones(4), np.zeros(4)).decision == "below-threshold"
    assert judge(np.full(50, np.nan), np.zeros(50)).decision == "regression"


@pytest.mark.parametrize("gain", [1e-8, -1e-8])
def test_rounding_is_neither_a_gain_nor_a_regression(gain):
    assert judge(NOISE + gain, NOISE).decision == "no-improvement"
