"""A file that can be read in two ways is refused with the option for each, and each option gives its reading."""

import json

import pytest
from django.core.management import CommandError

from annotations.models import Comparison, Judgment, Prompt
from learning import rank
from tiebreak.files.models import Import

PAIR = {"prompt": "Sides?", "response_a": "Six.", "response_b": "Five.", "model_a": "alder", "model_b": "birch"}
ASSIGNMENT = {"WorkerId": "w1", **{f"Input.{name}": cell for name, cell in PAIR.items()}}
TASK = PAIR | {"annotation_id": 1, "annotator": 3, "lead_time": 9}
LEFT = '[{"selected": "left"}]'
FOUR = {"prompt": "Sides?", "response_1": "Five.", "response_2": "Six.", "response_3": "Two.", "response_4": "Ten."}
RANKING = {"rank.responses": [["response_a", "response_b"]], "rank.responses.users": ["u1"]}


def winners():
    sides = Judgment.objects.values_list("preference", "comparison__response_a__text", "comparison__response_b__text")
    return [a if preference > 0 else b if preference else "tie" for preference, a, b in sides.order_by("pk")]


def voters():
    return set(Judgment.objects.values_list("annotator__name", "annotator__kind"))


@pytest.mark.parametrize(
    ("rows", "option", "expected"),
    [
        ([TASK | {"choice": "B", "pick": "A"}], "--map winner=pick", ["Six."]),
        ([TASK | {"label": "B", "better": LEFT}], "--map winner=better", ["Six."]),
        ([ASSIGNMENT | {"Answer.choice": "B", "Answer.best": "A"}], "--map winner=Answer.best", ["Six."]),
        ([PAIR | {"choice": "B", "overall": "A"}], "--map winner=overall", ["Six."]),
        ([PAIR | {"rater_email": "r@example.com", "Q1": "A", "Q2": "B"}], "--map winner=Q1", ["Six."]),
        ([PAIR | {"participant": "p1", "depth": "A", "wit": "B"}], "--map winner=depth", ["Six."]),
        ([FOUR | {"preference": 2}], "--map winner=preference", ["Six."] * 3),
        ([PAIR | RANKING | {"rank.responses.status": ["submitted"]}], "--vouch order", ["Six."]),
        (
            [PAIR | {"aspect": "truth", "winner": "a"}, PAIR | {"aspect": "brevity", "winner": "b"}],
            "--map category=aspect",
            ["Six.", "Five."],
        ),
    ],
)
def test_the_refusal_names_an_option_that_works(load, rows, option, expected):
    with pytest.raises(CommandError, match=option):
        load(rows)
    load(rows, *option.split())
    assert winners() == expected


def test_rank_refuses_a_bare_log_with_a_row_for_each_criterion(jsonl):
    log = {"model_a": "alder", "model_b": "birch", "prompt_id": 1}
    rows = [log | {"criterion": "truth", "winner": "a"}, log | {"criterion": "brevity", "winner": "b"}]
    with pytest.raises(ValueError, match="several criteria"):
        rank(jsonl(rows))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([TASK | {"label": "geometry", "better": LEFT}], ["Six."]),
        ([PAIR | {"prompt": f"{one}?", "dimension": one, "winner": "a"} for one in ("space", "time")], ["Six."] * 2),
        ([ASSIGNMENT | {"Answer.taskAnswers": json.dumps([{"choice": {"a": False, "b": True}}])}], ["Five."]),
        (
            [
                PAIR | {"worker_id": one, "status": one, "choice": side}
                for one, side in (("Approved", "A"), ("Rejected", "B"))
            ],
            ["Six."],
        ),
        ([{"prompt": "Sides?", "response_0": "Five.", "response_1": "Six.", "winner": "response_1"}], ["Six."]),
        ([{"prompt": "Sides?", "generations": "['Five.', 'Six.']", "ratings": "[1, 5]"}], ["Six."]),
        (
            [{"prompt": "Sides?", "chosen": "Six.", "rejected": "6", "chosen_reward": -4, "rejected_reward": -4}],
            ["tie"],
        ),
    ],
)
def test_a_file_with_one_reading_needs_no_option(load, rows, expected):
    load(rows)
    assert winners() == expected


