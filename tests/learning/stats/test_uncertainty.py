from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from learning.stats import bradley_terry
from learning.stats.leaderboard import rank_models
from learning.stats.votes import UNKNOWN, Votes


def study(seed, size=1500, models=6, form=0.0, taste=0.0, truth=0.0):
    """On 30 prompts, by 30 annotators. Models are equal in the population, unless `truth` spreads them."""
    rng = np.random.default_rng(seed)
    a, (prompt, annotator) = rng.integers(models, size=size), rng.integers(30, size=(2, size))
    b = (a + rng.integers(1, models, size=size)) % models
    forms, tastes = rng.normal(size=(2, 30, models))
    quality = form * forms[prompt] + taste * tastes[annotator] + np.linspace(-truth, truth, models)
    won = rng.logistic(size=size) < quality[np.arange(size), a] - quality[np.arange(size), b]
    names = tuple(f"model-{number:03}" for number in range(models))
    return Votes.of(6 * won - 3, model_a=a, model_b=b, prompt=prompt, annotator=annotator, models=names)


def unknown(votes, *columns):
    return replace(votes, **dict.fromkeys(columns, np.full(len(votes), UNKNOWN)))


def margins(votes, weights=None):
    models = sorted(rank_models(votes, weights)["models"], key=lambda one: one["name"])
    return np.array([one["high"] - one["score"] for one in models])


def duel(preferences, **columns):
    return Votes.of(preferences, model_a=0, model_b=1, models=("a", "b"), **columns)


@pytest.mark.parametrize(
    ("effects", "hidden", "least", "most"),
    [
        ({}, ("prompt", "annotator"), 0.92, 0.98),
        ({"form": 1}, (), 0.92, 0.98),
        ({"form": 0.7, "taste": 0.7}, (), 0.92, 0.98),
        ({"taste": 1}, ("prompt",), 0.92, 0.98),
        ({"form": 1}, ("prompt", "annotator"), 0, 0.75),
    ],
)
def test_intervals_hold_the_population_value_when_the_clusters_are_known(effects, hidden, least, most):
    boards = [rank_models(unknown(study(seed, **effects), *hidden)) for seed in range(80)]
    assert least < np.mean([one["low"] < 0 < one["high"] for board in boards for one in board["models"]]) < most


def test_independent_votes_match_the_binomial_error():
    assert margins(duel([3, -3], count=[3000, 1000])) == pytest.approx(0.98 * np.sqrt(1 / 3000 + 1 / 1000), rel=2e-3)


def test_equal_clusters_match_the_t_interval_of_their_means():
    wins = np.array([700, 300, 550, 450, 600, 400, 800, 200] * 2)
    votes = duel([3] * 16 + [-3] * 16, count=[*wins, *(1000 - wins)], prompt=[*range(16)] * 2)
    # At even odds a score moves twice as far as the share of wins.
    assert margins(votes) == pytest.approx(2 * stats.sem(wins / 1000) * stats.t.ppf(0.975, 15), rel=0.01)


@pytest.mark.parametrize(
    ("preferences", "count", "prompt"),
    [
        ([3, 3], 1, UNKNOWN),
        ([0, 0], 1, UNKNOWN),
        ([3, -3], 1, 0),
        ([3, -3], 5000, 0),
    ],
)
def test_intervals_stay_wide_for_two_votes_or_one_prompt(preferences, count, prompt):
    assert margins(duel(preferences, count=count, prompt=prompt)).min() > 0.7


def test_two_prompts_that_agree_exactly_are_still_only_two_prompts():
    votes = duel([3, -3] * 2, count=5000, prompt=[0, 0, 1, 1])
    assert (margins(votes) > 20 * margins(unknown(votes, "prompt"))).all()


def test_a_model_seen_on_one_prompt_is_uncertain_and_named_in_a_warning():
    votes = study(0, size=20000, form=1)
    votes = votes.take(((votes.model_a != 0) & (votes.model_b != 0)) | (votes.prompt == 0))
    assert margins(votes)[0] > 1.5 > 2 * margins(votes)[1:].max()
    assert rank_models(votes)["warnings"] == ["The votes on model-000 rest on very few prompts."]


@pytest.mark.parametrize("hidden", [(), ("prompt",), ("prompt", "annotator")])
def test_a_count_is_the_same_as_that_many_rows(hidden):
    votes = unknown(study(1, size=200, form=1, taste=1), *hidden)
    rows, weights = np.repeat(np.arange(200), 3), np.linspace(0.2, 1, 200)
    counted = replace(votes, count=np.full(200, 3))
    assert margins(counted, weights) == pytest.approx(margins(votes.take(rows), weights[rows]), abs=1e-5)


def test_votes_without_a_prompt_stand_alone_among_those_with_one():
    votes = unknown(study(2, form=1), "annotator")
    lost = votes.prompt < 10
    partly, own = (replace(votes, prompt=np.where(lost, one, votes.prompt)) for one in (UNKNOWN, 30 + np.arange(1500)))
    assert margins(partly) == pytest.approx(margins(own), rel=0.02)
    assert f"The prompt is unknown for {lost.sum()} votes, taken as independent." in rank_models(partly)["warnings"]


def test_the_method_names_annotators_only_where_they_matter():
    assert "by prompt (30 prompts), with" in rank_models(study(3, form=1))["method"]
    assert "and by annotator (30 annotators)" in rank_models(study(3, taste=1))["method"]


def test_the_approximation_for_many_models_is_near_the_full_sandwich(monkeypatch):
    votes = study(4, size=20000, models=100, form=0.5, truth=1)
    full, exact = margins(votes), rank_models(votes)["models"]
    monkeypatch.setattr(bradley_terry, "DENSE_LIMIT", 10)
    assert margins(votes) == pytest.approx(full, rel=0.1)
    board = rank_models(votes)
    assert board["method"].startswith("Approximate")
    for one, other in zip(board["models"], exact, strict=True):
        assert 1 <= one["rank_low"] <= other["rank_low"] <= other["rank_high"] <= one["rank_high"] <= 100
    assert board["models"][0]["rank_high"] < 50 < board["models"][-1]["rank_low"]
