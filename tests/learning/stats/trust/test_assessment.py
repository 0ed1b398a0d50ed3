from dataclasses import replace

import krippendorff
import numpy as np
import pytest

from annotations.votes import CLASSES
from learning.stats import bradley_terry
from learning.stats.trust.assessment import Decisions, assess
from learning.stats.trust.findings import find_faults, krippendorff_alpha
from learning.stats.trust.forecast import Forecaster, Regression
from learning.stats.trust.observations import build_observations
from learning.stats.trust.quality import classify, is_quick
from learning.stats.trust.rules import Rules
from learning.stats.votes import GOLD, REPEAT, RULING, VOTE, Votes
from support.simulated import BAD, simulated_votes


def findings_and_weights(votes):
    result = assess(votes)
    return dict(zip(votes.annotators, find_faults(votes, result), strict=True)), result.weight


@pytest.mark.parametrize("seed", range(3))
def test_each_kind_is_told_apart_without_gold(seed):
    votes = simulated_votes(seed)
    findings, weight = findings_and_weights(votes)
    assert [finding.verdict for finding in findings.values()] == ["honest"] * 8 + list(BAD)
    assert weight[:8].min() > 0.7 > 0.1 > weight[8:].max()
    assert findings["always_left"].reasons[0].startswith("picked left in 100% of 120 votes, where others would in")
    assert not any(findings[name].flags for name in votes.annotators[:8])


def test_favouring_a_model_or_length_costs_weight():
    votes = simulated_votes(bad=("fan", "wordy"))
    findings, weight = findings_and_weights(votes)
    assert (findings["fan"].flags, findings["wordy"].flags) == (["favours_model"], ["favours_length"])
    assert findings["fan"].reasons[0].startswith("picked model-5 in 100% of")
    assert list(weight[-2:]) == [0, 0]


def test_a_few_votes_give_an_uncertain_verdict():
    votes = simulated_votes(bad=("inverted",))
    votes = votes.take(np.arange(8 * 120 + 9))
    findings, weight = findings_and_weights(votes)
    assert weight[-1] >= 0.5
    assert (findings["inverted"].verdict, findings["inverted"].flags) == ("uncertain", [])


def test_a_lone_annotator_is_not_condemned():
    assert assess(simulated_votes(honest=1, bad=())).weight[0] > 0.8


@pytest.mark.parametrize("models", [2, 8])
@pytest.mark.parametrize("credit", [1, 0.5])
def test_a_lead_leaves_its_vote_out_and_believes_its_voter(models, credit):
    random = np.random.default_rng(0)
    a, b = np.array([random.choice(models, 2, replace=False) for _ in range(40 * models)]).T
    won, who = random.random(len(a)) < 1 / (1 + np.exp((b - a) / models)), np.arange(len(a)) % 2
    names = {"models": tuple("abcdefgh"[:models]), "annotators": ("x", "y")}
    votes = Votes.of(np.where(won, 3, -3), model_a=a, model_b=b, annotator=who, **names)
    credits = np.array([credit, 1, 1])
    forecaster = Forecaster(build_observations(votes, np.ones(2, bool), np.zeros(len(a), bool)))
    leads = forecaster.leave_one_out_gaps(credits)
    for vote in range(0, 40, 2):
        pairs = bradley_terry.count_pairs(a, b, 1.0 * won, 1.0 * (np.arange(len(a)) != vote), models)
        exact = bradley_terry.fit_scores(pairs, 1)
        assert leads[vote] == pytest.approx(exact[a[vote]] - exact[b[vote]], abs=0.02 if credit == 1 else 0.15)


def test_the_regression_finds_the_coefficients_and_keeps_to_its_bounds():
    random = np.random.default_rng(0)
    features = random.normal(size=(2, 20_000))
    outcome = random.random(20_000) < 1 / (1 + np.exp(-np.array([1.5, -1]) @ features))
    free, bound = (Regression({"x": (0, 2, -np.inf), "y": (1, 2, least)}) for least in (-np.inf, 0.3))
    for regression in (free, bound) * 3:
        regression.fit_predict(features, outcome, np.ones(20_000))
    assert free.coefficients == pytest.approx([1.5, -1], abs=0.06)
    assert bound.coefficients[1] == 0.3


def test_gold_rescues_an_honest_minority():
    votes = simulated_votes(honest=5, bad=())
    truthful = np.isin(votes.annotator, (0, 1))
    gold = (votes.comparison < 60) & (votes.preference != 0)
    lying = replace(votes, preference=np.where(truthful, votes.preference, -votes.preference))
    assert list(assess(lying).weight > 0.5) == [False, False, True, True, True]
    marked = replace(lying, truth=np.where(gold, votes.answers(), -1), purpose=np.where(gold, GOLD, VOTE))
    assert list(assess(marked).weight > 0.5) == [True, True, False, False, False]


def test_a_curators_weight_outranks_the_model_which_keeps_its_opinion():
    votes = simulated_votes(bad=("random",))
    result = assess(votes, decisions=Decisions(np.ones(9, bool), np.array([0.25, *[np.nan] * 7, 1]), np.zeros(9, bool)))
    assert (result.weight[0], result.weight[-1], result.model_weight[-1]) == (0.25, 1, 0)
    assert set(result.weights[votes.annotator == 8]) == {1}


