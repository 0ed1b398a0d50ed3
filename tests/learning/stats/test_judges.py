"""Prediction-powered inference, the report card and settling, against hand-computed values and seeded simulations."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from learning.stats.bradley_terry import PRIOR_PRECISION
from learning.stats.judges.assistance import assist, rank_with_judges
from learning.stats.judges.card import clearest_disagreements, report_card
from learning.stats.judges.panel import Panel
from learning.stats.judges.settling import find_rule
from learning.stats.ranking.leaderboard import rank_models
from learning.stats.votes import ESCALATION, OMISSION_CODES, RANDOM, SELECTION, UNKNOWN, Votes

MODELS = ("m0", "m1", "m2", "m3")


def study(judge, people, labelled, *, a=0, b=1, reach=RANDOM, **per_comparison):
    """One judge's vote on each comparison, and a person's on those that are `labelled`. Votes are 1, 0 or -1."""
    size, labelled = len(judge), np.flatnonzero(labelled)
    on = np.concatenate([np.arange(size), labelled])
    columns = {"model_a": a, "model_b": b, "prompt": np.arange(size), **per_comparison}
    by_judge = np.arange(len(on)) < size
    votes = Votes.of(
        3 * np.concatenate([judge, np.asarray(people)[labelled]]),
        comparison=on,
        annotator=np.where(by_judge, 0, UNKNOWN),
        reached_by=np.where(by_judge, UNKNOWN, np.broadcast_to(reach, size)[on]),
        models=MODELS,
        annotators=("judge",),
        **{name: np.broadcast_to(values, size)[on] for name, values in columns.items()},
    )
    return votes, 1.0 * ~by_judge, (OMISSION_CODES["judge"] * by_judge).astype(np.int8)


def assisted(votes, weight, omitted):
    return assist(votes, votes.hard_labels(), weight, omitted)


def noisy(random, size, accuracy=0.85, rate=0.6):
    people = np.where(random.random(size) < rate, 1, -1)
    return np.where(random.random(size) < accuracy, people, -people), people


def test_the_estimate_is_the_regression_estimator_by_hand():
    # The judge gives A 30 of the 60 labelled, and 110 of all 200. People follow it on 50 of the 60.
    judge = np.repeat([1, -1, 1, -1], [30, 30, 80, 60])
    people = np.repeat([1, -1, -1, 1, 0], [25, 5, 25, 5, 140])
    found = assisted(*study(judge, people, np.arange(200) < 60))
    slope = (50 - 10) * 0.25 / (60 * 0.25 + 1)
    assert found.shift.sum() / 60 == pytest.approx(slope * (110 / 200 - 30 / 60))
    assert [found.use[name] for name in ("mode", "judged", "labels")] == ["combined", 200, 60]


def test_the_ranking_solves_the_corrected_score_equation():
    random = np.random.default_rng(1)
    votes, weight, omitted = study(*noisy(random, 600), random.random(600) < 0.2)
    wins = votes.hard_labels() @ weight + assisted(votes, weight, omitted).shift.sum()
    _, board = rank_with_judges(votes, weight, omitted, plain=True, style=None)
    score = {one["name"]: one["score"] for one in board["models"]}["m0"]
    assert weight.sum() / (1 + np.exp(-2 * score)) + PRIOR_PRECISION * score == pytest.approx(wins, abs=1e-3)
    assert (board["votes"], board["left_out"]) == (weight.sum(), [])


def test_intervals_hold_and_narrow_beside_a_biased_judge_with_uneven_sampling():
    """The judge flatters m3, and people label m3's comparisons a fifth as often as the others."""
    strength, errors, held, widths = np.array([0.5, 0.1, -0.2, -0.4]), [], [], []
    for seed in range(120):
        random = np.random.default_rng(seed)
        a = random.integers(4, size=2500)
        b = (a + random.integers(1, 4, size=2500)) % 4
        lead = strength[a] - strength[b] + random.logistic(size=2500)
        judge = np.sign(lead + random.normal(0, 0.7, 2500) + 1.2 * ((a == 3) * 1 - (b == 3))).astype(int)
        labelled = random.random(2500) < np.where((a == 3) | (b == 3), 0.05, 0.25)
        votes, weight, omitted = study(judge, np.sign(lead).astype(int), labelled, a=a, b=b)
        boards = (
            rank_models(votes.take(weight > 0), plain=True),
            rank_with_judges(votes, weight, omitted, plain=True, style=None)[1],
        )
        found = [
            sorted((one["name"], one["score"], one["low"], one["high"]) for one in board["models"]) for board in boards
        ]
        score, low, high = np.moveaxis(np.array([[one[1:] for one in board] for board in found]), -1, 0)
        errors.append(score - strength)
        held.append((low[1] <= strength) & (strength <= high[1]))
        widths.append((high - low).mean(axis=1))
    alone, helped = np.square(errors).mean(axis=(0, 2))
    assert 0.92 <= np.mean(held) <= 0.98
    assert alone / helped > 1.25
    assert abs(np.mean(errors, axis=0)[1, 3]) < 0.03
    assert np.mean(widths, axis=0)[1] < 0.85 * np.mean(widths, axis=0)[0]


def test_an_inverted_judge_changes_nothing():
    random = np.random.default_rng(2)
    found = assisted(*study(*noisy(random, 500, accuracy=0.1), random.random(500) < 0.3))
    assert (found.use["mode"], found.shift.any()) == ("unused", False)


@pytest.mark.parametrize(("labels", "mode"), [(49, "unused"), (50, "combined")])
def test_few_labels_are_used_alone(labels, mode):
    assert assisted(*study(*noisy(np.random.default_rng(3), 400), np.arange(400) < labels)).use["mode"] == mode


