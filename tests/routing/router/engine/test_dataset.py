import numpy as np
import pytest

from routing.router.engine import Rows, train
from support.routing_world import world
from tiebreak.errors import BadInput


def test_an_embedding_of_another_size_is_named():
    with pytest.raises(BadInput, match="Row 2: the embedding has 3 numbers, but the first row's has 2"):
        Rows.build(["a", "b"], [[1, 0], [1, 0, 0]], [{"m": 1}] * 2)
    with pytest.raises(BadInput, match="has 3 numbers, but the router was trained on 8"):
        train(world(30)).predict(["a"], np.ones((1, 3)))


@pytest.mark.parametrize(
    ("vector", "score", "cost", "field"),
    [(np.nan, 1, 1, "embedding"), (1e300, 1, 1, "embedding"), (1, 1.5, 1, "scores"), (1, 1, -1, "costs")],
)
def test_bad_numbers_are_refused(vector, score, cost, field):
    with pytest.raises(BadInput, match=f"Row 1: `{field}`"):
        Rows.build(["a"], [[vector]], [{"m": score}], costs=[{"m": cost}])


def test_production_replaces_the_reference_for_the_models_that_it_scores():
    scores = [{"a": 1, "b": 1}, {"a": 0}, {"a": 0.5}]
    rows = Rows.build(["task"] * 3, np.ones((3, 2)), scores, reference=[True, False, False])
    assert rows.merged().scores.tolist() == [[0.25, 1]]
    assert rows.merged(prefer_reference=True).scores.tolist() == [[1, 1]]
