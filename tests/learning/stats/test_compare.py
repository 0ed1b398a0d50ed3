import math

import numpy as np
import pytest
from scipy import stats

from learning.stats import compare
from learning.stats.compare import Interval, Sample, clustered_interval, sequential_interval
from learning.stats.votes import UNKNOWN


def sample(prompts, shares, weights=1.0, counts=1):
    prompts, shares, weights, counts = np.broadcast_arrays(prompts, np.array(shares, float), weights, counts)
    return Sample.of(prompts, shares, weights * 1.0, counts)


def outright(wins, losses, ties=0):
    return sample(UNKNOWN, [1, 0, 0.5], counts=[wins, losses, ties])


def test_the_interval_is_wilsons_at_the_effective_size():
    # Eight prompts of two votes, with the shares 1, 1, 1, 1, ½, ½, ½ and 0.
    found = clustered_interval(sample(np.repeat(range(8), 2), [1] * 8 + [1, 0] * 3 + [0, 0]))
    rate, variance = 11 / 16, np.var([1, 1, 1, 1, 0.5, 0.5, 0.5, 0], ddof=1) / 8
    size = rate * (1 - rate) / variance
    t = stats.t.ppf(0.975, 7 / (1 - (8 / size) ** 2))
    assert found.win_rate == rate
    for end in (found.low, found.high):
        assert abs(end - rate) == pytest.approx(t * math.sqrt(end * (1 - end) / size))


def test_many_independent_votes_give_the_textbook_interval():
    found, wilson = (
        clustered_interval(outright(6000, 4000)),
        stats.binomtest(6000, 10_000).proportion_ci(method="wilson"),
    )
    assert (found.low, found.high) == pytest.approx(wilson, abs=1e-6)


def test_repeating_the_votes_on_a_prompt_adds_nothing():
    shares = [1] * 14 + [0] * 6
    assert clustered_interval(sample(range(20), shares, counts=50)) == clustered_interval(sample(range(20), shares))
    assert clustered_interval(outright(14, 6)) == clustered_interval(sample(range(20), shares))


def test_votes_count_by_their_weight():
    assert clustered_interval(sample([0, 1, 2], [1, 0, 0], [1, 0.25, 0])).win_rate == 0.8


@pytest.mark.parametrize("method", [clustered_interval, sequential_interval])
def test_swapping_the_models_mirrors_the_interval(method):
    ours, theirs = method(outright(30, 10, 5), 0.05), method(outright(10, 30, 5), 0.05)
    assert (ours.low, ours.win_rate, ours.high) == pytest.approx((1 - theirs.high, 1 - theirs.win_rate, 1 - theirs.low))


@pytest.mark.parametrize(
    ("votes", "verdict"),
    [
        ((1, 0), "undecided"),
        ((5, 0), "undecided"),
        ((6, 0), "better"),
        ((0, 6), "worse"),
        ((0, 0, 20), "undecided"),
        ((0, 0, 40), "same"),
        ((5200, 4800), "same"),
        ((5600, 4400), "better"),
    ],
)
def test_verdicts(votes, verdict):
    assert clustered_interval(outright(*votes)).verdict(0.05) == verdict


def test_a_thousand_votes_on_one_prompt_decide_nothing():
    assert clustered_interval(sample(0, [1], counts=1000)) == Interval(1, 0, 1)


def test_the_sequential_interval_ends_where_the_bets_have_won_forty_times_their_capital():
    low = sequential_interval(outright(70, 30)).low
    stakes = zip(compare.STAKES, compare.ENDOWMENTS, strict=True)
    assert sum(
        start * (1 + stake * (1 / low - 1)) ** 70 * (1 - stake) ** 30 for stake, start in stakes
    ) == pytest.approx(40)
    assert compare.ENDOWMENTS.sum() == pytest.approx(1)
    assert 0.5 < low < clustered_interval(outright(70, 30)).low


def test_looking_after_every_prompt_misleads_the_ordinary_interval_and_not_the_sequential_one():
    stops = {clustered_interval: 0, sequential_interval: 0}
    for wins in np.random.default_rng(0).integers(2, size=(60, 150)).cumsum(axis=1):
        looks = [outright(won, count - won) for count, won in enumerate(wins, 1)]
        tempting = [one for one in looks if clustered_interval(one).verdict(0) != "undecided"]
        for method in stops:
            stops[method] += any(method(one).verdict(0) != "undecided" for one in tempting)
    assert stops[sequential_interval] <= 3 < 12 <= stops[clustered_interval]


def test_slices_share_the_error_rate_as_holm_does():
    doubtful, even, clear = outright(38, 62), outright(50, 50), outright(90, 10)
    among_even, *_ = compare.corrected_intervals([doubtful, *[even] * 7], clustered_interval)
    among_clear, *_ = compare.corrected_intervals([doubtful, *[clear] * 7], clustered_interval)
    assert among_even == clustered_interval(doubtful, 0.05 / 8)
    assert among_clear == clustered_interval(doubtful, 0.05)
    assert (among_even.verdict(0.05), among_clear.verdict(0.05)) == ("undecided", "worse")
    assert compare.corrected_intervals([], clustered_interval) == []


def test_more_prompts_is_about_what_the_textbook_says():
    # At 58%, a margin of 1.96 errors takes 1.96² · 0.58 · 0.42 / 0.08² = 146 prompts.
    assert compare.more_prompts(outright(58, 42), clustered_interval, 0.05) == pytest.approx(46, abs=8)
    assert compare.more_prompts(outright(58, 42), sequential_interval, 0.05) > 150
    assert compare.more_prompts(outright(4, 0), sequential_interval, 0.05) == 6
    assert compare.more_prompts(outright(80, 20), clustered_interval, 0.05) == 0
    assert compare.more_prompts(outright(1, 0), clustered_interval, 0.05) is None
