import json
import random

import pytest
from django.core.management import CommandError

from annotations.curation import decide
from annotations.gold.questions import promote
from annotations.models import Annotator, Comparison, Gold
from support.crowd import new_annotator
from support.rows import row


@pytest.fixture
def export(command, tmp_path):
    def rows(slug, *flags):
        command("export", slug, "--format", "judgments", "-o", tmp_path / "out.jsonl", *flags)
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    return rows


def test_a_judge_fills_no_places(load):
    load([row(winner="a"), row(winner="b", annotator="judge-2")], "--annotator-kind", "model", "--annotator", "judge")
    assert set(Annotator.objects.values_list("name", "kind")) == {("judge", "model"), ("judge-2", "model")}
    assert Comparison.objects.get().votes == 0


def test_a_name_is_a_person_or_a_model(project, load):
    new_annotator(project, "person")
    load([row(winner="a", annotator="judge", annotator_kind="model")])
    for rows, flags, cause in [
        ([row(winner="a", annotator="judge")], (), "line 1: 'judge' is a judge model"),
        ([row(winner="a", annotator="person")], ("--model-labelled",), "line 1: 'person' is a person"),
        ([row(winner="a")], ("--model-labelled",), "--annotator NAME"),
        ([row(winner="a", annotator_kind="robot")], (), "person or model"),
        ([row(winner="a")], ("--kind", "gold", "--model-labelled"), "have no annotator_kind"),
    ]:
        with pytest.raises(CommandError, match=cause):
            load(rows, *flags)


def test_the_export_imports_again_to_the_same_results(project, load, command, export, jsonl):
    chance = random.Random(1)
    votes = [
        row(n, preference=chance.choice([3, 2, 1, -1]) if n else 2, annotator=f"annotator-{who}", model_b=f"m{n % 3}")
        for n in range(15)
        for who in range(5)
    ]
    load([row(90, winner="a", reason="Because.")], "--kind", "gold")
    others = [
        row(90, winner="b", annotator="annotator-1", purpose="gold"),
        votes[11] | {"purpose": "repeat"},
        votes[5] | {"preference": -3, "annotator": None, "purpose": "ruling"},
        votes[20] | {"annotator": "judge", "annotator_kind": "model"},
        votes[25] | {"annotator": "hasty", "seconds": 0.2},
    ]
    load(votes + others)
    promote(project, [Comparison.objects.get(prompt__text="Question 0?").pk], actor="test")
    decide(project, Annotator.objects.filter(name="annotator-4"), "exclude", actor="test", reason="A test")
    rows = export("study")
    assert (len(rows), len(export("study", "--include-excluded"))) == (65, 80)
    assert [(one["purpose"], one["quality"], one["weight"], one["annotator_kind"]) for one in rows[-5:]] == [
        ("gold", "failed_gold", 0, "person"),
        ("repeat", "high", 0, "person"),
        ("ruling", "high", 1, None),
        ("vote", "high", 0, "model"),
        ("vote", "low", 0, "person"),
    ]
    assert {one["weight"] for one in rows[4:8]} == {0}
    assert rows[8]["weight"] == Annotator.objects.get(name="annotator-0").profile.weight > 0

    command("import", "copy", jsonl(rows))
    assert export("copy") == rows
    assert command("leaderboard", "copy")["models"] == command("leaderboard", "study")["models"]
    assert set(Gold.objects.filter(project__slug="copy").values_list("source", flat=True)) == {"imported", "promoted"}
    assert Comparison.objects.filter(project__slug="copy", wanted=0).count() == 3
    assert load(rows)["added"] == 0
    with pytest.raises(CommandError, match=r"line 1: the comparison, .* has another ruling"):
        load([others[2] | {"preference": 3}])


def test_a_row_without_a_vote_can_still_make_gold(load):
    load([row(gold={"winner": "b", "explanation": "It is right."})])
    assert Gold.objects.values_list("direction", "explanation").get() == (-1, "It is right.")
