import random

import pytest
from django.core.management import CommandError
from django.db import connection

from annotations import adjudication
from annotations.leasing import annotator_for, lease_next
from annotations.models import Annotator, Comparison, Gold, Judgment, Response
from support.crowd import new_annotator, vote_on_next
from support.results import exported
from support.rows import row
from tiebreak.projects.members import add_member, change_member


def log(texts):
    chance, rows = random.Random(1), []
    for number in range(150):
        prompt, models = chance.randrange(4), chance.sample(["old", "new", "third", "fourth"], 2)
        said = {f"response_{side}": f"{len(model)} letters" for side, model in zip("ab", models, strict=True)}
        vote = {
            "preference": chance.randint(-2, 3),
            "annotator": chance.choice(["Ann", "ann", "bob", None]),
            "id": number,
        }
        rows.append(
            {
                "model_a": models[0],
                "model_b": models[1],
                **vote,
                **({"prompt": f"Q{prompt}", **said} if texts else {"prompt_id": prompt}),
            }
        )
    return rows


def renamed(rows, old, new):
    return [{field: new if value == old else value for field, value in one.items()} for one in rows]


@pytest.mark.parametrize("texts", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "flags"),
    [("old", "fresh", ()), ("old", "new", ()), ("Ann", "Anne", ("--annotator",)), ("Ann", "ann", ("--annotator",))],
)
def test_a_rename_gives_the_project_that_the_right_name_would_have(
    project, load, command, jsonl, tmp_path, texts, old, new, flags
):
    load(rows := log(texts))
    command("import", "right", jsonl(renamed(rows, old, new)))
    preview = command("rename", "study", old, new, *flags, "--dry-run")
    assert not project.aliases.exists()
    report = command("rename", "study", old, new, *flags)
    assert (report["merged"], report["votes"]) == (new in ("new", "ann"), preview["votes"])
    ours, right = (command("leaderboard", slug)["models"] for slug in ("study", "right"))
    assert ours == [pytest.approx(model, abs=1e-3) for model in right]
    for model, columns in (
        (Response, ("key", "text_hash")),
        (Comparison, ("key", "votes", "wanted")),
        (Annotator, ("name",)),
    ):
        ours, right = (
            sorted(model.objects.filter(project__slug=slug).values_list(*columns)) for slug in ("study", "right")
        )
        assert ours == right
    assert load(rows)["added"] == load(renamed(rows, old, new), "--identical", "same")["added"] == 0
    assert project.audit_entries.filter(subject=old, details__new=new).count() == 1
    connection.check_constraints()


def test_new_votes_under_any_old_name_join_the_model(load, command):
    load([row(1), row(1, winner="a", annotator="x")])
    for old, new in (("model-alpha", "second"), ("second", "third")):
        command("rename", "study", old, new)
    assert load([row(1)])["added"] == 0
    report = load([row(1, winner="a", annotator="y"), row(1, model_a="second", winner="a", annotator="z")])
    assert "The model 'second' is now called 'third' (rows: 1)" in report["notes"]
    assert Comparison.objects.get().votes == 3
    command("rename", "study", "third", "model-alpha")
    assert load([row(1), row(1, model_a="third")])["added"] == 0


def test_a_merge_turns_votes_gold_and_rulings_with_their_comparison(project, load, command, tmp_path):
    turned = row(
        response_a="Second answer to 0.", response_b="First answer to 0.", model_a="model-beta", model_b="typo"
    )
    load([row(), turned])
    voter = new_annotator(project)
    for _ in range(2):
        vote_on_next(voter)
    seen = [one.assignment.left.text for one in Judgment.objects.order_by("pk")]
    adjudication.rule(Comparison.objects.latest("pk"), "a", actor="test")
    load([turned | {"winner": "a"}], "--kind", "gold")
    command("rename", "study", "typo", "model-alpha")
    votes = Judgment.objects.votes().order_by("pk")
    assert [(one.assignment.left.text, one.shown_preference) for one in votes] == [(text, 2) for text in seen]
    assert (Comparison.objects.count(), Gold.objects.get().direction, Judgment.objects.rulings().get().winner) == (
        1,
        -1,
        "b",
    )


def test_a_merged_row_stays_as_long_as_either_import_does(load, command):
    first, second = (load([row(model_a=name)])["batch"] for name in ("model-alpha", "typo"))
    command("rename", "study", "typo", "model-alpha")
    command("retract", "study", first)
    assert Comparison.objects.get().batch_id == second


def test_an_undo_brings_rows_back_under_todays_names(load, command):
    load([row(1, winner="a", annotator="x")])
    command("retract", "study", batch := load([row(2, winner="a", annotator="x")])["batch"])
    command("rename", "study", "model-alpha", "omega")
    command("rename", "study", "x", "y", "--annotator")
    command("retract", "study", batch, "--undo")
    assert set(Judgment.objects.values_list("comparison__response_a__model", "annotator__name")) == {("omega", "y")}
    assert load([row(2, model_a="omega")])["added"] == 0