@pytest.mark.parametrize(
    ("extra", "note"),
    [({"gpt_label": "B"}, "Other verdicts were not: gpt_label"), ({"judge_model": "oak"}, "--annotator-kind model")],
)
def test_a_column_that_may_matter_gets_a_note_of_its_own(load, extra, note):
    assert note in " ".join(load([PAIR | {"label": "A"} | extra])["notes"])
    assert winners() == ["Six."]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("round1_winner", "round2_winner"),
        ("verdict_1", "verdict_2"),
        ("winner", "winner_swapped"),
        ("judgment_ab", "judgment_ba"),
    ],
)
def test_a_judge_in_both_orders_is_not_two_people(load, first, second):
    rows = [PAIR | {"judge_model": "oak", first: "A", second: "B"}]
    with pytest.raises(CommandError, match=f"--map swapped_winner={second}"):
        load(rows)
    load(rows, "--map", f"swapped_winner={second}")
    assert (winners(), voters()) == (["Six."] * 2, {("oak", "model")})


def test_single_grades_keep_their_system_and_their_judge(load):
    said = (("alder", "Six.", 9), ("birch", "Five.", 2))
    load(
        [
            {"question": "Sides?", "system": name, "output": text, "score": score, "judge_model": "oak"}
            for name, text, score in said
        ]
    )
    assert (winners(), voters(), Prompt.objects.get().chat) == (["Six."], {("oak", "model")}, "")
    assert Comparison.objects.get().response_a.model == "alder"


def test_a_failed_alpaca_eval_annotation_does_not_change_the_scale(load):
    row = {"output_1": "Five.", "output_2": "Six.", "generator_1": "birch", "generator_2": "alder"}
    report = load([row | {"instruction": f"Sides {one}?", "preference": one} for one in (2, -1)], "--skip-bad")
    assert (winners(), report["rejected_count"]) == (["Six."], 1)


def test_grades_that_never_favour_b_get_a_note(load):
    assert "No vote is for B" in " ".join(load([PAIR | {"preference": one} for one in (1, 3)])["notes"])


@pytest.mark.parametrize("column", ["videos", "audios"])
def test_audio_and_video_are_refused_unless_left_out(load, column):
    rows = [PAIR | {"winner": "a", "images": [], column: ["tide.bin"]}]
    with pytest.raises(CommandError, match=f"line 1: the prompt has {column}.*--map {column}="):
        load(rows)
    assert [load(rows, "--map", f"{field}=")["added"] for field in (column, "images")] == [1, 0]


def test_wins_that_the_first_release_stored_without_their_scores_count_once(load):
    pair = {"chosen": "Six.", "rejected": "Five.", "chosen_model": "alder", "rejected_model": "birch"}
    rows = [pair | {"prompt": f"Sides {low}?", "chosen_score": 9, "rejected_score": low} for low in (9, 8, 1)]
    load(rows, "--map", "chosen_score=")
    Import.objects.update(digests=[])
    Prompt.objects.update(predates_tools=True)
    assert (load(rows)["added"], winners()) == (0, ["Six."] * 3)


def test_a_file_that_the_first_release_read_otherwise_gets_a_warning(project, command, jsonl):
    path = jsonl([PAIR | {"preference": -2}])
    first = command("import", "study", path)["batch"]
    Import.objects.update(digests=[])
    report = command("import", "study", path, "--scale", "a=-3,b=3", "--dry-run")
    assert f"Import {first}, by release 0.1.0, had a file of this name" in " ".join(report["notes"])


@pytest.mark.parametrize("indent", [None, 2])
def test_promptfoos_rows_are_found_two_levels_down(project, command, tmp_path, indent):
    rows = [
        {"provider": {"id": name}, "prompt": {"raw": "Sides?"}, "response": {"output": text}, "score": score}
        for name, text, score in (("birch", "Five.", 0), ("alder", "Six.", 1))
    ]
    whole = {"evalId": "e1", "results": {"prompts": [{"raw": "{{q}}"}], "results": rows, "stats": {}}, "config": {}}
    (tmp_path / "eval.json").write_text(json.dumps(whole, indent=indent))
    command("import", "study", tmp_path / "eval.json")
    assert winners() == ["Six."]
