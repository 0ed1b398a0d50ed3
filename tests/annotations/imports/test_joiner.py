"""Rows of one response, joined by prompt across rows, files and imports."""

import json
from operator import itemgetter

import pytest
from django.core.management import CommandError

from annotations.models import Comparison, Judgment, Prompt, Response
from learning import rank
from tiebreak.files.options import ImportOptions
from tiebreak.files.readers import Source
from tiebreak.files.uploads import preview

QUESTIONS = ["Capital of France?", "Hello"]


def outputs(model, **more):
    return [{"instruction": one, "output": f"{model} on {one}", "generator": model, **more} for one in QUESTIONS]


def pairs():
    """List the models of the comparisons that wait for votes on the first question."""
    waiting = Comparison.objects.filter(prompt__text=QUESTIONS[0], wanted__gt=0)
    return sorted("-".join(sorted(pair)) for pair in waiting.values_list("response_a__model", "response_b__model"))


def winners():
    votes = Judgment.objects.values_list("comparison__response_a__model", "comparison__response_b__model", "preference")
    return sorted(a if sign > 0 else b if sign else "tie" for a, b, sign in votes)


@pytest.fixture
def together(project, command, tmp_path):
    def load(*files, flags=()):
        paths = [tmp_path / f"part{number}.json" for number in range(len(files))]
        for path, rows in zip(paths, files, strict=True):
            path.write_text(json.dumps(rows))
        return command("import", "study", *paths, *flags)

    return load


def test_files_are_joined_by_prompt_and_only_once(together):
    files = outputs("elm"), outputs("fir")[::-1]
    counts = itemgetter("added", "duplicates", "comparisons")
    assert counts(together(*files, flags=["--dry-run"])) == (4, 0, 2)
    assert not Response.objects.exists()
    assert counts(together(*files)) == (4, 0, 2)
    assert counts(together(*files)) == (0, 4, 0)
    found = Comparison.objects.values_list("prompt__text", "response_a__text", "response_b__text")
    assert set(found) == {(one, f"elm on {one}", f"fir on {one}") for one in QUESTIONS}


@pytest.mark.parametrize(("gone", "left"), [(0, "fir-oak"), (1, "elm-oak"), (2, "elm-fir")])
def test_a_retraction_takes_a_models_comparisons_with_it(load, command, gone, left):
    batch = [load(outputs(model))["batch"] for model in ("elm", "fir", "oak")][gone]
    assert pairs() == ["elm-fir", "elm-oak", "fir-oak"]
    command("retract", "study", batch)
    assert (pairs(), Response.with_hidden.count()) == ([left], 4)
    command("retract", "study", batch, "--undo")
    assert pairs() == ["elm-fir", "elm-oak", "fir-oak"]


def test_a_response_stays_while_any_import_brings_it(load, command):
    first, other, again = (load(outputs(model))["batch"] for model in ("elm", "fir", "elm"))
    command("retract", "study", first)
    assert pairs() == ["elm-fir"]
    for batch in (again, other):
        command("retract", "study", batch)
    assert not Prompt.with_hidden.exists()


def test_a_comparison_with_a_vote_outlives_its_response_and_reopens_with_it(project, load, command):
    batch, _ = (load(outputs(model))["batch"] for model in ("elm", "fir"))
    comparison = Comparison.objects.get(prompt__text=QUESTIONS[0])
    Judgment.objects.create(project=project, comparison=comparison, key="0" * 32, preference=3)
    command("retract", "study", batch)
    assert (pairs(), Comparison.objects.get()) == ([], comparison)
    load(outputs("elm"))
    assert (pairs(), Comparison.objects.count()) == (["elm-fir"], 2)


def test_retracting_scores_leaves_the_comparisons_that_other_imports_make(load, command):
    load(outputs("elm") + outputs("fir"))
    batch = load(outputs("elm", score=2) + outputs("fir", score=1))["batch"]
    command("retract", "study", batch)
    assert (pairs(), winners(), Comparison.objects.filter(votes=0).count()) == (["elm-fir"], [], 2)
    command("retract", "study", batch, "--undo")
    assert winners() == ["elm", "elm"]


def test_a_large_pool_starts_with_a_ring(load):
    load([row for number in range(7) for row in outputs(f"m{number}")])
    assert len(pairs()) == 7


def test_scores_make_votes_across_files_for_each_annotator(together):
    files = (
        outputs("elm", score=5, rater="ann") + outputs("elm", score=1, rater="bo"),
        outputs("fir", score=2, rater="ann") + outputs("fir", score=1, rater="bo"),
    )
    assert [together(*order)["votes"] for order in (files, files[::-1])] == [4, 0]
    assert winners() == ["elm", "elm", "tie", "tie"]
    assert rank([*files[0], *files[1]], plain=True)["models"][0]["name"] == "elm"


