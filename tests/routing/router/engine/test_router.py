import io
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from routing.router.engine import Policy, Router, Rows, train
from support.routing_world import PRICES, world
from tiebreak.errors import BadInput

ASKED = ["Task 9-1", "Task 9-2"], np.eye(8)[:2]
FREE = {"input": 0, "output": 0}


@pytest.fixture(scope="module")
def router():
    return train(world(1500))


def test_it_survives_an_npz_file_without_pickle():
    rows = world(300)
    router, file = (
        train(replace(rows, tasks=rows.tasks + " naïve \0 😀", tiers=np.full(300, "mid", object))),
        io.BytesIO(),
    )
    np.savez(file, allow_pickle=False, **router.to_arrays())
    again = Router.from_arrays(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
    asked = ["naïve task", ""], np.eye(8)[:2], PRICES
    assert again.route(*asked, tiers=["mid", None]) == router.route(*asked, tiers=["mid", None])


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_handful_of_blank_rows_gives_finite_predictions(count):
    scores = [{"large": 1, "small": 0}] + [{"large": 1}] * (count - 1)
    router = train(Rows.build([" " * at for at in range(count)], np.zeros((count, 3)), scores))
    (route,) = router.route(["Anything"], [[1e30, 0, 0]], PRICES)
    assert route.model == "large"
    assert all(0 <= value <= 1 for value in route.predictions.values())
    assert router.route([], [], PRICES, explore=0.1) == []


def test_a_missing_price_is_named_unless_the_model_is_excluded(router):
    prices = {"small": PRICES["small"]}
    with pytest.raises(BadInput, match="No price for 'large'"):
        router.route(*ASKED, prices)
    routes = router.route(*ASKED, prices, exclude={"large"}, explore=1, seed=0)
    assert [(route.model, list(route.predictions)) for route in routes] == [("small", ["small"])] * 2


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