@pytest.mark.parametrize("reach", [SELECTION, ESCALATION])
def test_only_random_labels_correct_a_judge(reach):
    use = assisted(*study(*noisy(np.random.default_rng(3), 400), np.arange(400) < 200, reach=reach)).use
    assert (use["mode"], use["labels"]) == ("unused", 0)


def test_labels_that_a_file_passes_off_as_random_are_noticed():
    random = np.random.default_rng(4)
    judge, people = noisy(random, 600)
    judge[random.random(600) < 0.2] = 0
    found = assisted(*study(judge, people, (judge == 0) | (random.random(600) < 0.05), reach=UNKNOWN))
    assert (found.use["mode"], "no random sample" in found.use["note"]) == ("unused", True)


def test_escalated_votes_rank_no_models():
    reach = np.repeat([RANDOM, ESCALATION], [10, 30])
    votes, weight, _ = study(np.zeros(40, int), np.repeat([1, -1], [10, 30]), np.ones(40), reach=reach)
    board = rank_models(votes, weight)
    assert (board["models"][0]["name"], board["votes"]) == ("m0", 10)


def card_of(votes, weight, omitted, own=()):
    about = {"own_models": np.array(own, int), "first_shares": np.full(len(votes), np.nan)}
    return report_card(votes, weight, omitted, 0, **about)


def test_agreement_and_kappa_are_the_usual_ones():
    random = np.random.default_rng(5)
    people = random.integers(-1, 2, 300)
    judge = np.where(random.random(300) < 0.6, people, random.choice([1, 1, 0, -1], 300))
    card, _ = card_of(*study(judge, people, np.ones(300)))
    sided = (judge != 0) & (people != 0)
    assert card["agreement"] == pytest.approx(np.mean(judge == people), abs=1e-6)
    assert card["kappa"] == pytest.approx(cohen_kappa_score(judge, people), abs=1e-5)
    assert card["agreement_without_ties"] == pytest.approx(np.mean((judge == people)[sided]), abs=1e-6)
    assert card["low"] < card["agreement"] < card["high"] < card["low"] + 0.12
    assert (card["usable"], card["human_agreement"], card["gain"]) == (True, None, 1)


def test_people_are_compared_with_each_other_and_not_with_themselves():
    # Ann votes A twice and Bob B on the first. Ann, Bob and Cy vote A, A and B on the second. The judge says B to both.
    votes = Votes.of(
        [-3, -3, 3, 3, -3, 3, 3, -3],
        comparison=[0, 1, 0, 0, 0, 1, 1, 1],
        annotator=[0, 0, 1, 1, 2, 1, 2, 3],
        annotators=("judge", "ann", "bob", "cy"),
    )
    by_judge = votes.annotator == 0
    card, met = card_of(votes, 1.0 * ~by_judge, (OMISSION_CODES["judge"] * by_judge).astype(np.int8))
    assert card["human_agreement"] == pytest.approx((0 + 1 / 3) / 2, abs=1e-6)
    assert (card["agreement"], card["usable"]) == (pytest.approx(1 / 3, abs=1e-6), False)
    assert clearest_disagreements(met, 5).tolist() == [0, 1]


def test_one_prompt_does_not_fill_the_list_of_disagreements():
    _, met = card_of(*study(np.ones(4), -np.ones(4), np.ones(4)))
    assert clearest_disagreements(replace(met, conversation=np.array([0, 0, 0, 1])), 3).tolist() == [0, 3, 1]


def test_a_leaning_is_measured_against_peoples():
    # A is the longer and the judge's own. People give it 60 of 100, and the judge 80.
    judge, people = np.repeat([1, -1], [80, 20]), np.repeat([1, -1], [60, 40])
    card, _ = card_of(*study(judge, people, np.ones(100), length_a=900, length_b=100), own=[1])
    longer, own = card["bias"]["longer"], card["bias"]["own_model"]
    assert (longer["value"], own["value"]) == (pytest.approx(0.2), pytest.approx(-0.2))
    assert 0.1 < longer["low"] < 0.2 < longer["high"] < 0.3


def rule_for(votes, weight, omitted, agreement):
    panel = Panel.of(votes, votes.hard_labels(), weight, omitted)
    return find_rule(votes, panel, np.arange(len(panel)), agreement)


@pytest.mark.parametrize(("accuracy", "most_settling"), [(0.84, 0.1), (0.5, 0), (0.95, 1)])
def test_a_judge_settles_only_at_the_promised_agreement(accuracy, most_settling):
    rules = []
    for random in map(np.random.default_rng, range(100)):
        judge, people = noisy(random, 1000, accuracy, rate=0.5)
        rules.append(rule_for(*study(judge, people, random.random(1000) < 0.3), 0.85))
    share = np.mean([rule is not None for rule in rules])
    assert share <= most_settling
    assert (share > 0.9) == (accuracy > 0.9)


def test_a_strong_model_does_not_settle_what_the_judge_denies():
    random = np.random.default_rng(6)
    judge, people = noisy(random, 1000, accuracy=0.7, rate=0.99)
    rule = rule_for(*study(judge, people, random.random(1000) < 0.3), 0.85)
    assert rule.settled.any()
    assert (judge[rule.settled] == 1).all()


def test_a_new_model_waits_for_its_share_of_labels():
    random, is_new = np.random.default_rng(7), np.arange(1500) >= 1000
    votes, weight, omitted = study(*noisy(random, 1500, 0.97), (random.random(1500) < 0.3) & ~is_new, b=1 + is_new)
    rule = rule_for(votes, weight, omitted, 0.85)
    assert (rule.settled[~is_new].all(), rule.covered[is_new].any(), rule.settled[is_new].any()) == (True, False, False)