def test_a_score_with_nothing_to_compare_it_to_is_noted(load):
    report = load(outputs("elm", score=5))
    assert any("Import the files together" in note for note in report["notes"])
    assert ["score (highest wins)", "5"] in report["examples"][0]["read_as"]


def test_renames_and_erasures_hold_for_a_second_import(load, command):
    rows = outputs("elm", score=5) + outputs("fir", score=2)
    load(rows)
    command("rename", "study", "elm", "ash")
    command("erase", "study", "--containing", "Hello", "--yes")
    report = load(rows)
    assert (report["added"], report["erased"], winners(), pairs()) == (0, 2, ["ash"], ["ash-fir"])


@pytest.mark.parametrize("wrap", [str, lambda text: {"content": text}])
@pytest.mark.parametrize("at_once", [True, False])
def test_answers_find_their_questions_by_id(together, wrap, at_once):
    questions = [{"question_id": 81, "category": "places", "turns": [wrap(QUESTIONS[0]), wrap("Why?")]}]
    answers = [
        {"question_id": 81, "model_id": model, "choices": [{"index": 0, "turns": [wrap(model), wrap("So.")]}]}
        for model in ("elm", "fir")
    ]
    with pytest.raises(CommandError, match="no prompt has the prompt_id '81'"):
        together(answers)
    for files in [(answers, questions)] if at_once else [(questions,), (answers,)]:
        together(*files)
    assert (pairs(), Prompt.objects.get().category) == (["elm-fir"], "places")


def promptfoo(model, score):
    return {
        "provider": {"id": model, "label": ""},
        "prompt": {"raw": "Q"},
        "response": {"output": model},
        "score": score,
    }


def mt_bench(model, score):
    judged = {"judge": ["judge", "single-v1"], "user_prompt": "Rate it.", "judgment": "Fine.", "turn": 1}
    return {"question_id": 81, "model": model, "score": score, **judged}


def arena_hard(model, score):
    chat = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": {"answer": model}}]
    return {"uid": "u1", "model": model, "messages": chat, "score": score}


@pytest.mark.parametrize(
    "rows",
    [
        [promptfoo("elm", 1), promptfoo("fir", 0), promptfoo("oak", 0) | {"response": {"error": "Timed out"}}],
        [mt_bench("elm", 9), mt_bench("fir", 4), mt_bench("oak", -1)],
        [arena_hard("elm", 1), arena_hard("fir", 0)],
    ],
)
def test_other_tools_results_are_read_without_their_errors(load, rows):
    load(rows)
    assert winners() == ["elm"]


def test_the_upload_page_previews_them(project, jsonl):
    found = preview(project, Source.named(str(jsonl(outputs("elm", score=5)))), ImportOptions())
    assert found.header == ["prompt", "response", "model", "score"]
    assert found.rows[1]["cells"] == ["Hello", "elm on Hello", "elm", "5"]


def test_two_columns_that_could_decide_are_refused(load):
    rows = outputs("elm", score=5, rank=2) + outputs("fir", score=2, rank=1)
    with pytest.raises(CommandError, match="--map score=score or --map rank=rank"):
        load(rows)
    load(rows, "--map", "rank=rank")
    assert winners() == ["fir", "fir"]


def graded(prompt, model, score):
    return {"prompt": prompt, "response": f"{model} says", "model": model, "score": score}


@pytest.mark.parametrize("spellings", [("A b?", "A\u00a0b?"), ("A\u00a0b?", "A b?"), ("A\u00a0b?", "\uff21 b?")])
def test_a_no_break_space_does_not_part_a_prompts_responses(load, spellings):
    rows = [graded(spellings[0], "elm", 2), graded(spellings[1], "fir", 1)]
    assert "no-break spaces" in " ".join(load(rows)["notes"])
    assert ([one.text for one in Prompt.objects.all()], winners()) == ([spellings[0]], ["elm"])
    assert (load(rows)["added"], winners()) == (0, ["elm"])
    assert [model["name"] for model in rank(rows)["models"]] == ["elm", "fir"]


def test_a_later_file_joins_the_stored_prompt_despite_a_no_break_space(load):
    load(outputs("elm"))
    load([row | {"instruction": row["instruction"].replace(" ", "\u00a0")} for row in outputs("fir")])
    assert (pairs(), Prompt.objects.count()) == (["elm-fir"], 2)
