"""Ranked lists, and the round trip of all that a judgment can hold. All votes here are invented."""

from datetime import timedelta
from itertools import combinations

import pytest

from annotations.leasing import lease_next
from annotations.voting import Vote, cast_vote
from support.crowd import new_annotator
from support.rows import row
from tiebreak.projects.configuration import configure

RANKS = {"bronze": 4, "gold": 1, "silver": 2, "argent": 2}
CONTAINERS = ("jsonl", "csv", "parquet")


def implied(ranks=RANKS, key="a", **more):
    """Return the votes of one ranking."""
    return [
        row(response_a=f"{a} says", response_b=f"{b} says", model_a=a, model_b=b)
        | {"winner": "a" if ranks[a] < ranks[b] else "b" if ranks[a] > ranks[b] else "tie"}
        | {"ranking": key * 32, "annotator": "annotator-1", "time": 1700000000, "category": "code", **more}
        for a, b in combinations(ranks, 2)
    ]


def ranks_of(listed):
    return {one["model"]: one["rank"] for one in listed["responses"]}


def test_a_ranking_is_listed_whole_and_its_pairs_are_marked(load, export, card):
    load([*implied(), row(1, winner="a"), *implied(key="b", annotator="annotator-2", purpose="repeat")])
    [listed] = export("rankings")
    assert list(ranks_of(listed).items()) == [("gold", 1), ("silver", 2), ("argent", 2), ("bronze", 4)]
    assert (listed["responses"][0]["text"], listed["annotator"]) == ("gold says", "annotator-1")
    assert len(export("dpo")) == 6
    for name in ("arena", "pairs"):
        assert [one["ranking"] for one in export(name)] == [*[listed["ranking"]] * 6, None]
    assert "Rankings among them: 1, which imply 6 of the votes." in card("dpo")
    load([implied(purpose="ruling", winner="a", ranking=None)[0]])
    assert [ranks_of(one) for one in export("rankings")] == [RANKS]


def test_a_collected_ranking_is_listed_as_it_was_last_given(project, load, export):
    configure(project, {"task": "rank", "gold_rate": 0}, actor="test")
    load(
        [{"prompt": "Best?", "responses": [{"text": f"Answer {at}.", "model": name} for at, name in enumerate(RANKS)]}]
    )
    annotator = new_annotator(project)
    task, _ = lease_next(annotator)
    # A vote that is cast too quickly carries no weight.
    task.served -= timedelta(minutes=2)
    task.save()
    cast_vote(annotator, task, Vote(ranks=[1, 2, 3, 4]))
    ranks = [RANKS[one.model] for one in task.responses]
    cast_vote(annotator, task, Vote(ranks=ranks, reason="Clearer."))
    [listed] = export("rankings")
    assert (ranks_of(listed), listed["reason"], listed["annotator"]) == (RANKS, "Clearer.", "annotator-1")


@pytest.mark.parametrize("ending", CONTAINERS)
def test_rankings_import_again_to_the_same_rankings(load, command, export, tmp_path, ending):
    load([*implied(metadata={"k": 1}), *implied({"gold": 2, "silver": 1, "tin": 3}, "b", annotator="annotator-2")])
    path = tmp_path / f"ranked.{ending}"
    command("export", "study", "--format", "rankings", "-o", path)
    assert command("import", "study", path)["added"] == 0
    command("import", "copy", path)
    copied, listed = export("rankings", slug="copy"), export("rankings")
    assert copied == [one | {"weight": pytest.approx(one["weight"], abs=0.01)} for one in listed]
    assert len(export("judgments", slug="copy")) == 9


@pytest.mark.parametrize("ending", CONTAINERS)
def test_judgments_carry_criteria_rankings_and_rewrites(load, command, export, tmp_path, ending):
    load(
        [
            *implied(),
            row(1, preference=-2, criteria={"safety": 1, "tone": 0}, rewrite="=Better.", review="accepted"),
            row(2, winner="tie", rewrite="Other.", rewritten="a", review="rejected"),
            row(3, criteria={"safety": -3}, annotator="judge", annotator_kind="model"),
        ]
    )
    listed = export("judgments")
    assert [one["ranking"] for one in listed[5:7]] == ["a" * 32, None]
    assert [[one[name] for name in ("criteria", "rewrite", "rewritten", "review")] for one in listed[6:]] == [
        [{"safety": 1, "tone": 0}, "=Better.", "b", "accepted"],
        [None, "Other.", "a", "rejected"],
        [{"safety": -3}, None, None, None],
    ]
    path = tmp_path / f"votes.{ending}"
    command("export", "study", "--format", "judgments", "-o", path)
    assert command("import", "study", path)["added"] == 0
    command("import", "copy", path)
    assert export("judgments", slug="copy") == listed


def test_two_rankings_that_share_a_pair_both_stay_whole(load, export):
    for names in ("abc", "abd"):
        responses = [{"text": name, "model": name, "rank": rank} for rank, name in enumerate(names, 1)]
        load([{"prompt": "Best?", "responses": responses, "annotator": "annotator-1"}])
    assert [ranks_of(one) for one in export("rankings")] == [{"a": 1, "b": 2, "c": 3}, {"a": 1, "b": 2, "d": 3}]


def test_a_missing_vote_is_never_listed_as_a_tie(load, command):
    load(implied()[1:])
    report = command("export", "study", "--format", "rankings", "--dry-run")
    assert (report["rows"], report["dropped"]["incomplete"]) == (0, 1)
