from dataclasses import replace
from unittest.mock import ANY

import numpy as np
import pytest

from routing.router.engine import Policy, Rows, evaluate, train
from routing.router.engine.evaluation import held_out_report
from routing.router.engine.policies import Tradeoff, fill_costs, unit_prices
from support.routing_world import PRICES, world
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


def test_costs_of_a_row_come_before_prices(router):
    assert unit_prices(PRICES, ["large", "small"]).tolist() == [100, 10]
    given = np.array([[2, np.nan], [np.nan, 0.4], [np.nan, np.nan]])
    size = 2.4 / 110
    assert fill_costs(np.array([100, 10]), given) == pytest.approx(
        np.array([[2, 0.2], [4, 0.4], [100 * size, 10 * size]])
    )
    routes = router.route(*ASKED, PRICES, Policy("cost_weight", 2), costs=[{"small": 3, "large": 1}, None])
    assert [route.model for route in routes] == ["large", "small"]


@pytest.mark.parametrize(("kind", "value"), [("keep_quality", 95), ("quality_bar", np.nan), ("cost_weight", -1)])
def test_a_policy_out_of_range_is_refused(kind, value):
    with pytest.raises(BadInput, match=kind):
        Policy(kind, value)
