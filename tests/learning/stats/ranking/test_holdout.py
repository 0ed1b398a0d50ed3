import math

import numpy as np
import pytest

from learning.stats.ranking.holdout import evaluate, held_out
from learning.stats.votes import Votes


def test_a_fifth_is_held_whatever_the_order():
    a, b = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, size=(2, 20_000))
    held = held_out(a, b)
    assert held.mean() == pytest.approx(0.2, abs=0.01)
    assert (held_out(b[::2], a[::2]) == held[::2]).all()


def test_held_votes_are_marked_and_never_fitted():
    votes = Votes.of([3, -3, 3, -3, 0], count=[3000, 1000, 1, 2, 1], model_a=0, model_b=1, models=("a", "b"))
    result = evaluate(votes, votes.weighted_counts(None), np.arange(5) > 1)
    win, loss = -math.log(0.75), -math.log(0.25)
    expected = {"votes": 4, "loss": (1.5 * win + 2.5 * loss) / 4, "training_loss": (3 * win + loss) / 4}
    assert result == pytest.approx({**expected, "accuracy": 1 / 3}, abs=1e-3)
    assert evaluate(votes, votes.weighted_counts(None), np.zeros(5, bool)) is None
