import csv
import json
import re
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learning.stats.ranking import meat
from learning.stats.ranking.leaderboard import fit_ranking, rank_models
from learning.stats.votes import Votes
from tiebreak.errors import BadInput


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


def league(*games, **columns):
    """Each game is (a, b, preference, count), and models are named by letter."""
    a, b, preference, count = zip(*games, strict=True)
    a, b = ([ord(letter) - ord("a") for letter in side] for side in (a, b))
    return Votes.of(preference, model_a=a, model_b=b, count=count, models=tuple("abcdef"), **columns)


def test_a_vote_weighs_trust_times_confidence_and_a_missing_confidence_counts_in_full():
    votes = duel([3, -3], count=10**6, confidence=[np.nan, 0.45])
    assert lead(rank_models(votes, np.array([1.0, 0.5]))) == pytest.approx(np.log(4), abs=1e-5)
    assert lead(rank_models(votes, plain=True)) == 0


def test_a_model_that_never_won_leaves_scores_finite_ordered_and_uncertain():
    models = rank_models(league(("a", "b", 3, 1), ("b", "a", 3, 1), ("a", "c", 3, 1)))["models"]
    assert [(one["name"], one["rank_low"], one["rank_high"]) for one in models] == [(name, 1, 3) for name in "abc"]
    assert 3 > models[0]["score"] > models[1]["score"] > models[2]["score"] > -3


def test_the_verdict_names_the_leader_and_the_votes_that_would_settle_the_rest():
    def board(more):
        close = [("b", "c", 3, round(0.55 * (100 + more))), ("b", "c", -3, round(0.45 * (100 + more)))]
        return rank_models(league(("a", "b", 3, 900), ("a", "b", -3, 100), *close))

    assert [(one["rank_low"], one["rank_high"]) for one in board(0)["models"]] == [(1, 1), (2, 3), (2, 3)]
    needed = int(re.fullmatch(r"a leads b; about (\d+) more votes would settle b against c\.", board(0)["verdict"])[1])
    assert board(needed + 20)["verdict"] == "a leads b; b leads c."
    assert "would settle" in board(needed - 60)["verdict"]


def test_the_verdict_asks_for_prompts_when_votes_would_not_help():
    wins = np.array([800, 300] * 5)
    votes = duel([3] * 10 + [-3] * 10, count=[*wins, *(1000 - wins)], prompt=[*range(10)] * 2)
    board = rank_models(votes)
    assert re.match(r"About \d+ more prompts would settle a against b, and more votes", board["verdict"])
    assert board["warnings"][0].startswith("Only 10 prompts")
    assert rank_models(duel([3, -3]))["verdict"] == "a and b are too close to tell apart."


def test_a_matchup_gives_the_chances_of_a_win_and_a_tie_from_either_side():
    ranking = fit_ranking(duel([3, 0, -3], count=[5000, 2000, 3000]))
    ahead, behind = ranking.matchup("a", "b"), ranking.matchup("b", "a")
    assert (ahead["votes"], ahead["verdict"], behind["verdict"]) == (10000, "a leads b.", "a leads b.")
    assert [ahead["win_probability"], behind["win_probability"]] == pytest.approx([0.6, 0.4], abs=1e-4)
    assert [ahead["tie_probability"], ranking.board()["tie_probability"]] == pytest.approx([0.2, 0.2], abs=1e-4)
    assert (ahead["better_probability"], behind["better_probability"]) == (1, 0)
    assert 0 < ahead["low"] == -behind["high"] < np.log(1.5) < ahead["high"]


@pytest.mark.parametrize(
    ("preferences", "name", "cause"), [([3], "unused", "No model named 'unused'"), ([3], "b", "Both"), ([], "a", "'a'")]
)
def test_a_matchup_needs_two_ranked_models(preferences, name, cause):
    with pytest.raises(BadInput, match=cause):
        fit_ranking(duel(preferences)).matchup(name, "b")


def test_groups_that_never_met_are_not_comparable():
    ranking = fit_ranking(league(("a", "b", 2, 10**9), ("e", "d", 1, 900), ("d", "c", 1, 900)))
    board, matchup = ranking.board(), ranking.matchup("a", "c")
    places = {one["name"]: (one["group"], one["rank_low"], one["rank_high"]) for one in board["models"]}
    assert places == {"a": (2, 1, 1), "b": (2, 2, 2), "e": (1, 1, 1), "d": (1, 2, 2), "c": (1, 3, 3)}
    assert [(one["name"], one["rank"]) for one in board["models"]] == list(zip("edcab", [1, 2, 3, 1, 2], strict=True))
    assert (board["groups"], board["verdict"]) == (2, "In the largest group, e leads d; d leads c.")
    assert "not comparable" in board["warnings"][0]
    assert (matchup["comparable"], matchup["win_probability"]) == (False, None)
    rates = ranking.win_rates(4)
    assert (rates["models"], rates["votes"][1]) == (["e", "d", "c", "a"], [900, 0, 900, 0])
    assert rates["observed"][1] == [0.333333, None, 0.666667, None]
    assert rates["observed"][3] == rates["predicted"][3] == [None] * 4
    assert rates["predicted"][0] == [None, pytest.approx(2 / 3, abs=1e-3), pytest.approx(4 / 5, abs=1e-3), None]


letter, cluster = st.sampled_from("abcdef"), st.integers(-1, 6)
game = st.tuples(letter, letter, st.integers(-3, 3), st.sampled_from([0, 1, 2, 1000, 10**9]), cluster, cluster)


@given(st.lists(game, min_size=1, max_size=14), st.sampled_from([1e-6, 0.3, 1]), st.sampled_from([1, 500]))
def test_any_record_gives_finite_open_intervals(games, trust, limit):
    columns = {"prompt": [one[4] for one in games], "annotator": [one[5] for one in games]}
    with patch.object(meat, "EXACT_LIMIT", limit):
        ranking = fit_ranking(league(*(one[:4] for one in games), **columns), np.full(len(games), trust))
    board = ranking.board()
    names = [one["name"] for one in board["models"]]
    json.dumps([board, ranking.win_rates(9), names and ranking.matchup(*names[:2])], allow_nan=False)
    for one in board["models"]:
        assert one["low"] < one["score"] < one["high"]
        assert one["rank_low"] <= one["rank"] <= one["rank_high"]
