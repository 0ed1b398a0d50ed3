"""Verdicts in words, signs and numbers, which `import` and `rank` must read alike."""

import csv
import json

import pytest
from django.core.management import CommandError

from annotations.formats.verdicts import Scale, Verdict, read_phrase
from annotations.models import Judgment
from learning import rank
from tiebreak.admin.display import for_page
from tiebreak.errors import BadInput
from tiebreak.files.admin import ReviewForm
from tiebreak.jobs.worker import run

MODELS = {"model_a": "ash", "model_b": "elm"}


def stored():
    return list(Judgment.objects.order_by("pk").values_list("preference", flat=True))


@pytest.fixture
def sheet(tmp_path):
    def write(rows):
        with (path := tmp_path / "sheet.csv").open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return path

    return write


@pytest.mark.parametrize(
    ("phrase", "preference"),
    [
        *(("A is much better", 3), ("B is a bit better", -1), ("A a lot better", 3), ("Strongly prefer B", -3)),
        *(("Response 2 is slightly better than Response 1", -1), ("Left is much worse", -3), ("PREFER_A", 2)),
        *(("StronglyPreferA", 3), ("Slightly B", -1), ("I prefer the first to the second", 2), ("No preference", 0)),
        *(("About the same", 0), ("Both are equally good", 0), ("A>>B", 3), ("[[B>A]]", -2), ("A << B", -3)),
        *(("A=B", 0), ("Model B > Model A", -2)),
    ],
)
def test_words_and_signs_keep_their_strength(phrase, preference):
    assert read_phrase(phrase) == Verdict.graded(preference)


@pytest.mark.parametrize("phrase", ["A is not better", "Much better", "A>A", "A>=B", "1>2", "A or B", "2 is better"])
def test_a_phrase_that_leaves_doubt_is_no_verdict(phrase):
    assert read_phrase(phrase) is None


@pytest.mark.parametrize("option", ["a=1", "a=1,b=1", "1..5", "a=1,b=x", "a=1,b=2,a=3", "a=1,b=2,c=3", "a=1,b=nan"])
def test_a_bad_scale_is_refused(option):
    with pytest.raises(BadInput, match="--scale must give"):
        Scale.parse(option)


@pytest.mark.parametrize("more", [{}, {"prompt": "Q"}], ids=["bare", "rich"])
@pytest.mark.parametrize(
    ("column", "cells", "options", "preferences"),
    [
        ("preference", [-3, 2, 0, -1], {"scale": "a=-3,b=3"}, [3, -2, 0, 1]),
        ("label", [1, 2, 3, 4, 1], {"scale": "a=1,b=5"}, [3, 1, 0, -1, 3]),
        ("preference", [1.01, 1.49, 1.5, 2, 0], {"scale": "a=1,b=2,tie=0"}, [3, 1, 0, -3, 0]),
        ("preference", [1, 2, 2], {"winners": "1=a,2=b"}, [3, -3, -3]),
        ("preference", [-1] * 250 + ["A is much better"], {}, [-1] * 250 + [3]),
        ("verdict", ["A>>B", "B>A", "A=B", "ash", "B is slightly better"], {}, [3, -2, 0, 3, -1]),
        ("verdict", ["Great", "Poor", "Meh"], {"winners": "great=3,poor=-1,meh=tie"}, [3, -1, 0]),
        ("verdict", ["A>B", "A=B"], {"winners": "A>B=a,A=B=tie"}, [3, 0]),
    ],
)
def test_import_and_rank_read_a_verdict_alike(command, sheet, more, column, cells, options, preferences):
    rows = [MODELS | more | {column: cell} for cell in cells]
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    command("import", "study", path := sheet(rows), *flags)
    assert stored() == preferences
    scores = [
        {model["name"]: model["score"] for model in report["models"]}
        for report in (command("rank", path, *flags), rank(rows, **options), command("leaderboard", "study"))
    ]
    assert scores[0] == pytest.approx(scores[2], abs=1e-4)
    assert scores[1] == pytest.approx(scores[2], abs=1e-4)


