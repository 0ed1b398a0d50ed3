"""Honest teams keep their votes and bad crowds lose theirs, under default settings. All votes here are simulated."""

from functools import cache

import numpy as np
import pytest

from learning import rank

SEEDS = range(3)


def vote(prompt, a, b, side, annotator, lengths=None, **more):
    texts = {"response_a": "a" * lengths[0], "response_b": "b" * lengths[1]} if lengths is not None else {}
    winner = {1: "a", 0: "tie", -1: "b"}[side]
    return {
        "prompt": f"Q{prompt}",
        "model_a": a,
        "model_b": b,
        "winner": winner,
        "annotator": annotator,
        **texts,
        **more,
    }


def weights(report, prefix=""):
    return np.array([one["weight"] for one in report["annotators"] if one["name"].startswith(prefix)])


def order(report):
    return [model["name"] for model in report["models"]]


def left_out(report):
    return {one["reason"]: one["votes"] for one in report["left_out"]}


class Study:
    """Ten models, m0 the best, with a response to each of 20 prompts. Length has nothing to do with merit."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.merit = -0.35 * np.arange(10) + self.random.normal(0, 0.5, (20, 10))
        self.length = self.random.integers(300, 600, (20, 10)) + 40 * np.arange(10)

    def votes(self, prefix, people, each, choose=None, on=None, **more):
        rows = []
        for number in range(people * each):
            prompt, (a, b) = self.random.integers(20), self.random.choice(10, 2, replace=False)
            if on is not None and on not in (a, b):
                a, b = self.random.permutation([a, on])
            lengths = self.length[prompt, [a, b]]
            fair = 1 if self.random.logistic() < self.merit[prompt, a] - self.merit[prompt, b] else -1
            side = fair if choose is None else choose(a, b, lengths)
            rows.append(vote(prompt, f"m{a}", f"m{b}", side, f"{prefix}-{number % people}", lengths, **more))
        return rows


@cache
def honest_report(seed, longer_is_worse):
    """Rank the first votes that `Study(seed)` gives: 60 each by 20 honest people."""
    study = Study(seed)
    study.length = study.length if longer_is_worse else study.length[:, ::-1]
    return rank(study.votes("honest", 20, 60))


@pytest.mark.parametrize("each", [30, 600])
def test_a_rater_whose_model_really_wins_from_one_column_is_believed(each):
    wins = {"alder": 0.95, "birch": 0.5, "cedar": 0.4}
    rows = [
        vote(n, model, "base", 1 if n < share * each else -1, model)
        for model, share in wins.items()
        for n in range(each)
    ]
    report = rank(rows)
    assert (order(report)[0], report["votes"]) == ("alder", 3 * each)
    assert weights(report).min() >= 0.5


@pytest.mark.parametrize(("raters", "prompts"), [(1, 40), (3, 40), (3, 900)])
def test_raters_who_agree_that_two_models_are_equal_are_believed(raters, prompts):
    report = rank(
        [vote(n, "x", "y", {0: 1, 1: -1}.get(n, 0), f"r{who}") for n in range(prompts) for who in range(raters)]
    )
    assert report["votes"] == raters * prompts
    assert [model["score"] for model in report["models"]] == [0, 0]
    assert not any(one["flags"] for one in report["annotators"])


def test_always_tying_counts_against_someone_where_others_take_sides():
    rows = [vote(n, "x", "y", 0 if who == 2 else (1, -1)[n % 3 == 0], f"r{who}") for n in range(40) for who in range(3)]
    assert [one["flags"] for one in rank(rows)["annotators"]] == [["always_tie"], [], []]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("raters", [1, 2, 5])
def test_picking_the_longer_is_honest_where_it_is_the_better(seed, raters):
    random, rows = np.random.default_rng(seed), []
    for prompt, lengths in enumerate(random.integers(50, 900, (100, 2))):
        sides = np.where(random.random(raters) < 0.95, 1, -1) * (1 if lengths[0] > lengths[1] else -1)
        rows += [vote(prompt, "x", "y", side, f"r{who}", lengths) for who, side in enumerate(sides)]
    assert weights(rank(rows)).min() >= 0.5


@pytest.mark.parametrize("seed", SEEDS)
def test_raters_who_agree_no_more_than_chance_on_equal_models_keep_their_votes(seed):
    sides = np.random.default_rng(seed).choice([1, 0, -1], (2, 300), p=[0.25, 0.5, 0.25])
    sides[1, :100] = sides[0, :100] % 3 - 1
    report = rank([vote(n, "x", "y", side, f"r{who}") for who in range(2) for n, side in enumerate(sides[who])])
    assert report["annotators"][0]["agreement"] < 0.3
    assert (report["votes"], report["left_out"]) == (600, [])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("sign", "lazy", "noise"), [(1, 12, 0), (1, 20, 0.1), (-1, 16, 0), (1, 40, 0.05)])
def test_a_bloc_that_goes_by_length_does_not_become_the_truth(seed, sign, lazy, noise):
    study = Study(seed)
    study.length = study.length if sign > 0 else study.length[:, ::-1]
    honest = study.votes("honest", 20, 60)

    def by_length(a, b, lengths):
        return sign * (1 if lengths[0] > lengths[1] else -1) * (-1 if study.random.random() < noise else 1)

    report = rank(honest + study.votes("lazy", lazy, 60, by_length))
    assert weights(report, "lazy").max() < 0.5
    assert (weights(report, "honest") >= 0.5).mean() >= 0.9
    assert set(order(report)[:3]) == set(order(honest_report(seed, sign > 0))[:3])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("model", "way", "each"), [(7, 1, 3), (7, 1, 15), (1, -1, 3), (8, 1, 1)])
def test_a_swarm_loses_its_votes_on_the_model_that_it_moves(seed, model, way, each):
    study = Study(seed)
    honest = study.votes("honest", 20, 60)
    report = rank(honest + study.votes("swarm", 60, each, lambda a, b, _: way if a == model else -way, on=model))
    assert order(report) == order(honest_report(seed, True))
    assert left_out(report)["swarm"] == 60 * each
    assert {one["name"][:5] for one in report["annotators"] if "swarm" in one["flags"]} == {"swarm"}


def test_a_swarm_is_found_where_everyone_else_is_new_too():
    study = Study(0)
    report = rank(study.votes("new", 300, 4) + study.votes("swarm", 50, 3, lambda a, b, _: 1 if a == 7 else -1, on=7))
    assert order(report).index("m7") >= 5


@pytest.mark.parametrize("seed", SEEDS)
def test_honest_newcomers_keep_their_votes(seed):
    study = Study(seed)
    report = rank(study.votes("honest", 3, 100) + study.votes("new", 300, 3) + study.votes("one", 8, 30, on=0))
    assert "swarm" not in left_out(report)
    assert weights(report, "new").min() >= 0.5


def test_skill_sets_a_weight():
    study = Study(0)
    rows = study.votes("weak", 10, 150)
    study.merit *= 3
    report = rank(rows + study.votes("keen", 10, 150))
    assert weights(report, "weak").mean() < 0.6 < 0.9 < weights(report, "keen").mean()
    assert not any(one["flags"] for one in report["annotators"])


def test_a_quick_vote_on_short_responses_counts():
    rows = [vote(n, "x", "y", 1, "expert", (4, 5), seconds=1.2) for n in range(20)]
    assert rank(rows)["votes"] == 20


def test_quick_votes_on_long_responses_count_if_they_prove_right():
    study = Study(0)
    study.merit *= 2
    rows = study.votes("slow", 5, 80, seconds=20) + study.votes("expert", 1, 80, seconds=2)
    report = rank(rows + study.votes("new", 2, 1, seconds=2) + study.votes("slow", 1, 30, lambda *_: 1, seconds=0.5))
    assert left_out(report)["too_quick"] in range(30, 33)
    assert [one["flags"] for one in report["annotators"] if one["name"] == "expert-0"] == [[]]


def test_a_result_with_no_votes_left_names_the_remedy():
    rows = [vote(n, "x", "y", 1, "hasty", (900, 800), seconds=2) for n in range(20)]
    assert rank(rows)["note"].startswith("No vote counts: 20 cast too quickly. To count them, lower the setting")
    assert rank(rows, min_seconds=1)["votes"] == rank(rows, plain=True)["votes"] == 20
    assert rank(rows, plain=True)["left_out"] == []


def test_a_model_that_drops_out_is_named():
    rows = [vote(n, "x", "y", 1, "ann") for n in range(5)] + [vote(9, "x", "z", 1, "gpt", annotator_kind="model")]
    rows += [vote(10, "w", "w", 1, "ann")]
    report = rank(rows)
    assert left_out(report) == {"judge": 1, "no_rivals": 1}
    assert report["warnings"][0].startswith("Not ranked: w, z. Their votes are left out: 1 by judge models; 1 not")


@pytest.mark.parametrize(("confidence", "share"), [(1, 1), (0.9, 1), (0.6, 2 / 3), (0.45, 1 / 2)])
def test_high_confidence_weighs_as_much_as_none(confidence, share):
    rows = [vote(0, "x", "y", 1, "", confidence=confidence, count=6), vote(1, "x", "y", -1, "", count=round(6 * share))]
    assert [model["score"] for model in rank(rows)["models"]] == [0, 0]


def test_a_start_without_the_bloc_forgets_its_taste():
    for seed in range(6):
        study = Study(seed)
        lazy = study.votes("lazy", 18, 60, lambda a, b, lengths: 1 if lengths[0] < lengths[1] else -1)
        report = rank(study.votes("honest", 22, 60) + lazy)
        assert weights(report, "lazy").max() < 0.5 <= np.median(weights(report, "honest"))


@pytest.mark.parametrize(("accounts", "each"), [(100, 12), (150, 8)])
def test_a_bloc_of_many_small_accounts_is_no_layout_of_the_file(accounts, each):
    study = Study(0)
    report = rank(study.votes("honest", 20, 60) + study.votes("lazy", accounts, each, lambda *_: 1))
    assert (weights(report, "lazy") < 0.5).mean() > 0.9
    assert weights(report, "honest").min() >= 0.5


@pytest.mark.parametrize("seed", SEEDS)
def test_partisans_are_found_together_where_none_can_be_alone(seed):
    study = Study(seed)
    honest = study.votes("honest", 40, 30)
    fans = [
        row | {"winner": {row["model_a"]: "a", row["model_b"]: "b"}.get("m8", row["winner"])}
        for row in study.votes("fan", 30, 20)
    ]
    fair, swayed, shown = (
        next(model["score"] for model in report["models"] if model["name"] == "m8")
        for report in (rank(honest), rank(honest + fans, plain=True), rank(honest + fans))
    )
    assert swayed - fair > 0.9
    assert shown == pytest.approx(fair, abs=0.35)


@pytest.mark.parametrize(("people", "each", "accounts", "pushes"), [(900, 1, 50, 3), (250, 5, 150, 1)])
def test_a_swarm_is_found_among_accounts_of_another_size(people, each, accounts, pushes):
    study = Study(0)
    swarm = study.votes("swarm", accounts, pushes, lambda a, b, _: 1 if a == 7 else -1, on=7)
    assert left_out(rank(study.votes("new", people, each) + swarm))["swarm"] >= accounts * pushes


@pytest.mark.parametrize("raters", [2, 4])
def test_raters_with_prompts_of_their_own_may_find_different_winners(raters):
    rows = [
        vote(f"{who}-{n}", "coder", "poet", 1 if (n % 7 > 0) == (who == 0) else -1, f"r{who}")
        for who in range(raters)
        for n in range(210)
    ]
    assert weights(rank(rows)).tolist() == [1] * raters


def test_quick_ties_count_where_the_others_tie_too():
    rows = [vote(n, "x", "y", 0, f"r{who}", seconds=2 if n > 20 else 10) for n in range(60) for who in range(3)]
    assert rank(rows)["votes"] == 180


def test_a_lone_experts_own_record_vouches_for_their_quick_votes():
    study = Study(0)
    study.merit *= 2
    assert rank(study.votes("expert", 1, 200, seconds=20) + study.votes("expert", 1, 100, seconds=1.5))["votes"] == 300


def with_a_team(seed, *, really_loses, outsiders, accounts=4, category=True, label=None):
    """`new` leads on 400 prompts. On 100 more a team says that it loses, and `outsiders` vote there too."""
    random, rows = np.random.default_rng(seed), []
    for prompt in range(500):
        theirs, luck = prompt >= 400, random.normal()
        said = {"category": "safety" if theirs else f"c{prompt % 4}"} if category else {}
        crowd = ("crowd", 12, outsiders if theirs else 3, -1.3 if theirs and really_loses else 1.2)
        for name, people, each, lead in (crowd, ("team", accounts, 3 * theirs, -1.3)):
            for who in random.choice(people, each, replace=False):
                side, pair = 1 if random.logistic() < lead + luck else -1, ("new", "old")
                flip, own = -1 if prompt % 2 else 1, {} if label is None or name == "crowd" else {"category": label}
                rows.append(vote(prompt, *pair[::flip], side * flip, f"{name}-{who}", **said | own))
    return rank(rows)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("team", [{}, {"outsiders": 1}, {"accounts": 30}, {"category": False}])
def test_a_team_that_finds_a_loss_on_its_own_prompts_is_believed(seed, team):
    report = with_a_team(seed, really_loses=True, **{"outsiders": 0} | team)
    assert min(weights(report, "team").mean(), weights(report, "crowd").mean()) > 0.75
    assert report["left_out"] == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("team", [{}, {"category": False}, {"label": ""}, {"label": "their own"}])
def test_a_bloc_is_not_believed_against_outsiders_whom_it_outnumbers_on_its_prompts(seed, team):
    report = with_a_team(seed, really_loses=False, outsiders=1, **team)
    assert weights(report, "team").max() < 0.5 < 0.85 < weights(report, "crowd").mean()
