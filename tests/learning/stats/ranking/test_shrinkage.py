from dataclasses import replace

import numpy as np
import pytest

from learning.stats.bradley_terry import count_pairs, fit_scores, hessian_weights, sigmoid
from learning.stats.ranking.incremental import Totals, update_board
from learning.stats.ranking.leaderboard import rank_models
from learning.stats.ranking.shrinkage import closeness, empirical_bayes_factor, unstretch
from learning.stats.votes import Votes

MODELS = 30


def tournament(seed, rounds=60, swiss=True):
    """Return votes and the true scores. After three random rounds, neighbours in the standings meet, roughly."""
    rng = np.random.default_rng(seed)
    truth, score, games = rng.normal(size=MODELS), np.zeros(MODELS), np.zeros((3, 0), np.int64)
    for number in range(rounds):
        a, b = np.argsort(score + rng.normal(0, 0.4, MODELS)).reshape(-1, 2).T
        games = np.hstack([games, [a, b, rng.logistic(size=len(a)) < truth[a] - truth[b]]])
        if swiss and number % 3 == 2:
            score = fit_scores(count_pairs(*games, np.ones(games.shape[1]), MODELS))
    names = tuple(f"model-{number:02}" for number in range(MODELS))
    return Votes.of(6 * games[2] - 3, model_a=games[0], model_b=games[1], models=names), truth - truth.mean()


def pairs_of(votes):
    return count_pairs(votes.model_a, votes.model_b, votes.soft_labels(), np.ones(len(votes)), MODELS)


def test_a_swiss_tournament_stretches_the_leaderboard_far_less_than_the_fit():
    slopes, held = [], []
    for votes, truth in map(tournament, range(25)):
        models = sorted(rank_models(votes)["models"], key=lambda one: one["name"])
        scores = np.array([fit_scores(pairs_of(votes)), [one["score"] for one in models]])
        assert (np.argsort(scores[0]) == np.argsort(scores[1])).all()
        slopes.append(scores @ truth / (truth @ truth))
        held.append(np.abs(scores - truth) < [one["high"] - one["score"] for one in models])
    fitted, shown = np.mean(slopes, axis=0)
    assert fitted > 1.2
    assert 0 < shown - 1 < 0.6 * (fitted - 1)
    # Nothing here is drawn at random and votes are few, so the halfway correction leaves some misses.
    fitted, shown = 1 - np.mean(held, axis=(0, 2))
    assert shown < 0.6 * fitted


def test_random_pairs_are_left_alone():
    pairs = pairs_of(tournament(0, swiss=False)[0])
    assert unstretch(pairs, fit_scores(pairs)) == pytest.approx(fit_scores(pairs), rel=0.005)


def test_two_tiers_that_seldom_meet_keep_their_distance():
    truth, (a, b) = np.repeat([1.0, -1.0], 10), np.triu_indices(20, 1)
    count = np.where(truth[a] == truth[b], 100, 5)
    share = np.random.default_rng(0).binomial(count, sigmoid(truth[a] - truth[b])) / count
    pairs = count_pairs(a, b, share, count, 20)
    assert unstretch(pairs, fit_scores(pairs)) == pytest.approx(fit_scores(pairs), rel=0.02)


@pytest.mark.parametrize("preference", [0, 25, 100])
def test_closeness_matches_its_closed_form_for_normal_scores(preference):
    # Gaps have a precision of 50, to which the pairing adds its own, and -d·f'/f is preference·d².
    score, (a, b) = np.random.default_rng(0).normal(0, 0.1, 600), np.triu_indices(600, 1)
    met = np.exp(-preference * np.square(score[a] - score[b]) / 2)
    # Everyone plays equally often.
    for _ in range(30):
        played = np.bincount(a, met, 600) + np.bincount(b, met, 600)
        met /= np.sqrt(played[a] * played[b])
    pairs = count_pairs(a, b, np.full(len(a), 0.5), met, 600)
    expected = 1 - np.average(np.square(score[a] - score[b]), weights=met) / (2 * score.var())
    assert closeness(pairs, score, hessian_weights(score, pairs), 0.02) == pytest.approx(expected, abs=0.05)


def test_empirical_bayes_finds_no_stretch_in_a_full_round_robin():
    rng, (a, b) = np.random.default_rng(0), np.triu_indices(MODELS, 1)
    truth = rng.normal(size=MODELS)
    pairs = count_pairs(a, b, rng.binomial(4, sigmoid(truth[a] - truth[b])) / 4, np.full(len(a), 4), MODELS)
    assert empirical_bayes_factor(pairs, fit_scores(pairs), 0.1) == pytest.approx(1, abs=0.02)


def test_an_incremental_update_corrects_as_a_full_fit_does():
    votes, _ = tournament(1)
    votes = replace(votes, models=(*votes.models, "never met"))
    old, new = votes.take(np.arange(800)), votes.take(np.arange(800, 900))
    totals = Totals.of(old, np.ones(800)).plus(new, np.ones(100))
    moved, full = update_board(rank_models(old), totals, list(votes.models)), rank_models(votes)
    assert [one["score"] for one in moved["models"]] == pytest.approx(
        [one["score"] for one in full["models"]], abs=2e-6
    )


def test_a_plain_ranking_is_the_textbook_fit():
    votes, _ = tournament(0)
    models = sorted(rank_models(votes, plain=True)["models"], key=lambda one: one["name"])
    assert [one["score"] for one in models] == pytest.approx(fit_scores(pairs_of(votes)), abs=1e-6)


def sparse_study(seed, size=400):
    """Return for the plain board and the default one: the true mean of its top 20, and the truth's slope on it."""
    rng = np.random.default_rng(seed)
    truth, asked = rng.normal(0, 0.7, size), rng.lognormal(0, 1, size)
    a, b = rng.choice(size, (2, 6000), p=asked / asked.sum())
    won, names = rng.logistic(size=len(a)) < truth[a] - truth[b], tuple(map(str, range(size)))
    votes = Votes.of(6 * won - 3, model_a=a, model_b=b, models=names)

    def against_truth(plain):
        models = rank_models(votes, plain=plain)["models"]
        score, true = np.array([(one["score"], truth[int(one["name"])]) for one in models]).T
        return true[:20].mean(), score @ true / (score @ score)

    return against_truth(True), against_truth(False)


def test_among_many_models_a_few_lucky_votes_do_not_reach_the_top():
    (plain_top, plain_slope), (top, slope) = np.mean([sparse_study(seed) for seed in range(6)], axis=0)
    assert top > plain_top + 0.1
    assert plain_slope < 0.65
    assert slope == pytest.approx(1, abs=0.05)


def test_many_equal_models_stay_equal():
    a, names = np.arange(200), tuple(map(str, range(200)))
    board = rank_models(Votes.of(np.zeros(200), model_a=a, model_b=np.roll(a, 1), models=names))
    assert {one["score"] for one in board["models"]} == {0}


def test_tiny_studies_whose_votes_never_disagree_keep_their_order():
    rng = np.random.default_rng(0)
    for votes in [3, 4, 8, 15] * 60:
        a = rng.integers(5, size=votes)
        b = (a + rng.integers(1, 5, size=votes)) % 5
        study = Votes.of(np.where(a < b, 3, -3), model_a=a, model_b=b, models=tuple("abcde"))
        shown, plain = ({one["name"]: one["score"] for one in rank_models(study, plain=it)["models"]} for it in (0, 1))
        factor = np.dot(*([scores[name] for name in plain] for scores in (shown, plain))) / sum(
            score**2 for score in plain.values()
        )
        assert 0.3 < factor < 1 + 1e-5
