from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from learning.stats.ranking import meat
from learning.stats.ranking.games import gather_games
from learning.stats.ranking.leaderboard import fit_ranking, rank_models
from learning.stats.votes import UNKNOWN, Votes


def study(seed, size=1500, models=6, prompt_effect=0.0, taste=0.0, truth=0.0):
    """On 30 prompts, by 30 annotators. Models are equal in the population, unless `truth` spreads them."""
    rng = np.random.default_rng(seed)
    a, (prompt, annotator) = rng.integers(models, size=size), rng.integers(30, size=(2, size))
    b = (a + rng.integers(1, models, size=size)) % models
    forms, tastes = rng.normal(size=(2, 30, models))
    quality = prompt_effect * forms[prompt] + taste * tastes[annotator] + np.linspace(-truth, truth, models)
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
        ({"prompt_effect": 1}, (), 0.92, 0.98),
        ({"prompt_effect": 0.7, "taste": 0.7}, (), 0.92, 0.98),
        ({"taste": 1}, ("prompt",), 0.92, 0.98),
        ({"prompt_effect": 1}, ("prompt", "annotator"), 0, 0.75),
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
    votes = study(0, size=20000, prompt_effect=1)
    votes = votes.take(((votes.model_a != 0) & (votes.model_b != 0)) | (votes.prompt == 0))
    assert margins(votes)[0] > 1.5 > 2 * margins(votes)[1:].max()
    assert rank_models(votes)["warnings"] == ["The votes on model-000 rest on very few prompts."]


@pytest.mark.parametrize("hidden", [(), ("prompt",), ("prompt", "annotator")])
def test_a_count_is_the_same_as_that_many_rows(hidden):
    votes = unknown(study(1, size=200, prompt_effect=1, taste=1), *hidden)
    rows, weights = np.repeat(np.arange(200), 3), np.linspace(0.2, 1, 200)
    counted = replace(votes, count=np.full(200, 3))
    assert margins(counted, weights) == pytest.approx(margins(votes.take(rows), weights[rows]), abs=1e-5)


def test_votes_without_a_prompt_stand_alone_among_those_with_one():
    votes = unknown(study(2, prompt_effect=1), "annotator")
    lost = votes.prompt < 10
    partly, own = (replace(votes, prompt=np.where(lost, one, votes.prompt)) for one in (UNKNOWN, 30 + np.arange(1500)))
    assert margins(partly) == pytest.approx(margins(own), rel=0.02)
    assert f"The prompt is unknown for {lost.sum()} votes, taken as independent." in rank_models(partly)["warnings"]


def test_the_method_names_annotators_only_where_they_matter():
    assert "by prompt (30 prompts), with" in rank_models(study(3, prompt_effect=1))["method"]
    assert "and by annotator (30 annotators)" in rank_models(study(3, taste=1))["method"]


@pytest.mark.parametrize(("prompt_effect", "least", "most"), [(0, 0.93, 0.98), (0.3, 0.93, 0.975), (1, 0.92, 0.975)])
def test_six_prompts_give_intervals_that_are_neither_narrow_nor_wide(prompt_effect, least, most):
    studies = (study(seed, size=6000, models=20, prompt_effect=prompt_effect) for seed in range(40))
    boards = [rank_models(unknown(votes.take(votes.prompt < 6), "annotator")) for votes in studies]
    assert least < np.mean([one["low"] < 0 < one["high"] for board in boards for one in board["models"]]) < most


def test_a_model_that_plays_everyone_does_not_widen_its_opponents_intervals():
    votes = unknown(study(5, size=30000, models=20, prompt_effect=0.5), "annotator")
    votes = votes.take(votes.prompt < 6)
    busy = replace(votes, count=np.where((votes.model_a == 0) | (votes.model_b == 0), 4, 1))
    assert np.median(margins(busy) / margins(votes)) < 1.15


@pytest.mark.parametrize(("size", "prompt_effect"), [(600, 0), (30000, 0), (30000, 0.5)])
def test_the_variance_of_prompt_effects_is_recovered(size, prompt_effect):
    games = gather_games(study(6, size=size, models=40, prompt_effect=prompt_effect), None, False, None)
    effects = meat.PromptEffects(meat.Clusters(meat.Residuals(games, np.zeros(40)), games.prompt))
    # The logistic curve flattens the effects a little, and with about one vote a cell they are hard to see.
    assert effects.prompt_effect_variance == pytest.approx(prompt_effect**2, abs=0.07 if size > 1000 else 0.3)


def test_the_approximation_for_many_models_is_near_the_full_sandwich(monkeypatch):
    votes = study(4, size=20000, models=100, prompt_effect=0.5, truth=1)
    full, exact = margins(votes), rank_models(votes)["models"]
    monkeypatch.setattr(meat, "EXACT_LIMIT", 10)
    assert margins(votes) == pytest.approx(full, rel=0.1)
    board = rank_models(votes)
    assert board["method"].startswith("Approximate")
    assert board["warnings"] == []
    ranges = [[(one["rank_low"], one["rank_high"]) for one in models] for models in (board["models"], exact)]
    assert np.abs(np.subtract(*ranges)).mean() < 2
    assert board["models"][0]["rank_high"] < 50 < board["models"][-1]["rank_low"]


def ladder(models=60):
    """Each model meets only the next, so nearly all of its error is its opponents'."""
    a, names = np.tile(np.arange(models - 1), 2), tuple(f"model-{number:03}" for number in range(models))
    return Votes.of(np.repeat([3, -3], models - 1), model_a=a, model_b=a + 1, count=200, models=names)


def test_sampled_intervals_count_the_doubt_about_opponents(monkeypatch):
    full, far = margins(ladder()), fit_ranking(ladder()).matchup("model-000", "model-059")["high"]
    assert full.min() > 3 * 1.96 / np.sqrt(200)
    monkeypatch.setattr(meat, "EXACT_LIMIT", 10)
    assert margins(ladder()) == pytest.approx(full, rel=0.2)
    assert fit_ranking(ladder()).matchup("model-000", "model-059")["high"] == pytest.approx(far, rel=0.2)


def test_sampled_intervals_do_not_depend_on_how_votes_and_models_are_ordered(monkeypatch):
    monkeypatch.setattr(meat, "EXACT_LIMIT", 10)
    votes = study(7, models=40, truth=1)
    back = votes.take(np.arange(len(votes))[::-1])
    back = replace(back, model_a=39 - back.model_a, model_b=39 - back.model_b, models=back.models[::-1])
    assert margins(back) == pytest.approx(margins(votes), abs=1e-4)


def test_sampled_rank_ranges_claim_no_lead_that_a_matchup_denies(monkeypatch):
    monkeypatch.setattr(meat, "EXACT_LIMIT", 1)
    # Separate duels, in which the two errors are exactly opposite.
    wins, a = np.arange(50, 75, 2), np.tile(np.arange(0, 26, 2), 2)
    names, count = tuple("abcdefghijklmnopqrstuvwxyz"), [*wins, *(100 - wins)]
    ranking = fit_ranking(Votes.of(np.repeat([3, -3], 13), model_a=a, model_b=a + 1, count=count, models=names))
    sure = {one["name"] for one in ranking.board()["models"] if one["rank_high"] == 1}
    leading = {names[i] for i in range(0, 26, 2) if ranking.matchup(names[i], names[i + 1])["low"] > 0}
    assert set("wy") <= sure <= leading
