import csv

import numpy as np
import pytest

from learning.stats.leaderboard import rank_models
from learning.stats.votes import Votes


def duel(preferences, **columns):
    return Votes.of(preferences, **{"model_a": 0, "model_b": 1, "models": ("a", "b", "unused"), **columns})


def lead(board):
    scores = {model["name"]: model["score"] for model in board["models"]}
    return scores["a"] - scores["b"]


def test_strength_and_weights_count_unless_plain():
    votes, weights = duel([1, 0], count=10**6), np.array([1.0, 0.0])
    assert lead(rank_models(votes, weights)) == pytest.approx(np.log(2), abs=1e-5)
    assert lead(rank_models(votes, weights, plain=True)) == pytest.approx(np.log(3), abs=1e-5)


def test_unnamed_models_and_self_matches_are_left_out_and_equals_share_a_rank():
    board = rank_models(duel([0, 3, 3], model_b=[1, 0, -1], count=2))
    assert board["votes"] == 2
    rows = [(model["name"], model["rank"], model["rating"], model["votes"]) for model in board["models"]]
    assert rows == [("a", 1, 1000, 2), ("b", 1, 1000, 2)]


def test_plain_llmfao_scores_are_near_the_unpenalised_fit(real_data):
    with (real_data / "preferences/llmfao/crowd-comparisons.csv").open() as file:
        rows = list(csv.DictReader(file))
    names, sides = np.unique([[row["left"], row["right"]] for row in rows], return_inverse=True)
    share = np.array([{"left": 1, "tie": 0.5, "right": 0}[row["winner"]] for row in rows])
    a, b = sides.T
    # Zermelo's iteration: another road to the maximum of the likelihood.
    wins, strength = np.zeros((len(names),) * 2), np.ones(len(names))
    np.add.at(wins, (a, b), share)
    np.add.at(wins, (b, a), 1 - share)
    for _ in range(2000):
        strength = wins.sum(1) / ((wins + wins.T) / np.add.outer(strength, strength)).sum(1)
    expected = dict(zip(names, np.log(strength) - np.log(strength).mean(), strict=True))
    board = rank_models(Votes.of(6 * share - 3, model_a=a, model_b=b, models=tuple(names)), plain=True)
    gap = max(abs(model["score"] - expected[model["name"]]) for model in board["models"])
    assert gap < 0.02
