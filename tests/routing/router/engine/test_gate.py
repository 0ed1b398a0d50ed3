import json
from dataclasses import replace

import numpy as np
import pytest

from learning.stats.gate import Verdict
from routing.router.engine import Policy, Settings, retrain, train
from routing.router.engine.gate import (
    Choices,
    _pass_by_predictions,
    agreement_slope,
    most_harmful,
    screen_batch,
    utilities,
)
from support.routing_world import PRICES, joined, one_score_each, world

# The reference rows have only easy tasks, so the first version sends hard ones to the small model too.
REFERENCE = world(400, reference=400, topics=1)
BATCH = world(800, seed=1)
# These reference rows cover every subject.
BROAD = world(500, reference=500)


@pytest.fixture(scope="module")
def active():
    return train(REFERENCE)


@pytest.fixture(scope="module")
def broad():
    return train(BROAD)


@pytest.mark.parametrize("batch", [BATCH, one_score_each(BATCH)])
def test_new_subjects_swap(active, batch):
    steps = []
    _, verdict, hold, metrics = retrain(
        joined(REFERENCE, batch), active, PRICES, None, lambda done, _: steps.append(done)
    )
    assert (verdict.decision, hold, verdict.rows) == ("swap", False, 1200)
    assert (metrics["new_rows"], metrics["reference_rows"]) == (800, 400)
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    assert len(steps) > 2
    assert steps == sorted(steps)


@pytest.mark.parametrize(
    ("measured", "cheap", "decision"),
    [(0.001, 0.9, "swap"), (-0.001, 0.9, "no-improvement"), (0.001, 0.73, "no-improvement")],
)
def test_an_unconfirmed_gain_passes_where_better_predictions_account_for_it(measured, cheap, decision):
    rows = world(400, topics=1)
    new = Choices(np.tile([0.9, cheap], (400, 1)), np.ones(400, int), 0, None)
    old = Choices(np.tile([0.9, 0.5], (400, 1)), np.zeros(400, int), 0, None)
    # It expects cheap − 0.9 + 0.2 × 0.9: 0.18 or 0.01.
    unsure = Verdict("no-improvement", "", improvement=measured)
    assert _pass_by_predictions(unsure, new, old, rows, PRICES, 0.2, 0.005).decision == decision
    alike = replace(old, predictions=new.predictions)
    assert _pass_by_predictions(unsure, new, alike, rows, PRICES, 0.2, 0.005) is unsure


def test_a_gain_under_the_margin_does_not_swap(active):
    assert retrain(joined(REFERENCE, BATCH), active, PRICES, Settings(margin=0.9)).verdict.decision == "no-improvement"


@pytest.mark.parametrize("same_tasks", [False, True])
@pytest.mark.parametrize("spoil", [np.ones_like, lambda scores: 1 - scores, np.random.default_rng(0).permutation])
def test_bad_batches_are_regressions_even_where_they_replace_the_reference(broad, spoil, same_tasks):
    batch = world(500) if same_tasks else BATCH
    result = retrain(joined(BROAD, replace(batch, scores=spoil(batch.scores))), broad, PRICES)
    assert result.verdict.decision == "regression"
    assert ("500 reference rows" if result.router else "do not follow") in result.verdict.reason


def test_too_few_reference_rows_hold_the_candidate():
    few = REFERENCE.take(slice(40))
    result = retrain(joined(few, BATCH), train(few), PRICES, Settings(Policy("cost_weight", 0.3)))
    assert (result.verdict.decision, result.hold) == ("swap", True)
    assert "curator" in result.verdict.reason


def test_the_active_version_is_judged_out_of_sample_on_its_own_rows(active):
    metrics = retrain(joined(REFERENCE, BATCH), active, PRICES).metrics
    left_out = np.square(active.record.predictions - active.record.scores).mean()
    assert metrics["active_reference_error"] == pytest.approx(left_out)
    assert left_out > np.square(active.predict(REFERENCE.tasks, REFERENCE.vectors) - REFERENCE.scores).mean()


def test_the_same_rows_give_the_same_router_in_any_order(active):
    result = retrain(REFERENCE.take(slice(None, None, -1)), active, PRICES, Settings(min_new_rows=0))
    assert (result.verdict.decision, result.verdict.improvement, result.metrics["new_rows"]) == ("no-improvement", 0, 0)


def test_too_little_is_not_trained_on(active):
    assert retrain(REFERENCE.take(slice(0)), active, PRICES).verdict.decision == "no-data"
    result = retrain(joined(REFERENCE, BATCH.take(slice(9))), active, PRICES)
    assert (result.router, result.verdict.decision) == (None, "below-threshold")


def test_only_reference_rows_give_a_first_version_unasked():
    first = retrain(joined(REFERENCE, BATCH), None, PRICES)
    assert (first.verdict.decision, first.hold, first.metrics["waiting_rows"]) == ("swap", False, 800)
    assert len(first.router.record.keys) == 400
    assert retrain(BATCH, None, PRICES).hold


