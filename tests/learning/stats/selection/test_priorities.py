from dataclasses import replace

import numpy as np
import pytest

from learning.stats.selection.candidates import Beliefs, Candidates, ModelGain, ModelPosterior, draw_pairs
from learning.stats.selection.priorities import prioritise
from learning.stats.selection.strategies import REASON_CODES, STRATEGIES
from learning.stats.votes import UNKNOWN, Votes
from tiebreak.errors import BadInput

# Response 10·p + m is model m's answer to prompt p.
NO_VOTES = Votes.of([])


def sides(a, b):
    a, b = np.array(a, np.int64), np.array(b, np.int64)
    return {"prompt": a // 10, "response_a": a, "response_b": b, "model_a": a % 10, "model_b": b % 10}


def offer(*pairs, votes=0, **more):
    return Candidates(**sides(*np.reshape(pairs, (-1, 2)).T), votes=np.broadcast_to(votes, len(pairs)), **more)


def cast(*rows):
    """Each row is A, B, the preference and a count."""
    a, b, preference, count = np.array(rows).T
    return Votes.of(preference, count=count, **sides(a, b))


def pools(prompts, size):
    response = (10 * np.arange(prompts)[:, None] + np.arange(size)).ravel()
    return offer(*response[np.array(draw_pairs(response // 10, 99, 0)).T])


def scores(votes, candidates, strategy, weights=None, **more):
    return prioritise(votes, weights, candidates, strategy=strategy, random_share=0, batch=0, **more).priority


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("votes", [NO_VOTES, cast((0, 1, 3, 2), (10, 12, 0, 1))])
def test_every_strategy_gives_a_repeatable_batch_on_top(strategy, named, votes):
    candidates = pools(10, 4)
    if not named:
        candidates = replace(candidates, model_a=np.full(60, UNKNOWN), model_b=np.full(60, UNKNOWN))
        votes = replace(votes, model_a=np.full(len(votes), UNKNOWN), model_b=np.full(len(votes), UNKNOWN))
    one, again = (prioritise(votes, None, candidates, strategy=strategy, batch=12) for _ in range(2))
    assert np.argsort(-one.priority)[:12].tolist() == one.batch.tolist() == again.batch.tolist()
    assert (one.priority > 1).sum() == 12
    assert one.priority.min() >= 0
    assert len(prioritise(votes, None, offer(), strategy=strategy).batch) == 0
    assert sorted(prioritise(votes, None, candidates, strategy=strategy, random_share=1).batch) == list(range(60))


def test_an_unknown_strategy_is_named():
    with pytest.raises(BadInput, match="'best'"):
        prioritise(NO_VOTES, None, offer(), strategy="best")


@pytest.mark.parametrize("order", [True, False])
def test_gains_match_a_fresh_inverse_as_votes_are_planned(order):
    votes = cast((0, 1, 3, 4), (0, 1, -3, 2), (1, 2, 3, 3), (2, 3, 0, 5))
    belief = ModelPosterior(votes, votes.weighted_counts(None), 4)
    loss = belief.order_loss() if order else np.eye(4)
    gain, covariance = ModelGain(belief, loss), belief.covariance
    for a, b in [(0, 3), (1, 2), (0, 3), (2, 0)]:
        x = np.eye(4)[a] - np.eye(4)[b]
        after = np.linalg.pinv(np.linalg.pinv(covariance, 1e-9) + gain.hessian_weight[a, b] * np.outer(x, x), 1e-9)
        assert gain.table()[a, b] == pytest.approx(np.trace(loss @ (covariance - after)))
        gain.plan(a, b)
        covariance = after


def test_the_gain_on_responses_uses_their_covariance():
    candidates = offer((0, 1), (10, 11))
    closeness, gain = Beliefs(cast((0, 1, 0, 40)), None, candidates).strengths.predict(candidates)
    before, after = (np.linalg.inv(np.eye(2) + n / 4 * np.array([[1, -1], [-1, 1]])) for n in (40, 41))
    assert closeness == pytest.approx([1, 1])
    assert gain == pytest.approx([np.trace(before - after), 1 / 3])


def test_information_gain_links_two_groups_that_are_known_inside():
    inside, between = scores(cast((0, 1, 0, 50), (2, 3, 0, 50)), offer((10, 11), (20, 22)), "information_gain")
    assert between > 4 * inside


@pytest.mark.parametrize("strategy", ["leaderboard", "hybrid"])
def test_the_order_of_close_models_comes_before_a_sure_one(strategy):
    votes = cast((0, 1, 0, 40), (0, 2, 3, 36), (0, 2, -3, 4), (1, 2, 3, 36), (1, 2, -3, 4))
    close, sure = scores(votes, offer((10, 11), (20, 22)), strategy)
    assert close > 2 * sure


def test_past_the_model_limit_responses_decide(monkeypatch):
    monkeypatch.setattr("learning.stats.selection.candidates.MODEL_LIMIT", 2)
    known, fresh = scores(cast((0, 1, 0, 40)), offer((0, 1), (10, 12), votes=[40, 0]), "leaderboard")
    assert fresh > 10 * known


def test_uncertainty_listens_to_a_reward_model():
    candidates = offer((0, 1), (10, 11), (20, 21), prior_log_odds=np.array([4, 0.5, np.nan]))
    assert np.argsort(scores(NO_VOTES, candidates, "uncertainty")).tolist() == [0, 1, 2]


def test_disagreement_counts_only_trusted_dissent():
    votes = cast((0, 1, 3, 2), (1, 0, 3, 2), (10, 11, 3, 2), (10, 11, -3, 2))
    split, spammed = scores(votes, offer((0, 1), (10, 11), votes=4), "disagreement", np.array([1.0, 1, 1, 0]))
    assert split > 5 * spammed


def test_diversity_goes_by_the_nearest_asked_and_not_their_mean():
    vectors = np.array([[1, 0], [-1, 0], [1, 0.1], [0, 1]], np.float32)
    votes, candidates = cast((0, 1, 3, 1), (10, 11, 3, 1)), offer((0, 2), (2, 3), (20, 21), (30, 31))
    assert np.argsort(scores(votes, candidates, "diversity", vectors=vectors)).tolist() == [0, 1, 2, 3]
    shared, same_prompt, near, far = scores(votes, candidates, "diversity")
    assert shared < same_prompt < near == pytest.approx(far)


@pytest.mark.parametrize("strategy", [one for one in STRATEGIES if one != "random"])
def test_a_batch_spreads_over_prompts(strategy):
    candidates = pools(10, 4)
    batch = prioritise(NO_VOTES, None, candidates, strategy=strategy, random_share=0, batch=10).batch
    assert len(set(candidates.prompt[batch])) >= 9


@pytest.mark.parametrize("seed", range(4))
def test_a_paraphrase_waits(seed):
    vectors, candidates = np.eye(3, dtype=np.float32)[[0, 0, 0, 1, 2]], pools(5, 2)
    chosen = prioritise(NO_VOTES, None, candidates, random_share=0, batch=3, vectors=vectors, seed=seed)
    assert {3, 4} < set(chosen.batch)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_new_model_and_a_new_prompt_come_early(strategy):
    votes = cast(*[(10 * prompt, 10 * prompt + 1, side, 1) for prompt in range(200) for side in (3, -3)])
    candidates = offer(*[(10 * p, 10 * p + 1) for p in range(201)], (0, 2), votes=[2] * 200 + [0, 0])
    assert {200, 201} < set(prioritise(votes, None, candidates, strategy=strategy, batch=20).batch[:8])


def test_the_random_share_is_kept_in_the_batch_and_after_it():
    chosen = prioritise(NO_VOTES, None, pools(100, 6), random_share=0.25, batch=40)
    at_random = chosen.reason == REASON_CODES.index("random")
    assert at_random[chosen.batch].sum() == 10
    assert at_random.mean() == pytest.approx(0.25, abs=0.04)