def test_a_member_keeps_their_votes_under_a_new_name(project, load, command):
    load([row(1, winner="a", annotator="ann"), row(2, winner="a", annotator="A. N.")])
    member = add_member(project, "ann", "annotator", actor="test")
    command("rename", "study", "ann", "A. N.", "--annotator")
    assert annotator_for(member) == Annotator.objects.get()
    assert lease_next(annotator_for(member))[0] is None


def test_two_accounts_merge_once_one_has_lost_its_access(project, load, command):
    load([row()])
    first, second = (new_annotator(project, name) for name in ("first", "second"))
    for voter in (first, second):
        vote_on_next(voter)
    with pytest.raises(CommandError, match="End the access of one"):
        command("rename", "study", "first", "second", "--annotator")
    change_member(second.member, role="annotator", is_active=False, actor="test")
    command("rename", "study", "first", "second", "--annotator")
    assert (annotator_for(first.member).judgments.count(), Comparison.objects.get().votes) == (2, 1)


def test_anonymising_forgets_old_names_and_retracted_copies(project, load, command):
    first, second = (load([row(n, winner="a", annotator="Old Name", reason="By Old Name")])["batch"] for n in (1, 2))
    command("retract", "study", first)
    command("rename", "study", "Old Name", "New Name", "--annotator")
    command("anonymise", "study", "New Name")
    command("retract", "study", second)
    command("retract", "study", first, "--undo")
    assert "Name" not in str([*Judgment.objects.values_list("annotator__name", "reason"), *project.aliases.all()])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("nobody", "x"), r"no model 'nobody' \(models: model-alpha, model-beta\)"),
        (("model-alpha", " "), "Give a new name"),
        (("model-alpha", "m" * 201), "longer than 200"),
        (("x", "judge", "--annotator"), "a person and the other a judge"),
        (("out", "x", "--annotator"), "Only one of them is excluded"),
    ],
)
def test_a_rename_that_cannot_be_right_is_refused(load, command, arguments, cause):
    load(
        [row(winner="a", annotator=name, annotator_kind="model" * (name == "judge")) for name in ("x", "out", "judge")]
    )
    command("curate", "study", "out", "--decision", "exclude", "--reason", "Spam")
    with pytest.raises(CommandError, match=cause):
        command("rename", "study", *arguments)


def test_a_judge_that_was_imported_as_a_person_leaves_the_results(project, load, command, tmp_path):
    load(rows := [row(number, winner="a", annotator=name) for number in range(4) for name in ("x", "gpt")])
    assert command("curate", "study", "gpt", "--kind", "model", "--preview")["votes"] == 4
    assert command("leaderboard", "study")["votes"] == 8
    assert command("curate", "study", "gpt", "--kind", "model")["changed"] == ["gpt"]
    assert command("leaderboard", "study")["votes"] == len(exported(command, tmp_path, "arena")) == 4
    assert set(Comparison.objects.values_list("votes", flat=True)) == {1}
    assert load(rows)["added"] == 0
    command("curate", "study", "gpt", "--kind", "human")
    assert command("leaderboard", "study")["votes"] == 8
    assert project.audit_entries.filter(action="changed annotator's kind").count() == 2


def test_a_corrected_kind_outlasts_the_retraction(load, command):
    batch = load(rows := [row(winner="a", annotator=name) for name in ("x", "gpt")])["batch"]
    command("curate", "study", "gpt", "--kind", "model")
    command("retract", "study", batch)
    load(rows)
    assert command("leaderboard", "study")["votes"] == 1


def test_a_merge_of_models_warns_of_votes_that_it_doubles(load, command):
    load([row(number, winner="a", annotator="x", model_a=name) for number in range(3) for name in ("typo", "right")])
    load([row(3, winner="a", annotator="x", model_a="typo")])
    [note] = command("rename", "study", "typo", "right", "--dry-run")["notes"]
    assert "also cast under the other name: 3." in note


def test_the_old_file_adds_nothing_after_two_names_are_swapped(load, command):
    load(rows := [row(1, winner="a", annotator="x"), row(2)])
    for old, new in (("model-alpha", "spare"), ("model-beta", "model-alpha"), ("spare", "model-beta")):
        command("rename", "study", old, new)
    assert load(rows)["added"] == 0
    load([row(2, winner="a", annotator="y"), row(3)])
    assert list(Comparison.objects.order_by("pk").values_list("response_a__model", "votes")) == [
        ("model-beta", 1),
        ("model-beta", 1),
        ("model-alpha", 0),
    ]


def test_a_wrong_merge_is_mended_by_freeing_the_name_and_importing_again(load, command):
    batch = load(rows := [row(winner="a", annotator="x")])["batch"]
    command("rename", "study", "model-alpha", "model-beta")
    command("retract", "study", batch)
    command("rename", "study", "model-alpha", "model-alpha")
    load(rows)
    assert [one["name"] for one in command("leaderboard", "study")["models"]] == ["model-alpha", "model-beta"]
