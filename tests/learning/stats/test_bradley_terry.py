import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import expit

from learning.stats import bradley_terry as bt


def counted(games, size):
    """Each game is (a, b, a's share, weight)."""
    a, b, label, weight = map(np.array, zip(*games, strict=True))
    return bt.count_pairs(a, b, label.astype(float), weight.astype(float), size)


def simulated(truth, votes, rng):
    a, b = rng.integers(len(truth), size=(2, votes))
    return bt.count_pairs(a, b, 1.0 * (rng.random(votes) < expit(truth[a] - truth[b])), np.ones(votes), len(truth))


@pytest.mark.parametrize("size", [2, 50])
def test_votes_are_summed_by_pair_whichever_side_they_name_first(size):
    pairs = counted([(0, 1, 1, 2), (1, 0, 0.75, 4), (1, 1, 1, 9), (1, 0, 0.5, 1)], size)
    assert [*pairs.first, *pairs.second, *pairs.first_wins, *pairs.second_wins] == [0, 1, 3.5, 3.5]


def test_derivatives_match_finite_differences():
    rng = np.random.default_rng(0)
    pairs, at = simulated(rng.normal(size=6), 80, rng), rng.normal(size=6)
    assert bt.gradient(at, pairs, 0.3) == pytest.approx(approx_fprime(at, bt.objective, 1e-7, pairs, 0.3), abs=1e-4)
    assert bt.hessian(at, pairs, 0.3).toarray() == pytest.approx(
        approx_fprime(at, bt.gradient, 1e-7, pairs, 0.3), abs=1e-4
    )


def test_two_items_match_the_closed_form():
    fitted = bt.fit(counted([(0, 1, 1, 30), (0, 1, 0, 10)], 2), precision=1e-9)
    assert fitted.score == pytest.approx([np.log(3) / 2, -np.log(3) / 2])
    assert fitted.error == pytest.approx(np.sqrt(1 / 30 + 1 / 10) / 2)


def test_an_item_that_never_won_leaves_scores_finite_ordered_and_uncertain():
    fitted = bt.fit(counted([(0, 1, 1, 1), (1, 0, 1, 1), (0, 2, 1, 1)], 3))
    assert 3 > fitted.score[0] > fitted.score[1] > fitted.score[2] > -3
    assert fitted.low.max() < fitted.high.min()


def test_groups_that_never_met_stay_uncertain_however_many_votes_each_has():
    assert bt.fit(counted([(0, 1, 0.6, 1e9), (2, 3, 0.7, 1e9)], 4)).error == pytest.approx(1.5, abs=0.01)


def test_intervals_cover_the_truth_when_votes_are_independent():
    rng, truth = np.random.default_rng(1), np.linspace(-1, 1, 10)
    fits = [bt.fit(simulated(truth, 1000, rng)) for _ in range(100)]
    assert 0.93 < np.mean([(fit.low < truth) & (truth < fit.high) for fit in fits]) < 0.97


def test_the_sparse_path_agrees_with_the_dense(monkeypatch):
    rng = np.random.default_rng(2)
    pairs = simulated(rng.normal(size=100), 5000, rng)
    dense = bt.fit(pairs)
    monkeypatch.setattr(bt, "DENSE_LIMIT", 10)
    assert bt.fit(pairs).score == pytest.approx(dense.score, abs=1e-7)
    assert bt.fit(pairs).error == pytest.approx(dense.error, rel=0.05)


item, share, weight = st.integers(0, 5), st.sampled_from([0, 0.5, 1]), st.sampled_from([0, 1e-6, 1, 1e3, 1e9])


@given(st.lists(st.tuples(item, item, share, weight), min_size=1, max_size=12))
def test_any_record_reaches_its_optimum(games):
    pairs = counted(games, 6)
    fitted = bt.fit(pairs)
    assert fitted.score.mean() == pytest.approx(0, abs=1e-9)
    assert (fitted.error > 0).all()
    assert bt.gradient(fitted.score, pairs, bt.PRIOR_PRECISION) == pytest.approx(0, abs=1e-3)
