import numpy as np
import pytest

from learning.stats import bradley_terry
from learning.stats.ranking import meat
from learning.stats.ranking.games import style_features
from learning.stats.ranking.leaderboard import fit_ranking, rank_models
from learning.stats.votes import Votes


def test_features_are_counted_outside_fenced_code():
    text = "# Plan\n- **one**\n  2. __two__\n#tag 3 * 4 ** 5\n```\n# comment\n- not a list\n```\n## End"
    assert style_features([text, ""]).tolist() == [[len(text), 2, 2, 2], [0, 0, 0, 0]]
    assert style_features([]).shape == (0, 4)


@pytest.mark.parametrize("piece", ["*", "\n", "\n    ", "_", "#", "1"])
def test_long_runs_of_markup_count_for_nothing(piece):
    assert not style_features([piece * 200_000])[0, 1:].any()


@pytest.mark.parametrize("dense_limit", [1, 1000])
def test_style_control_removes_a_lead_that_length_alone_won(monkeypatch, dense_limit):
    monkeypatch.setattr(bradley_terry, "DENSE_LIMIT", dense_limit)
    monkeypatch.setattr(meat, "EXACT_LIMIT", dense_limit)
    rng, size = np.random.default_rng(0), 8000
    wordy, brief = rng.integers(100, 900, size), rng.integers(100, 500, size)
    lead = (wordy - brief) / (wordy + brief)
    won = rng.logistic(size=size) < lead / np.sqrt(np.mean(lead**2)) - 0.3
    style = np.zeros((2 * size, 4))
    style[0::2, 0], style[1::2, 0], style[:, 3] = wordy, brief, rng.integers(3, size=2 * size)
    votes = Votes.of(6 * won - 3, model_a=0, model_b=1, models=("wordy", "brief"), prompt=np.arange(size) % 400)
    assert rank_models(votes)["verdict"] == "wordy leads brief."
    board = fit_ranking(votes, style=style).board()
    assert board["verdict"] == "brief leads wordy."
    length, bold = board["style"]
    assert (length["name"], bold["name"]) == ("length", "bold")
    assert 0.85 < length["low"] < 1 < length["high"] < 1.15
    assert bold["low"] < 0 < bold["high"]


@pytest.mark.parametrize("style", [np.zeros((0, 4)), np.zeros((4, 4)), np.full((4, 4), np.nan)])
def test_style_control_without_texts_says_so(style):
    votes = Votes.of([3, 1], model_a=0, model_b=1, models=("a", "b"))
    board = fit_ranking(votes, style=style).board()
    assert (board["style"], board["models"]) == ([], rank_models(votes)["models"])
    assert "no texts" in board["warnings"][-1]
