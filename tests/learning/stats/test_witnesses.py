"""A ranking is one witness: its weight, its intervals, and what it says about its annotator."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest

from annotations.votes import CLASSES
from learning.stats.bradley_terry import count_pairs, fit_scores
from learning.stats.compare import Sample
from learning.stats.consensus import find_consensus
from learning.stats.judges.assistance import assist
from learning.stats.ranking import holdout, meat
from learning.stats.ranking.incremental import Totals
from learning.stats.ranking.leaderboard import fit_ranking
from learning.stats.selection.candidates import Beliefs, Candidates
from learning.stats.trust.assessment import assess
from learning.stats.trust.findings import find_faults, summarise_crowd
from learning.stats.trust.forecast import SCORE_PRECISION, Forecaster
from learning.stats.trust.observations import build_observations
from learning.stats.trust.quality import classify, is_quick
from learning.stats.trust.rules import Rules
from learning.stats.votes import GOLD, OMISSION_CODES, UNKNOWN, Votes
from learning.stats.witnesses import discounted, pair_shares, task_shares


def rankings(merits, *, prompt=None, annotator=UNKNOWN, model=None, length=np.nan, **columns):
    """Return the votes that each row of `merits` implies. Its columns are models, unless `model` names them."""
    merits = np.asarray(merits, float)
    tasks, size = merits.shape
    a, b = np.tile(np.transpose(list(combinations(range(size), 2))), tasks)
    task = np.arange(tasks).repeat(len(a) // tasks)
    prompt = np.broadcast_to(np.arange(tasks) if prompt is None else prompt, tasks)[task]
    model = np.broadcast_to(np.arange(size) if model is None else model, merits.shape)
    length, annotator = np.broadcast_to(length, merits.shape), np.broadcast_to(annotator, tasks)
    place = np.where(prompt == UNKNOWN, task, prompt) * size
    return Votes.of(
        3 * np.sign(merits[task, a] - merits[task, b]),
        **{"cluster": task, "prompt": prompt, "annotator": annotator[task], "comparison": (place + a) * size + b},
        **{"response_a": place + a, "response_b": place + b, "model_a": model[task, a], "model_b": model[task, b]},
        **{"length_a": length[task, a], "length_b": length[task, b]},
        models=tuple(f"m{one}" for one in range(model.max() + 1)),
        annotators=tuple(f"p{one}" for one in range(annotator.max() + 1)),
        **columns,
    )


def seen(tasks, size, seed=0, top=1.5):
    return np.linspace(-top, top, size) + np.random.default_rng(seed).gumbel(size=(tasks, size))


def margins(votes):
    return fit_ranking(votes).uncertainty.margin(np.arange(len(votes.models)))


@pytest.mark.parametrize(("size", "worth"), [(2, 1), (3, 2.25), (4, 3.6), (8, 28 / 3)])
def test_what_a_ranking_is_worth(size, worth):
    votes = rankings([range(size)])
    assert (pair_shares(votes).sum(), task_shares(votes).sum()) == pytest.approx((worth, 1))


def test_the_weight_makes_the_variance_of_wins_equal_to_their_information():
    votes = rankings(list(permutations(range(5))))
    first = votes.model_a == 0
    excess = np.bincount(votes.cluster, pair_shares(votes) * first * (votes.hard_labels() - 0.5))
    assert excess.var() == pytest.approx(pair_shares(votes)[0] * 4 * 0.25)


def test_what_is_left_of_a_ranking_counts_as_a_smaller_one():
    votes = rankings([[4, 3, 2, 1]])
    assert discounted(votes, 1.0 * (votes.model_a > 0)).tolist() == [0, 0, 0, 0.75, 0.75, 0.75]


def test_a_ranking_of_four_is_fitted_as_its_pairs_at_three_fifths():
    votes = rankings([[4, 3, 2, 1], [3, 4, 1, 1]])
    pairs = count_pairs(votes.model_a, votes.model_b, votes.hard_labels(), np.full(12, 0.6), 4)
    assert fit_ranking(votes, plain=True).score == pytest.approx(fit_scores(pairs), abs=1e-6)
    totals = Totals.of(votes, np.ones(12))
    assert (totals.pairs.first_wins, totals.played.tolist()) == (pytest.approx(pairs.first_wins), [6] * 4)
    taken_back = totals.plus(votes.take(votes.cluster == 1), -np.ones(6)).pairs
    assert taken_back.first_wins == pytest.approx([0.6] * 6)


@pytest.mark.parametrize("prompt", [None, UNKNOWN])
@pytest.mark.parametrize("sampled", [False, True])
def test_the_interval_by_hand(prompt, sampled, monkeypatch):
    """Equal models in n rankings of k have scores of the variance 4(k - 1)(k + 1)/(3nk²)."""
    monkeypatch.setattr(meat, "EXACT_LIMIT", 2 if sampled else 500)
    votes = rankings(list(permutations(range(6))), prompt=prompt)
    assert margins(votes) == pytest.approx(1.96 * np.sqrt(4 * 5 * 7 / (3 * 720 * 36)), rel=0.1 if sampled else 0.01)


def test_a_count_of_equal_rankings_is_so_many_witnesses():
    merits = seen(20, 4)
    apart, counted = rankings(merits.repeat(5, axis=0), prompt=UNKNOWN), rankings(merits, prompt=UNKNOWN, count=5)
    assert margins(counted) == pytest.approx(margins(apart))


def test_rankings_without_prompts_do_not_pass_for_annotators_tastes():
    merits = seen(200, 8, top=0)
    named = rankings(merits, prompt=UNKNOWN, annotator=np.arange(200))
    assert fit_ranking(named).uncertainty.by_annotator is None
    assert margins(named) == pytest.approx(margins(rankings(merits)), rel=0.02)


def test_the_advice_is_in_rankings_and_is_enough():
    every = [list(order) for order in permutations(range(4))]
    merits = np.array(every * 3 + [order for order in every if order[0] > order[1]])
    verdict = fit_ranking(rankings(merits)).matchup("m0", "m1")["verdict"]
    assert verdict.endswith(" more rankings with both would settle m0 against m1.")
    times = 1 + int(verdict.split()[1]) / len(merits)
    assert 2 < times < 3
    verdicts = [fit_ranking(rankings(np.tile(merits, (n, 1)))).matchup("m0", "m1")["verdict"] for n in (2, 3)]
    assert [one == "m0 leads m1." for one in verdicts] == [False, True]


def test_compare_takes_a_ranking_for_one_vote():
    share, ranking = np.array([1, 1, 0.5, 0, 0, 1.0]), np.array([0, 0, 0, 0, UNKNOWN, UNKNOWN])
    alone = Sample.of(np.full(6, UNKNOWN), share, np.ones(6), np.ones(6, int), ranking)
    assert (alone.share.tolist(), alone.prompts, alone.ties) == ([0, 0.625, 1], 3, pytest.approx(0.25 / 3))
    together = Sample.of(np.zeros(6, int), share, np.ones(6), np.ones(6, int), ranking)
    assert (together.share, together.weight) == (pytest.approx([1.625 / 3]), [3])


@pytest.mark.parametrize("prompt", [np.arange(40) // 2, UNKNOWN])
def test_the_holdout_splits_no_ranking(prompt):
    votes = rankings(seen(40, 4), prompt=prompt)
    by_pair = np.random.default_rng(0).random(len(votes)) < 0.2
    held = holdout.with_whole_rankings(votes, by_pair).reshape(-1, 6 if np.isscalar(prompt) else 12)
    assert (held == held[:, :1]).all()
    assert held.any()
    assert holdout.evaluate(votes, np.ones(len(votes)), by_pair)["votes"] == held.sum()


def test_a_ranking_is_one_whole_vote_on_a_pair_even_with_equal_texts():
    found = find_consensus(rankings([[4, 3, 2, 1]]), texts=np.array([0, 1, 1, 2]))
    assert (found.votes.tolist(), found.probability.tolist()) == ([1, 1, 1], [0.75] * 3)


def test_selection_sees_one_task_on_the_prompt():
    votes, none = rankings([range(8)]), np.zeros(0, np.int64)
    beliefs = Beliefs(votes, None, Candidates(*[none] * 6))
    assert (beliefs.prompt_votes[0], beliefs.model_votes[0]) == pytest.approx((1, 7 / 3))
    assert (beliefs.models.pairs.first_wins + beliefs.models.pairs.second_wins).sum() == pytest.approx(28 / 3)


def test_two_rankings_are_too_few_labels_to_correct_a_judge():
    votes = rankings(seen(4, 8), prompt=[0, 1, 0, 1], annotator=[0, 0, 1, 1])
    judged = votes.annotator == 1
    use = assist(votes, votes.hard_labels(), 1.0 * ~judged, (OMISSION_CODES["judge"] * judged).astype(np.int8)).use
    assert (use["mode"], use["labels"]) == ("unused", 56)
    assert "there are 18." in use["note"]


def forecast_of(votes):
    data = build_observations(votes, np.ones(len(votes.annotators), bool), np.zeros(len(votes), bool))
    return Forecaster(data), np.ones(data.people)


def test_a_lone_ranking_foretells_nothing_of_itself():
    forecaster, credibility = forecast_of(rankings([range(8)], annotator=0))
    assert forecaster.leave_one_out_gaps(credibility) == pytest.approx(np.zeros(28), abs=1e-6)


def test_a_forecast_is_that_of_the_other_rankings():
    merits = seen(8, 8)
    merits[0] *= -1
    votes = rankings(merits, annotator=np.arange(8))
    own, (forecaster, credibility) = votes.cluster == 0, forecast_of(votes)

    def gaps(weight):
        scores = fit_scores(count_pairs(votes.model_a, votes.model_b, votes.hard_labels(), weight, 8), SCORE_PRECISION)
        return (scores[votes.model_a] - scores[votes.model_b])[own]

    without, leak = gaps(~own / 3), np.abs(gaps(np.full(len(own), 1 / 3)) - gaps(~own / 3)).mean()
    assert np.abs(forecaster.leave_one_out_gaps(credibility)[own] - without).mean() < leak / 3


def test_a_ranking_makes_no_record_of_its_own_in_a_category_or_of_ties():
    merits = seen(30, 8)
    merits[0] *= -1
    votes = rankings(merits, annotator=np.arange(30), category=np.arange(840) < 28, categories=("usual", "rare"))
    forecaster, credibility = forecast_of(votes)
    assert forecaster.forecast(credibility).local[:28] == pytest.approx(np.zeros(28))
    # Two models with four responses each. The first ranking is all ties, and no other has any.
    merits[0] = 0
    forecaster, credibility = forecast_of(rankings(merits, annotator=np.arange(30), model=[0, 1] * 4))
    tie = forecaster.forecast(credibility).tie
    assert tie[0] < tie[28]


def crowd(theirs, **columns):
    """Ten honest people rank 12 prompts each, and an eleventh gives `theirs`. Models are shown in a shuffled order."""
    rng, tasks = np.random.default_rng(1), 120 + len(theirs)
    model = rng.random((tasks, 8)).argsort()
    merits, length = np.take_along_axis(seen(tasks, 8), model, 1), rng.integers(100, 900, model.shape)
    for at, way in enumerate(theirs, 120):
        ways = {"reversed": -merits[at], "shown": -np.arange(8), "length": length[at], "random": rng.random(8)}
        merits[at] = ways.get(way, merits[at])
    annotator = np.minimum(np.arange(tasks) // 12, 10)
    return rankings(merits, annotator=annotator, model=model, length=length, flipped=0, **columns)


@pytest.mark.parametrize("slip", ["reversed", "shown", "length"])
@pytest.mark.parametrize(("honest", "verdict"), [(0, "uncertain"), (1, "uncertain"), (9, "honest")])
def test_one_slip_convicts_nobody(slip, honest, verdict):
    votes = crowd([slip] + ["honest"] * honest)
    result = assess(votes)
    assert (find_faults(votes, result)[10].verdict, result.records.votes[10]) == (verdict, 1 + honest)
    assert result.weight[10] >= 0.5


@pytest.mark.parametrize(
    ("way", "tasks", "verdict", "reason"),
    [
        ("shown", 3, "always_left", "picked the response shown earlier in 100% of the pairs in 3 tasks"),
        ("length", 3, "always_longer", "picked the longer response in 100% of the pairs in 3 tasks"),
        ("random", 20, "random", "little better than chance in 20 tasks"),
    ],
)
def test_lazy_rankers_are_caught(way, tasks, verdict, reason):
    votes = crowd([way] * tasks)
    result = assess(votes)
    finding = find_faults(votes, result)[10]
    assert finding.verdict == verdict
    assert reason in finding.reasons[0]
    assert (result.weight[:10] >= 0.5).all()
    sides = summarise_crowd(votes, result, 0)
    assert sides["left"] + sides["right"] == pytest.approx(120 + tasks, abs=1)


@pytest.mark.parametrize(("tasks", "vouched"), [(2, False), (20, True)])
def test_quick_rankings_earn_their_place_by_tasks(tasks, vouched):
    votes = crowd(["honest"] * tasks)
    result = assess(replace(votes, seconds=np.where(votes.annotator == 10, 5.0, 60.0)))
    assert (result.vouched[10], set(result.weights[votes.annotator == 10] > 0)) == (vouched, {vouched})


def test_the_time_rule_is_for_the_whole_ranking():
    def quick(seconds, length):
        return set(is_quick(rankings([range(4)], length=length, seconds=seconds), Rules()))

    # 3 × (2 × 0.15 + 540/600) = 3.6 seconds, and at most twice 3.
    assert [quick(seconds, [10, 10, 20, 500]) for seconds in (3.5, 3.7)] == [{True}, {False}]
    assert [quick(seconds, length) for length in (5000, np.nan) for seconds in (5.9, 6)] == [{True}, {False}] * 2


def test_a_ranking_has_one_class():
    votes = rankings([[2, 1, 1], [1, 1, 1], [3, 2, 1]], confidence=0.1, seconds=np.repeat([800, 60, 1000], 3))
    votes, nobody = replace(votes, unexplained=np.arange(9) % 3 > 0), np.zeros(9, bool)
    classes = classify(votes, Rules(), hurried=nobody, suspect=nobody)
    assert [CLASSES[one] for one in classes] == ["high"] * 3 + ["medium"] * 6


def test_gold_in_a_ranking_is_one_check():
    truth = np.array([0, 0, 2, UNKNOWN, UNKNOWN, UNKNOWN, 0, *[UNKNOWN] * 5])
    records = assess(rankings([[4, 3, 2, 1]] * 2, annotator=0, truth=truth, purpose=GOLD)).records
    assert (records.gold_seen[0], records.gold_rate[0]) == pytest.approx((2, (2 / 3 + 1) / 2))


def test_accounts_with_two_rankings_each_are_small_enough_for_a_swarm():
    merits = seen(260, 8)
    annotator = np.append(np.arange(200) // 20, 10 + np.arange(60) // 2)
    assert not assess(rankings(merits, annotator=annotator)).swarms
    merits[200:, 2] = 99
    (swarm,) = assess(rankings(merits, annotator=annotator)).swarms
    assert (swarm.model, swarm.accounts, swarm.share) == (2, 30, pytest.approx(1))
