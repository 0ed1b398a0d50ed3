from dataclasses import replace

import numpy as np
import pytest

from routing.router.engine import Settings, objection, retrain, train, worst
from routing.router.engine.screening import agreement
from support.routing_world import PRICES, joined, one_score_each, world

REFERENCE = world(500, reference=500)


@pytest.fixture(scope="module")
def active():
    return train(REFERENCE)


def test_the_slope_is_that_of_least_squares_and_its_error_is_honest(active):
    batch = world(300, seed=1)
    fitted = np.polyfit(active.out_of_sample(batch).ravel(), batch.scores.ravel(), 1)[0]
    assert agreement(active, batch)[0] == pytest.approx(fitted)
    slopes, errors = np.transpose([agreement(active, world(100, seed=seed)) for seed in range(1, 101)])
    assert slopes.mean() == pytest.approx(1, abs=0.1)
    assert errors.mean() == pytest.approx(slopes.std(), rel=0.25)


@pytest.mark.parametrize("size", [1, 3, 10, 300])
def test_honest_batches_of_any_size_pass(active, size):
    batches = [one_score_each(world(size, seed=seed), seed) for seed in range(1, 101)]
    assert sum(bool(objection(active, batch)) for batch in batches) <= 1


def test_a_few_successes_in_a_row_are_no_constant_batch_but_many_are(active):
    few, many = (replace(rows, scores=np.ones_like(rows.scores)) for rows in (world(5, seed=1), world(300, seed=1)))
    assert not objection(active, few)
    assert "the slope is 0.00" in objection(active, many)


def test_a_model_that_the_version_lacks_cannot_be_judged(active):
    assert not objection(active, replace(world(300, seed=1), models=("new", "newer")))


def test_halving_finds_the_worst_batch_with_few_trainings():
    tried = []
    assert worst(range(64), lambda some: tried.append(some) or (41 in some) + 0.1 * (3 in some)) == 41
    assert len(tried) == 12


def test_a_small_rise_in_reference_error_blames_nobody(active):
    batch = world(800, seed=1)
    batch.scores[np.random.default_rng(0).random(800) < 0.18, 0] = 0
    result = retrain(joined(REFERENCE, batch), active, PRICES)
    assert 1.005 < result.metrics["reference_error"] / result.metrics["active_reference_error"] < 1.04
    assert (result.verdict.decision, result.metrics["harmful"]) == ("no-improvement", False)


def test_scores_that_do_not_follow_their_tasks_wait_for_a_curator(monkeypatch):
    monkeypatch.setattr("routing.router.engine.gate.TOLERATED_RISE", 1)
    batch = world(300, seed=1)
    shuffled = replace(batch, scores=np.random.default_rng(0).permutation(batch.scores))
    new_model = np.column_stack([shuffled.scores, shuffled.scores[:, 0]])
    models, prices = ("large", "small", "twin"), PRICES | {"twin": PRICES["small"]}
    rows = joined(REFERENCE.for_models(models), replace(shuffled.for_models(models), scores=new_model))
    result = retrain(rows, train(REFERENCE), prices, Settings())
    assert (result.verdict.decision, result.hold) == ("swap", True)
    assert "joined wrongly" in result.verdict.reason
