from dataclasses import replace

import krippendorff
import numpy as np
import pytest

from annotations.votes import CLASSES
from learning.stats.trust.assessment import Decisions, assess
from learning.stats.trust.beliefs import Beliefs, Others
from learning.stats.trust.crowd import krippendorff_alpha
from learning.stats.trust.findings import find_faults
from learning.stats.trust.quality import classify
from learning.stats.trust.rules import Rules
from learning.stats.votes import GOLD, REPEAT, RULING, VOTE, Votes
from support.simulated import BAD, simulated_votes


def findings_of(votes, lengths=None):
    return dict(zip(votes.annotators, find_faults(votes, assess(votes), Rules(), lengths), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_each_kind_is_told_apart_without_gold(seed):
    votes, lengths = simulated_votes(seed)
    findings, weight = findings_of(votes, lengths), assess(votes).weight
    assert [finding.verdict for finding in findings.values()] == ["honest"] * 8 + list(BAD)
    assert weight[:8].min() > 0.9 > 0.1 > weight[8:].max()
    assert findings["always_left"].reasons[0] == "picked left in 100% of 120 votes"
    assert not any(findings[name].flags for name in votes.annotators[:8])


def test_favouring_a_model_or_length_is_flagged():
    findings = findings_of(*simulated_votes(bad=("fan", "wordy")))
    assert findings["fan"].flags == ["favours_model"]
    assert findings["fan"].reasons[0].startswith("gave model-5 100% of")
    assert "favours_length" in findings["wordy"].flags


def test_a_few_votes_give_an_uncertain_verdict():
    votes, _ = simulated_votes(bad=("inverted",))
    votes = votes.take(np.arange(8 * 120 + 9))
    assert assess(votes).weight[-1] >= 0.5
    assert (findings_of(votes)["inverted"].verdict, findings_of(votes)["inverted"].flags) == ("uncertain", [])


def test_a_lone_annotator_is_not_condemned():
    assert assess(simulated_votes(honest=1, bad=())[0]).weight[0] > 0.8


def test_nobody_is_judged_by_their_own_votes():
    votes, _ = simulated_votes()
    own = votes.annotator == 0

    def beliefs_with(preference):
        changed = replace(votes, preference=preference)
        beliefs = Beliefs(changed, np.ones(len(votes), bool), Others(changed))
        beliefs.refit_scores(np.ones(len(votes)))
        return beliefs.update(np.log(0.2 + 0.4 * np.eye(3))[:, changed.answers()])

    before, after = beliefs_with(votes.preference), beliefs_with(np.where(own, -votes.preference, votes.preference))
    assert before[:, own] == pytest.approx(after[:, own])
    assert before[:, ~own] != pytest.approx(after[:, ~own])


def test_gold_rescues_an_honest_minority():
    votes, _ = simulated_votes(honest=5, bad=())
    truthful = np.isin(votes.annotator, (0, 1))
    gold = (votes.comparison < 60) & (votes.preference != 0)
    lying = replace(votes, preference=np.where(truthful, votes.preference, -votes.preference))
    assert list(assess(lying).weight > 0.5) == [False, False, True, True, True]
    marked = replace(lying, truth=np.where(gold, votes.answers(), -1), purpose=np.where(gold, GOLD, VOTE))
    assert list(assess(marked).weight > 0.5) == [True, True, False, False, False]


def test_a_curators_weight_outranks_the_model_which_keeps_its_opinion():
    votes, _ = simulated_votes(bad=("random",))
    result = assess(votes, decisions=Decisions(np.ones(9, bool), np.array([0.25, *[np.nan] * 7, 1])))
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
        (1, {}, True, "low"),
        (0, {"seconds": 1, "confidence": 0.1}, False, "spam"),
        (1, {"truth": 0}, False, "high"),
        (0, {"truth": 0, "seconds": 1}, False, "failed_gold"),
    ],
)
def test_classes_count_signals(preference, facts, poor, expected):
    assert CLASSES[classify(Votes.of([preference], annotator=0, **facts), np.array([poor]), Rules())[0]] == expected


@pytest.mark.parametrize("seed", range(3))
def test_alpha_matches_the_krippendorff_package(seed):
    random = np.random.default_rng(seed)
    table = np.clip(random.integers(3, size=40) + random.integers(-1, 2, (5, 40)), 0, 2).astype(float)
    table[random.random(table.shape) < 0.4] = np.nan
    _, item = np.nonzero(~np.isnan(table))
    ours = krippendorff_alpha(item, table[~np.isnan(table)].astype(int), np.ones(len(item)), 3)
    assert ours == pytest.approx(krippendorff.alpha(table, level_of_measurement="ordinal"))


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
    assert assess(simulated_votes(honest=0, bad=("always_left",))[0]).weight[0] == 0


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
