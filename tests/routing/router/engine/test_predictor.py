from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeCV

from routing.router.engine import predictor, train
from routing.router.engine.features import Features
from routing.router.engine.predictor import RIDGE_PENALTIES, WORD_PENALTY, fit_calibrators, fit_ridge, fit_words
from support.routing_world import joined, one_score_each, world

EASY_AND_HARD = ["Task 9-1", "Task 9-2"], np.eye(8)[:2]


@pytest.mark.parametrize("size", [4, 60])
def test_ridge_equals_refitting_without_each_row(size):
    random = np.random.default_rng(0)
    x = random.normal(size=(40, size))
    y = x[:, :2] + random.normal(size=(40, 2))
    y[::3, 1] = np.nan
    ridge, left_out = fit_ridge(x, y)
    for target in range(2):
        known = ~np.isnan(y[:, target])
        peer = RidgeCV(RIDGE_PENALTIES).fit(x[known], y[known, target])
        assert ridge.penalties[target] == pytest.approx(peer.alpha_)
        for row in range(6):
            others = known & (np.arange(40) != row)
            expected = Ridge(peer.alpha_).fit(x[others], y[others, target]).predict(x[[row]])[0]
            assert left_out[row, target] == pytest.approx(expected, abs=1e-4)


def test_neighbours_leave_out_the_row_and_skip_missing_scores():
    angles = np.array([0, 0.1, 0.3, 0.35, 3, 3.1, 3.3, 3.35])
    targets = np.array([[0.5], [0.3], [np.nan], [0.1], [-0.5], [-0.5], [-0.2], [0]])
    _, left_out = predictor.fit_neighbours(np.column_stack([np.cos(angles), np.sin(angles)]), targets)
    assert left_out[[0, 4], 0] == pytest.approx(
        [0.3 / (1 + predictor.NEIGHBOUR_PRIOR), -0.7 / (2 + predictor.NEIGHBOUR_PRIOR)]
    )


def test_no_row_is_its_own_neighbour_in_a_bounded_memory(monkeypatch):
    monkeypatch.setattr(predictor, "MAX_STORED_POINTS", 300)
    axes, targets = np.random.default_rng(0).normal(size=(700, 5)), np.zeros((700, 1))
    targets[280] = 1
    memory, left_out = predictor.fit_neighbours(axes, targets)
    assert len(memory.points) == 300
    assert left_out[280] == 0 < memory.predict(axes[[280]])[0]


def test_words_leave_out_the_row():
    features = Features(np.zeros((3, 0)), np.zeros((3, 0)), np.array([0, 1, 0]), np.array([0, 2, 3, 3]))
    words, left_out = fit_words(features, 2, np.array([[0.4], [-0.2], [0.1]]))
    assert left_out[:, 0] == pytest.approx([-0.2 / (1 + WORD_PENALTY) / 2, 0.4 / (1 + WORD_PENALTY), 0])
    assert words.predict(features)[1:, 0] == pytest.approx([0.2 / (2 + WORD_PENALTY), 0])


def test_it_learns_from_rows_that_score_one_model():
    router = train(one_score_each(world(2000)))
    assert router.predict(*EASY_AND_HARD) == pytest.approx(np.array([[0.9, 0.9], [0.9, 0.2]]), abs=0.08)


def test_repeated_tasks_do_not_leak_into_their_own_predictions():
    rows = world(400)
    noise = replace(rows, scores=np.random.default_rng(1).integers(2, size=(400, 2)).astype(float))
    record = train(joined(noise, noise, noise)).record
    assert len(record.keys) == 400
    assert np.square(record.predictions - record.scores).mean() > 0.24


def test_a_tier_with_enough_rows_gets_its_own_calibrator():
    random = np.random.default_rng(0)
    raw, tiers = random.random((4050, 1)), np.array(["cheap"] * 2000 + ["strong"] * 2000 + ["mid"] * 50, object)
    scores = (random.random((4050, 1)) < np.where(tiers[:, None] == "cheap", raw, raw / 2)).astype(float)
    calibrators = fit_calibrators(raw, scores, tiers)
    assert calibrators.tiers == ("cheap", "strong")
    calibrated = calibrators.apply(np.full((4, 1), 0.8), ["cheap", "strong", "mid", None])
    assert calibrated[:, 0] == pytest.approx([0.8, 0.42, 0.62, 0.62], abs=0.06)
    assert (np.diff(calibrators.curves) >= 0).all()
