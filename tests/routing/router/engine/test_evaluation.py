import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from routing.router.engine import evaluate, train
from routing.router.engine.evaluation import apgr, cost_of_quality, held_out_report, upper_hull
from support.routing_world import PRICES, one_score_each, world
from tiebreak.errors import BadInput

FREE = {"input": 0, "output": 0}


@pytest.fixture(scope="module")
def router():
    return train(world(1500))


@pytest.fixture(scope="module")
def unseen():
    return world(2000, seed=1)


def test_free_models_give_finite_figures(router):
    report = held_out_report(router, {"large": FREE, "small": FREE})
    assert json.loads(json.dumps(asdict(report), allow_nan=False))["relative_cost"] == 0


def test_evaluation_estimates_what_rows_do_not_score(router, unseen):
    whole, part = (evaluate(router, rows, PRICES) for rows in (unseen, one_score_each(unseen)))
    assert (whole.coverage, round(part.coverage, 1)) == (1, 0.5)
    assert part.quality == pytest.approx(whole.quality, abs=0.02)
    assert whole.calibration_error < 0.04
    with pytest.raises(BadInput, match="No row scores a model that the router knows"):
        evaluate(router, replace(unseen, models=("x", "y")), PRICES)


def test_training_rows_are_evaluated_out_of_sample(router):
    assert evaluate(router, world(1500), PRICES).squared_error == pytest.approx(
        held_out_report(router, PRICES).squared_error
    )


def test_the_fixed_mix_skips_models_under_the_hull():
    hull = upper_hull(np.array([0.1, 0.5, 0.2, 1, 2]), np.array([0.4, 0.65, 0.6, 0.8, 0.7]))
    assert hull == [(0.1, 0.4), (0.2, 0.6), (1, 0.8)]
    assert [cost_of_quality(hull, quality) for quality in (0.1, 0.7, 0.9)] == [0.1, pytest.approx(0.6), None]


def test_apgr_by_hand():
    gains = np.array([1.0, 1, 0, 0])
    assert [apgr(order, gains) for order in (gains, -gains, np.zeros(4))] == [0.75, 0.25, 0.5]
    assert apgr(gains, -gains) is None