def test_the_profile_by_hand():
    # The first annotator agrees on one of two, passes one gold of two, and keeps to a repeated answer.
    votes = Votes.of(
        [3, -1, 2, 1, -3, 1, 2, 2, 3],
        comparison=[0, 1, 2, 3, 4, 0, 0, 1, 0],
        prompt=0,
        annotator=[0, 0, 0, 0, 0, 0, 1, 1, 2],
        annotators=("x", "y", "z"),
        purpose=[VOTE, VOTE, VOTE, GOLD, GOLD, REPEAT, VOTE, VOTE, VOTE],
        truth=[-1, -1, -1, 0, 0, -1, -1, -1, -1],
        confidence=[0.9, 0.5, *[np.nan] * 7],
        seconds=[4, 10, 16, *[np.nan] * 5, 400],
        flipped=0,
    )
    result = assess(votes)
    records = result.records
    assert (records.votes[0], records.compared[0], records.agreement[0]) == (3, 2, 0.5)
    assert (records.gold_seen[0], records.gold_rate[0], records.repeats[0], records.consistency[0]) == (2, 0.5, 1, 1)
    assert list(records.spread[0]) == [1, 1, 0, 0, 1, 0, 0, 0]
    assert result.score[0] == pytest.approx(0.3 * 0.5 + 0.3 * 0.5 + 0.2 * 0.7 + 0.2 * 1)
    # No gold seen and no confidence given: agreement of 1 and a slow pace are all there is.
    assert result.score[2] == pytest.approx((0.3 * 1 + 0.2 * 0.5) / 0.5)
    assert list(result.weights > 0) == [True] * 3 + [False] * 3 + [True] * 3
    assert not result.trusted.any()
    assert list(assess(votes, Rules(trusted_votes=1, trusted_score=0.64, trusted_gold=0.5)).trusted) == [1, 0, 0]


@pytest.mark.parametrize(
    ("preference", "facts", "poor", "expected"),
    [
        (1, {}, False, "high"),
        (0, {"seconds": 3, "confidence": 0.3}, False, "high"),
        (1, {"seconds": 601}, False, "medium"),
        (0, {"confidence": 0.2}, False, "medium"),
        (1, {"unexplained": True}, False, "medium"),
        (1, {"seconds": 2.9}, False, "low"),
        (1, {"seconds": 2.9, "length_a": 300, "length_b": 300}, False, "low"),
        # 3 · (0.15 + 210/600) = 1.5
        (1, {"seconds": 1.49, "length_a": 10, "length_b": 200}, False, "low"),
        (1, {"seconds": 1.51, "length_a": 10, "length_b": 200}, False, "high"),
        (1, {}, True, "low"),
        (0, {"seconds": 1, "confidence": 0.1}, False, "spam"),
        (1, {"truth": 0}, False, "high"),
        (0, {"truth": 0, "seconds": 1}, False, "failed_gold"),
    ],
)
def test_classes_count_signals(preference, facts, poor, expected):
    votes = Votes.of([preference], annotator=0, **facts)
    assert CLASSES[classify(votes, Rules(), hurried=is_quick(votes, Rules()), suspect=np.array([poor]))[0]] == expected


@pytest.mark.parametrize("seed", range(3))
def test_alpha_matches_the_krippendorff_package_whichever_response_is_a(seed):
    random = np.random.default_rng(seed)
    table = np.clip(random.integers(3, size=40) + random.integers(-1, 2, (5, 40)), 0, 2).astype(float)
    table[random.random(table.shape) < 0.4] = np.nan
    balanced = np.hstack([table, 2 - table])

    def ours(table):
        _, item = np.nonzero(~np.isnan(table))
        return krippendorff_alpha(item, table[~np.isnan(table)].astype(int), np.ones(len(item)), 3)

    assert ours(balanced) == pytest.approx(krippendorff.alpha(balanced, level_of_measurement="ordinal"))
    assert ours(table) == pytest.approx(ours(np.where(random.random(40) < 0.5, table, 2 - table)))
    assert ours(table) == pytest.approx(ours(balanced), abs=0.01)


def three_agree(**more):
    """Three annotators pick A on 40 comparisons, and a fourth picks B."""
    comparison, annotator = np.divmod(np.arange(160), 4)
    who = {"annotator": annotator, "annotators": tuple("pqrz")}
    return Votes.of(np.where(annotator < 3, 3, -3), comparison=comparison, prompt=comparison, **who, **more)


def test_a_file_with_the_winner_first_convicts_nobody():
    votes = three_agree(flipped=0)
    assert assess(votes.take(votes.annotator < 3)).weight[:3].min() > 0.9
    assert assess(votes.take(votes.annotator == 0)).weight[0] > 0.8


def test_a_lone_voter_who_keeps_left_on_shuffled_sides_is_still_caught():
    assert assess(simulated_votes(honest=0, bad=("always_left",))).weight[0] == 0


def test_voting_five_times_does_not_outvote_three_people():
    assert list(assess(three_agree(count=np.tile([1, 1, 1, 5], 40))).weight > 0.5) == [True, True, True, False]


def test_rulings_vindicate_a_minority():
    votes = three_agree()
    ruling = votes.annotator == 2
    ruled = replace(
        votes,
        purpose=np.where(ruling, RULING, VOTE),
        annotator=np.where(ruling, -1, votes.annotator),
        preference=np.where(ruling, -3, votes.preference),
    )
    result = assess(ruled)
    assert list(result.weight[[0, 1, 3]] > 0.5) == [False, False, True]
    assert (result.records.agreement[3], result.records.gold_seen[3]) == (1, 0)


def test_votes_marked_against_gold_train_neither_way():
    assert not assess(three_agree(truth=0)).weights.any()