def test_calibrators_can_be_carried_over(active):
    rows = joined(REFERENCE, BATCH)
    assert retrain(rows, active, PRICES, Settings(update_calibrators=False)).router.calibrators is active.calibrators
    assert not np.array_equal(retrain(rows, active, PRICES).router.calibrators.curves, active.calibrators.curves)


def test_one_model_comes_and_another_goes(active):
    batch = replace(BATCH, models=("large", "tiny")).for_models(["large", "small", "tiny"])
    rows = joined(REFERENCE.for_models(batch.models), batch).for_models(["large", "tiny"])
    prices = {"large": PRICES["large"], "tiny": PRICES["small"]}
    result = retrain(rows, active, prices, Settings(Policy("cost_weight", 0.3)))
    assert (result.router.models, result.verdict.decision, result.hold) == (("large", "tiny"), "swap", False)


def test_a_new_encoder_is_compared_through_the_old_vectors(active):
    rows = joined(REFERENCE, BATCH)
    result = retrain(replace(rows, vectors=rows.vectors[:, :5]), active, PRICES, active_vectors=rows.vectors)
    assert (result.router.size, result.verdict.decision) == (5, "swap")


def test_utility_by_hand_and_no_gain_from_a_model_that_nobody_scored():
    rows, hopeful = world(2), np.array([[0.5, 1.0]] * 2)
    both = Choices(hopeful, np.array([1, 1]), 0, None), Choices(hopeful, np.array([0, 1]), 0, None)
    new, old = utilities(*both, replace(rows, scores=np.array([[1, 0.5], [1, 0]])), PRICES, 0.2)
    assert [*new, *old] == pytest.approx([0.48, -0.02, 0.8, -0.02])
    new, old = utilities(*both, replace(rows, scores=np.array([[1, np.nan]] * 2)), PRICES, 0.2)
    assert new == pytest.approx(old)


def test_the_slope_is_that_of_least_squares_and_its_error_is_honest(broad):
    batch = world(300, seed=1)
    fitted = np.polyfit(broad.out_of_sample(batch).ravel(), batch.scores.ravel(), 1)[0]
    assert agreement_slope(broad, batch)[0] == pytest.approx(fitted)
    slopes, errors = np.transpose([agreement_slope(broad, world(100, seed=seed)) for seed in range(1, 101)])
    assert slopes.mean() == pytest.approx(1, abs=0.1)
    assert errors.mean() == pytest.approx(slopes.std(), rel=0.25)


@pytest.mark.parametrize("size", [1, 3, 10, 300])
def test_honest_batches_of_any_size_pass(broad, size):
    batches = [one_score_each(world(size, seed=seed), seed) for seed in range(1, 101)]
    assert sum(bool(screen_batch(broad, batch)) for batch in batches) <= 1


def test_a_few_successes_in_a_row_are_no_constant_batch_but_many_are(broad):
    few, many = (replace(rows, scores=np.ones_like(rows.scores)) for rows in (world(5, seed=1), world(300, seed=1)))
    assert not screen_batch(broad, few)
    assert "the slope is 0.00" in screen_batch(broad, many)


def test_a_model_that_the_version_lacks_cannot_be_judged(broad):
    assert not screen_batch(broad, replace(world(300, seed=1), models=("new", "newer")))


def test_halving_finds_the_worst_batch_with_few_trainings():
    tried = []
    assert most_harmful(range(64), lambda some: tried.append(some) or (41 in some) + 0.1 * (3 in some)) == 41
    assert len(tried) == 12


def test_a_small_rise_in_reference_error_blames_nobody(broad):
    batch = world(800, seed=1)
    batch.scores[np.random.default_rng(0).random(800) < 0.18, 0] = 0
    result = retrain(joined(BROAD, batch), broad, PRICES)
    assert 1.005 < result.metrics["reference_error"] / result.metrics["active_reference_error"] < 1.04
    assert (result.verdict.decision, result.metrics["harmful"]) == ("no-improvement", False)


def test_scores_that_do_not_follow_their_tasks_wait_for_a_curator(broad, monkeypatch):
    monkeypatch.setattr("routing.router.engine.gate.TOLERATED_RISE", 1)
    batch = world(300, seed=1)
    shuffled = replace(batch, scores=np.random.default_rng(0).permutation(batch.scores))
    new_model = np.column_stack([shuffled.scores, shuffled.scores[:, 0]])
    models, prices = ("large", "small", "twin"), PRICES | {"twin": PRICES["small"]}
    rows = joined(BROAD.for_models(models), replace(shuffled.for_models(models), scores=new_model))
    result = retrain(rows, broad, prices, Settings())
    assert (result.verdict.decision, result.hold) == ("swap", True)
    assert "joined wrongly" in result.verdict.reason
