import json
from collections import Counter
from dataclasses import replace
from unittest.mock import ANY

import numpy as np
import pytest

from routing.router.engine import Policy, Rows, evaluate, held_out_report, train, unit_prices
from routing.router.engine.costs import filled_costs
from routing.router.engine.frontier import apgr, cost_of_quality, upper_hull
from routing.router.engine.tuning import Tradeoff
from support.routing_world import PRICES, one_score_each, world
from tiebreak.errors import BadInput

ASKED = ["Task 9-1", "Task 9-2"], np.eye(8)[:2]
FREE = {"input": 0, "output": 0}


@pytest.fixture(scope="module")
def router():
    return train(world(1500))


@pytest.fixture(scope="module")
def unseen():
    return world(2000, seed=1)


@pytest.mark.parametrize(
    ("policy", "models", "words"),
    [
        (Policy("keep_quality", 0.9), ["small", "large"], "keeps 90% of the best model's quality"),
        (Policy("keep_quality", 1), ["large", "large"], "100%"),
        (Policy("keep_quality", 0.1), ["small", "small"], "at 10% of its cost"),
        (Policy("cost_weight", 0.3), ["small", "large"], "cost weight of 0.3"),
        (Policy("cost_weight", 2), ["small", "small"], "cost weight of 2"),
        (Policy("quality_bar", 0.7), ["small", "large"], "cheapest model that reaches the bar of 0.7"),
        (Policy("quality_bar", 0.999), [ANY, "large"], "No proven model reaches"),
    ],
)
def test_policies(router, policy, models, words):
    routes = router.route(*ASKED, PRICES, policy)
    assert [route.model for route in routes] == models
    assert words in routes[1].reason
    assert routes[1].probability == 1


@pytest.mark.parametrize("share", [0.7, 0.85, 0.95])
def test_any_share_of_quality_is_kept_on_new_rows_for_less_than_the_mix(router, unseen, share):
    report = evaluate(router, unseen, PRICES, Policy("keep_quality", share))
    assert share <= report.quality_kept < share + 0.07
    # No mix reaches a quality above the best model's.
    assert report.relative_cost < (report.fixed_mix_cost or 1)


@pytest.mark.parametrize(("count", "easy"), [(160, 0.5), (3000, 0.5), (3000, 0.9), (3000, 0.1)])
def test_the_default_policy_keeps_away_from_both_edges_of_a_plateau(count, easy):
    hard = np.arange(count) >= easy * count
    vectors = np.eye(8)[hard * 1] + np.random.default_rng(0).normal(0, 0.05, (count, 8))
    scores = [{"large": 1, "small": int(not one)} for one in hard]
    router = train(Rows.build([f"Task {at}" for at in range(count)], vectors, scores))
    rule = router.rule(PRICES, Policy())
    # A reworded hard task, and a reworded easy one.
    assert rule.choose(np.array([[1, 0.55], [1, 0.85]]), np.array([1, 0.1])).tolist() == [0, 1]
    assert held_out_report(router, PRICES).quality_kept == 1


def test_a_far_higher_weight_is_not_taken_for_a_sliver_of_the_bill():
    figures = [[0, 0.1, 0.3, 1], [1, 0.3, 0.21, 0.2], [1, 0.99, 0.98, 0.951], [0] * 4, [0] * 4]
    tradeoff = Tradeoff(*map(np.array, figures), best_quality=1, best_variance=0, best_cost=1, rows=1000)
    assert tradeoff.weight_for(0.95, 2000) == 0.3
    assert replace(tradeoff, cost=np.array([1, 0.3, 0.25, 0.2])).weight_for(0.95, 2000) == 1


def test_the_threshold_follows_prices_without_a_retrain(router, unseen):
    dearer = PRICES | {"small": {"input": 9, "output": 27}}
    before, after = (router.rule(prices, Policy()).weight for prices in (PRICES, dearer))
    assert after == pytest.approx(9 * before)
    assert evaluate(router, unseen, dearer).quality_kept == evaluate(router, unseen, PRICES).quality_kept
    assert {route.model for route in router.route(*ASKED, PRICES | {"large": FREE})} == {"large"}


def test_free_models_give_finite_figures(router):
    report = held_out_report(router, {"large": FREE, "small": FREE})
    assert json.loads(json.dumps(report.as_json(), allow_nan=False))["relative_cost"] == 0


def test_a_missing_price_is_named_unless_the_model_is_excluded(router):
    prices = {"small": PRICES["small"]}
    with pytest.raises(BadInput, match="No price for 'large'"):
        router.route(*ASKED, prices)
    routes = router.route(*ASKED, prices, exclude={"large"}, explore=1, seed=0)
    assert [(route.model, list(route.predictions)) for route in routes] == [("small", ["small"])] * 2


def test_costs_of_a_row_come_before_prices(router):
    assert unit_prices(PRICES, ["large", "small"]).tolist() == [100, 10]
    given = np.array([[2, np.nan], [np.nan, 0.4], [np.nan, np.nan]])
    size = 2.4 / 110
    assert filled_costs(np.array([100, 10]), given) == pytest.approx(
        np.array([[2, 0.2], [4, 0.4], [100 * size, 10 * size]])
    )
    routes = router.route(*ASKED, PRICES, Policy("cost_weight", 2), costs=[{"small": 3, "large": 1}, None])
    assert [route.model for route in routes] == ["large", "small"]


def test_exploration_happens_as_often_as_its_probabilities_say(router):
    asked = ["Task 9-1"] * 2000, np.eye(8)[[0] * 2000], PRICES, Policy("cost_weight", 0.1)
    routes = router.route(*asked, explore=0.5, seed=0)
    assert routes == router.route(*asked, explore=0.5, seed=0)
    weighted = Counter()
    for route in routes:
        weighted[route.model] += 1 / route.probability / 2000
    assert weighted == pytest.approx({"small": 1, "large": 1}, abs=0.2)
    assert all(route.explored == (route.model == "large") == ("explored" in route.reason) for route in routes)


def test_a_model_with_three_lucky_scores_is_only_explored():
    rows = world(300).for_models(["large", "small", "new"])
    rows.scores[:3, 2] = 1
    router, asked = train(rows), (["Task"] * 50, np.eye(8)[[1] * 50], PRICES | {"new": FREE})
    assert {route.model for route in router.route(*asked)} == {"large"}
    assert "new" in {route.model for route in router.route(*asked, explore=1, seed=0)}


@pytest.mark.parametrize(("kind", "value"), [("keep_quality", 95), ("quality_bar", np.nan), ("cost_weight", -1)])
def test_a_policy_out_of_range_is_refused(kind, value):
    with pytest.raises(BadInput, match=kind):
        Policy(kind, value)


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
