from dataclasses import replace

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


@pytest.mark.parametrize("features", [0, 2])
def test_derivatives_match_finite_differences(features):
    rng = np.random.default_rng(0)
    pairs, at = simulated(rng.normal(size=6), 80, rng), rng.normal(size=6 + features)
    pairs = replace(pairs, covariates=rng.normal(size=(features, len(pairs.first))))
    assert bt.gradient(at, pairs, 0.3) == pytest.approx(approx_fprime(at, bt.objective, 1e-7, pairs, 0.3), abs=1e-4)
    expected, curves = approx_fprime(at, bt.gradient, 1e-7, pairs, 0.3), bt.hessian_weights(at, pairs)
    assert bt.hessian(at, pairs, 0.3).toarray() == pytest.approx(expected, abs=1e-4)
    assert pairs.gram(curves) + 0.3 * np.eye(len(at)) == pytest.approx(expected, abs=1e-4)
    assert pairs.diagonal(curves) + 0.3 == pytest.approx(expected.diagonal(), abs=1e-4)


@pytest.mark.parametrize("start", [None, np.array([-4.0, 9.0])])
def test_two_items_match_the_closed_form_from_any_start(start):
    scores = bt.fit_scores(counted([(0, 1, 1, 30), (0, 1, 0, 10)], 2), precision=1e-9, start=start)
    assert scores == pytest.approx([np.log(3) / 2, -np.log(3) / 2])


def test_the_sparse_path_agrees_with_the_dense(monkeypatch):
    rng = np.random.default_rng(2)
    pairs = simulated(rng.normal(size=100), 5000, rng)
    dense = bt.fit_scores(pairs)
    monkeypatch.setattr(bt, "DENSE_LIMIT", 10)
    assert bt.fit_scores(pairs) == pytest.approx(dense, abs=1e-7)


def test_conjugate_gradients_match_a_direct_solution():
    rng = np.random.default_rng(3)
    matrix, target = bt.hessian(np.zeros(50), simulated(rng.normal(size=50), 200, rng), 0.1), rng.normal(size=50)
    assert bt.solve_sparse(matrix, target) == pytest.approx(np.linalg.solve(matrix.toarray(), target), abs=2e-3)
    assert not bt.solve_sparse(matrix, 0 * target).any()


item, share, weight = st.integers(0, 5), st.sampled_from([0, 0.5, 1]), st.sampled_from([0, 1e-6, 1, 1e3, 1e9])


@given(st.lists(st.tuples(item, item, share, weight), min_size=1, max_size=12))
def test_any_record_reaches_its_optimum(games):
    pairs = counted(games, 6)
    scores = bt.fit_scores(pairs)
    assert scores.mean() == pytest.approx(0, abs=1e-9)
    assert bt.gradient(scores, pairs, bt.PRIOR_PRECISION) == pytest.approx(0, abs=1e-3)
