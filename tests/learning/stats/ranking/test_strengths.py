import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import expit

from learning.stats.bradley_terry import count_pairs
from learning.stats.ranking import strengths
from learning.stats.ranking.strengths import fit_strengths


def test_one_vote_by_hand():
    fitted = fit_strengths(count_pairs(np.array([0]), np.array([1]), np.ones(1), np.ones(1), 3), np.array([0, 0, 0.7]))
    half = brentq(lambda r: r - expit(-2 * r), 0, 1)
    curve = expit(2 * half) * expit(-2 * half)
    assert fitted.strength == pytest.approx([half, -half, 0.7], abs=1e-5)
    assert fitted.variance == pytest.approx([(1 + curve) / (1 + 2 * curve)] * 2 + [1], abs=1e-5)


def test_it_agrees_with_a_general_optimiser_and_a_dense_inverse():
    random, size = np.random.default_rng(0), 24
    prompt = random.integers(7, size=size)
    a, b = random.integers(size, size=(2, 400))
    a, b = (side[(prompt[a] == prompt[b]) & (a != b)] for side in (a, b))
    label, weight, prior = random.random(len(a)), random.uniform(0.1, 9, len(a)), random.normal(size=size)
    design = np.eye(size)[a] - np.eye(size)[b]

    def cost(r):
        return weight @ (np.logaddexp(0, design @ r) - label * (design @ r)) + np.square(r - prior).sum() / 8

    best = minimize(cost, prior, tol=1e-9).x
    chance = expit(design @ best)
    covariance = np.linalg.inv(design.T * (weight * chance * (1 - chance)) @ design + np.eye(size) / 4)
    fitted = fit_strengths(count_pairs(a, b, label, weight, size), prior, spread=2)
    assert fitted.strength == pytest.approx(best, abs=1e-3)
    assert fitted.variance == pytest.approx(covariance.diagonal(), abs=1e-3)
    i, j = np.indices((size, size)).reshape(2, -1)
    expected = covariance[i, i] + covariance[j, j] - 2 * covariance[i, j]
    assert fitted.difference_variance(i, j) == pytest.approx(expected, abs=1e-3)


def test_a_block_past_the_limit_uses_the_diagonal(monkeypatch):
    monkeypatch.setattr(strengths, "BLOCK_LIMIT", 2)
    ties = count_pairs(np.array([0, 1]), np.array([1, 2]), np.full(2, 0.5), np.full(2, 4.0), 3)
    fitted = fit_strengths(ties, np.zeros(3))
    assert fitted.variance == pytest.approx([1 / 2, 1 / 3, 1 / 2])
    assert fitted.difference_variance(np.array([0]), np.array([2])) == pytest.approx([1])


def test_a_landslide_against_the_prior_stays_finite():
    votes = count_pairs(np.array([0]), np.array([1]), np.ones(1), np.full(1, 1e9), 2)
    half = brentq(lambda r: r + 8 - 1e9 * expit(-2 * r), 0, 20)
    assert fit_strengths(votes, np.array([-8.0, 8.0])).strength == pytest.approx([half, -half], abs=1e-3)