@pytest.mark.parametrize("column", ["overall_preference", "preference_strength"])
def test_a_sign_is_never_guessed(load, jsonl, column):
    pair = {"response1": "one", "response2": "two", "model1": "ash", "model2": "elm"}
    rows = [{"prompt": f"Q{grade}", **pair, column: grade} for grade in (-3, 2, 0)]
    both = rf"--map preference={column} --scale a=-3,b=3 if .* --scale a=3,b=-3 if"
    for flags in ([], ["--map", f"preference={column}"]):
        with pytest.raises(CommandError, match=both):
            load(rows, *flags)
    with pytest.raises(BadInput, match=both):
        rank(jsonl(rows))
    load(rows, "--map", f"preference={column}", "--scale", "a=-3,b=3")
    assert stored() == [3, -2, 0]


def test_skipping_bad_rows_does_not_misread_another_scale(load):
    rows = [MODELS | {"preference": grade} for grade in range(1, 8)]
    with pytest.raises(CommandError, match=r"runs from 1 to 7, .* --scale a=1,b=7"):
        load(rows, "--skip-bad")
    with pytest.raises(CommandError, match="line 6: 6 is outside the scale a=1,b=5"):
        load(rows, "--scale", "a=1,b=5")


def test_grades_that_may_be_codes_or_have_another_sign_get_a_note(load):
    codes = [MODELS | {"preference": code} for code in (1, 2)]
    assert "--winners 1=a,2=b" in load(codes)["notes"][0]
    assert "--winners 1=a,2=b" in rank(codes)["notes"][0]
    assert "--scale a=-3,b=3" in load([{"left": "ash", "right": "elm", "preference": -2}])["notes"][0]


def test_alpaca_eval_needs_no_option(load, jsonl):
    pair = {"output_1": "one", "generator_1": "ash", "output_2": "two", "generator_2": "elm"}
    rows = [{"instruction": f"Q {grade}", **pair, "preference": grade} for grade in (1.99, 2, 1.5, 0, 1.4)]
    load(rows)
    assert stored() == [-3, -3, 0, 0, 1]
    assert rank(jsonl(rows))["models"][0]["name"] == "elm"


def test_a_verdict_may_name_a_column_or_repeat_the_text(load):
    load([{"prompt": "Q", "text_a": "one", "text_b": "two", "preferred_text": said} for said in ("text_b", "one")])
    rows = [{"prompt": "R", "response_0": "one", "response_1": "two", "winner": f"response_{n}"} for n in (0, 1)]
    load(rows, "--map", "response_a=response_0", "--map", "response_b=response_1")
    assert stored() == [-3, 3, 3, -3]


def test_a_models_name_beats_a_phrase(load):
    load([{"model_a": "option-b", "model_b": "option-a", "winner": "option-a"}])
    assert stored() == [-3]


def test_a_path_leads_into_json_in_a_cell(command, sheet):
    answers = json.dumps([{"best": "a"}, {"best": "b", "why": "Half \ud83d and \0"}])
    flags = ("--map", "winner=Form.answers.-1.best", "--map", "reason=Form.answers.1.why")
    rows = [MODELS | {"Form.answers": answers}]
    assert command("import", "study", sheet(rows), *flags)["notes"] == []
    assert list(Judgment.objects.values_list("preference", "reason")) == [(-3, "Half \ufffd and \ufffd")]
    assert rank(rows, mapping={"winner": "Form.answers.1.best"})["models"][0]["name"] == "elm"
    with pytest.raises(CommandError, match=r"line 3: the path Form\.answers\S+ leads into .* not JSON"):
        command("import", "study", sheet([*rows, MODELS | {"Form.answers": answers[:9]}]), *flags)


@pytest.mark.parametrize("serial", ["45730.5", 45730.5])
def test_a_serial_date_is_a_date(load, serial):
    load([MODELS | {"winner": "a", "time": serial}])
    assert Judgment.objects.get().time.isoformat() == "2025-03-14T12:00:00+00:00"


def test_the_api_takes_a_scale(api):
    body = {"rows": [MODELS | {"preference": -2}], "scale": "a=-3,b=3"}
    run(api("curator").post("/api/v1/projects/study/imports/", body, format="json").json()["id"])
    assert stored() == [2]


def test_the_admin_takes_the_options_and_names_its_controls(rf):
    hints = ReviewForm(rf.post("/", {"scale": "a=1,b=7", "vouch": "order"}), "comparisons").options().hints
    assert (hints.scale, hints.vouch) == ("a=1,b=7", "order")
    assert for_page("Use --map preference=x --scale a=1,b=7, or --vouch all") == (
        "Use preference = x under “Columns” and “Scale” set to a=1,b=7, or “all” under “Vouch for”"
    )
