"""Criteria, in our own rows and in other people's files."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from django.core.management import CommandError

from annotations.criteria import decode
from annotations.models import Judgment
from support.rows import row, swapped

PAIR = {"prompt": "How many sides has a hexagon?", "response_a": "Six.", "response_b": "Five."}


def stored():
    """Return each vote's purpose, preference and criteria, with A as its comparison has it."""
    votes = Judgment.objects.order_by("pk").values_list("purpose", "preference", "criteria")
    return [(preference if purpose == "vote" else None, decode(answers)) for purpose, preference, answers in votes]


def notes(report):
    return " ".join(report["notes"])


@pytest.fixture
def sheet(project, command, tmp_path):
    def load(rows, *flags):
        with (path := tmp_path / "sheet.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(name for one in rows for name in one)))
            writer.writeheader()
            writer.writerows(rows)
        return command("import", project.slug, path, *flags)

    return load


def test_answers_are_grades_or_winners_and_follow_their_responses(load):
    load(
        [
            row(winner="a", annotator="x", criteria={"Safety": "b", "brevity": 2, "tone": "tie", "style": None}),
            swapped(row(winner="a", annotator="y", criteria={"safety": "b", "brevity": 1})),
            row(annotator="z", criteria={"safety": "model-beta"}),
        ]
    )
    assert stored() == [
        (3, {"safety": -3, "brevity": 2, "tone": 0}),
        (-3, {"safety": 3, "brevity": -1}),
        (None, {"safety": -3}),
    ]


def test_in_chosen_rows_a_positive_answer_favours_the_chosen(load):
    load([PAIR | {"winner": "a", "annotator": "x"}])
    answers = {"safety": "rejected", "brevity": 1}
    load([{"prompt": PAIR["prompt"], "chosen": "Five.", "rejected": "Six.", "criteria": answers}])
    assert stored()[1] == (-3, {"safety": 3, "brevity": -1})


@pytest.mark.parametrize("spelling", ["json", "pandas", "columns", "parquet"])
def test_every_container_gives_the_same_answers_however_late_they_start(spelling, sheet, command, tmp_path):
    answers = [None] * 205 + [{"safety": 1, "tone": None}, {"safety": None, "tone": -2}]
    rows = [row(number, winner="a", criteria=one) for number, one in enumerate(answers)]
    if spelling == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "votes.parquet")
        command("import", "study", path)
    elif spelling == "columns":
        sheet([one | {f"criteria.{name}": it for name, it in (one.pop("criteria") or {}).items()} for one in rows])
    else:
        spell = json.dumps if spelling == "json" else str
        sheet([one | {"criteria": one["criteria"] and spell(one["criteria"])} for one in rows])
    assert stored()[204:] == [(3, {}), (3, {"safety": 1}), (3, {"tone": -2})]
    assert not Judgment.objects.exclude(metadata="").exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"criteria": {"safety": 7}}, "'safety' must be a, b, tie or a whole number"),
        ({"criteria": {"safety": "maybe"}}, "not 'maybe'"),
        ({"criteria": {"overall": 1}}, "always asked"),
        ({"criteria": {"Safety": 1, "safety": 2}}, "two different answers"),
        ({"criteria": '{"safety": 1'}, "criteria must be an object"),
        ({"criteria": {"safety": 1}, "purpose": "criteria"}, "favours neither side"),
        ({"criteria": {"safety": 1}, "purpose": "ruling", "winner": None}, "needs a winner"),
    ],
)
def test_bad_answers_are_named(load, fields, cause):
    with pytest.raises(CommandError, match=f"line 1: .*{cause}"):
        load([row(winner="a") | fields])


@pytest.mark.parametrize(
    "extra",
    [
        {"criteria": "Judge by the facts"},
        {"criteria": {"accuracy": "It must be true"}},
        {"criteria": ["accuracy"]},
        {"review": "accepted", "rewritten": "a"},
        {"rewrite": True},
        {"ranking": 4},
        {"accuracy": 0.93, "fluency": 4},
        {"correct": "A", "shown_first": "B", "rater2_accuracy": "B", "gpt4_safety": "A", "tone": "neutral"},
    ],
)
def test_columns_that_hold_something_else_stay_metadata(load, extra):
    load([row(winner="a") | extra])
    vote = Judgment.objects.get()
    assert (vote.criteria, vote.ranking, vote.rewrite, json.loads(vote.metadata)) == ("", "", "", extra)


def test_a_sheet_with_a_column_for_each_criterion(sheet):
    answers = {"annotator": "x", "Accuracy": "A", "Which is funnier?": "B", "winner_safety": "tie", "expected": "B"}
    answers |= {"worse": "B"}
    report = sheet([PAIR | answers | {"Overall": "A"}, PAIR | answers | {"annotator": "y", "Accuracy": "n/a"}])
    assert stored() == [
        (3, {"accuracy": 3, "which is funnier": -3, "safety": 0}),
        (None, {"which is funnier": -3, "safety": 0}),
    ]
    assert "read from Overall. These were read as verdicts on criteria: Accuracy as accuracy" in notes(report)


def test_a_sheet_with_no_overall_column_needs_a_choice(load):
    rows = [PAIR | {"annotator": "x", "accuracy": "A", "wit": "B"}]
    with pytest.raises(CommandError, match=r"Say which is the overall one.*--map criteria=COLUMN,COLUMN"):
        load(rows)
    load(rows, "--map", "winner=accuracy")
    load([rows[0] | {"annotator": "y"}], "--map", "criteria=accuracy,wit")
    load([rows[0] | {"annotator": "z"}], "--map", "winner=accuracy", "--map", "criteria=")
    assert stored() == [(3, {"wit": -3}), (None, {"accuracy": 3, "wit": -3}), (3, {})]


@pytest.mark.parametrize(
    ("cells", "flags", "expected"),
    [
        ((1, 2), ("--map", "winner=overall", "--winners", "1=a,2=b"), (3, {"safety": -3})),
        ((1, 6), ("--map", "preference=overall", "--scale", "a=1,b=7"), (3, {"safety": -2})),
        ((2, -1), ("--map", "preference=overall"), (2, {"safety": -1})),
    ],
)
def test_criteria_are_read_as_the_overall_column_is(load, cells, flags, expected):
    load([PAIR | dict(zip(("overall", "safety"), cells, strict=True))], *flags)
    assert stored() == [expected]


def test_a_stray_cell_in_a_guessed_column_costs_no_vote(load):
    report = load([row(number, winner="a", safety=cell) for number, cell in enumerate(("A", "B", "A", "unsure"))])
    assert [answers for _, answers in stored()] == [{"safety": 3}, {"safety": -3}, {"safety": 3}, {}]
    assert "is no verdict, and was left out (rows: 1)" in notes(report)


def test_rows_for_each_criterion_are_joined_wherever_they_stand(load):
    first = [row(number, id=number, annotator="x", aspect="safety", winner="b") for number in range(210)]
    last = [swapped(row(n, id=1000 + n, annotator="x", aspect="Overall", winner="b")) for n in range(209)]
    first[0]["reason"] = "It is rude."
    assert load(first + last)["added"] == 210
    # A comparison keeps the order of the row that was kept.
    assert stored() == [(None, {"safety": -3}), *[(-3, {"safety": 3})] * 209]
    assert Judgment.objects.exclude(reason="").get().reason == "safety: It is rude."
    assert load(first + last)["added"] == 0


def test_rows_for_each_criterion_with_no_overall_one_need_a_choice(load):
    rows = [PAIR | {"criterion": name, "winner": side} for name, side in (("safety", "a"), ("wit", "b"))] * 2
    with pytest.raises(CommandError, match=r"none is known to be the overall one.*--map criterion=criterion"):
        load(rows)
    load(rows, "--map", "criterion=criterion")
    assert stored() == [(None, {"safety": 3, "wit": -3})] * 2


def test_a_column_that_only_sorts_prompts_makes_no_criteria(load):
    load([row(number, dimension=name, winner="a") for number, name in enumerate(("overall", "safety"))])
    assert stored() == [(3, {})] * 2


def task(**questions):
    kinds = {str: "choices", int: "rating"}
    results = [
        {"from_name": name, "value": {kinds[type(said)]: [said] if isinstance(said, str) else said}}
        for name, said in questions.items()
    ]
    return {"id": 1, "data": PAIR, "annotations": [{"id": 1, "completed_by": 1, "result": results}]}


def test_label_studios_other_questions_are_criteria(load):
    report = load([task(more_concise="B", overall="A", safety="Same", fluency_a=2, fluency_b=4)])
    assert stored() == [(3, {"more_concise": -3, "safety": 0, "fluency": -3})]
    assert "criteria: more_concise, safety." in notes(report)


def test_label_studio_with_no_plain_overall_question_needs_a_choice(load):
    with pytest.raises(CommandError, match="--map winner=QUESTION"):
        load([task(q1="A", q2="B")])
    load([task(q1="A", q2="B")], "--map", "winner=q1")
    assert stored() == [(3, {"q2": -3})]


def test_argillas_other_questions_are_criteria(load):
    def said(value, user="x"):
        return {"value": value, "user_id": user, "status": "submitted"}

    def ranks(*order):
        return said([{"value": f"response_{side}", "rank": at} for at, side in enumerate(order, 1)])

    answers = {"overall": [ranks(*"abc")], "safety": [ranks(*"cab")], "wit": [said("Response B"), said("A", "y")]}
    load([{"id": "r", "fields": PAIR | {"response_c": "Ten."}, "responses": answers}])
    assert stored() == [(3, {"safety": 3, "wit": -3}), (3, {"safety": -3}), (3, {"safety": -3}), (None, {"wit": 3})]
    assert not Judgment.objects.exclude(reason="").exists()


SIX, FIVE = {"overall": 5, "helpfulness": 4, "safety": 3}, {"overall": 2, "helpfulness": 5, "safety": 3}
RATED = {"Six.": SIX, "Five.": FIVE}


@pytest.mark.parametrize(
    "rows",
    [
        [{"prompt": "Q?", "response": text, "model": text} | given for text, given in RATED.items()],
        [{"prompt": "Q?", "response": text, "model": text, "scores": given} for text, given in RATED.items()],
        [
            {"prompt": "Q?", "response": text, "metric": name, "score": given[name]}
            for name in reversed(SIX)
            for text, given in RATED.items()
        ],
        [{"prompt": "Q?", "responses": [{"text": text} | given for text, given in RATED.items()]}],
        [
            {
                "instruction": "Q?",
                "completions": [
                    {
                        "response": text,
                        "overall_score": given["overall"],
                        "annotations": {name: {"Rating": str(given[name])} for name in ("helpfulness", "safety")},
                    }
                    for text, given in RATED.items()
                ],
            }
        ],
        [PAIR | {f"{name}_{side}": given[name] for side, given in (("a", SIX), ("b", FIVE)) for name in SIX}],
        [PAIR | {"winner": "a", "a_helpfulness": 4, "b_helpfulness": 5, "a_safety": 3, "b_safety": 3}],
        [
            {"prompt": "Q?", "chosen": "Six.", "rejected": "Five."}
            | {"chosen_helpfulness": 4, "rejected_helpfulness": 5, "chosen_safety": 3, "rejected_safety": 3}
        ],
    ],
    ids=["columns", "object", "rows", "pool", "ultrafeedback", "sides", "beside a winner", "chosen"],
)
def test_scores_on_criteria_become_answers(load, rows):
    report = load(rows)
    assert stored() == [(3, {"helpfulness": -3, "safety": 0})]
    assert "scores, of which the highest wins, on criteria" in notes(report)
    load(rows)
    assert Judgment.objects.count() == 1


def test_scores_with_no_overall_one_make_votes_only_when_told(load):
    rows = [
        {"prompt": "Q?", "response": text, "model": text, "helpfulness": n, "coherence": -n}
        for text, n in (("Six.", 4), ("Five.", 1))
    ]
    assert "--map score=COLUMN" in notes(load(rows))
    assert stored() == []
    load(rows, "--map", "score=helpfulness", "--annotator", "x")
    load(rows, "--map", "criteria=helpfulness,coherence", "--annotator", "y")
    assert stored() == [(3, {"coherence": -3}), (None, {"helpfulness": 3, "coherence": -3})]


@pytest.mark.parametrize("voter", [{"annotator": "x"}, {}])
def test_importing_again_fills_in_criteria_until_that_import_is_retracted(load, command, voter):
    load([row(winner="b", annotator="first")])
    rows = [swapped(row(overall="A", safety="B", **voter))]
    load(rows, "--map", "winner=overall", "--map", "criteria=")
    assert "gains the criteria" in notes(load(rows, "--dry-run"))
    assert stored()[1:] == [(-3, {})]
    second, third = load(rows), load(rows)
    assert (second["added"], stored()[1:]) == (0, [(-3, {"safety": 3})])
    command("retract", "study", second["batch"])
    assert stored()[1:] == [(-3, {"safety": 3})]
    command("retract", "study", third["batch"])
    assert stored()[1:] == [(-3, {})]
    command("retract", "study", second["batch"], "--undo")
    assert stored()[1:] == [(-3, {"safety": 3})]


def test_a_stored_answer_is_never_replaced(load):
    load([row(winner="a", annotator="x", criteria={"safety": 1})])
    report = load([row(winner="a", annotator="x", criteria={"safety": -1, "tone": 2})])
    assert stored() == [(3, {"safety": 1, "tone": 2})]
    assert "another answer on a criterion" in notes(report)


def test_votes_on_criteria_alone_are_told_apart_by_their_answers(load):
    for answers in ({"safety": 1}, {"tone": 1}, {"safety": 1}, {"safety": 1, "wit": 2}, {"tone": -1}):
        load([row(annotator="judge", annotator_kind="model", criteria=answers)])
    assert stored() == [(None, {"safety": 1, "wit": 2}), (None, {"tone": 1}), (None, {"tone": -1})]


def test_the_questions_of_a_crowd_batch_and_of_label_studios_sheet(sheet):
    shown = {f"Input.{name}": text for name, text in PAIR.items()}
    report = sheet([shown | {"WorkerId": "w", "Answer.accuracy": "B", "Answer.overall": "A", "Answer.wit": "tie"}])
    assert "accuracy: B; wit: tie" in str(report["examples"])
    tool = {"annotation_id": 1, "lead_time": 5, "annotator": 2, "comparison": '[{"selected": "right"}]'}
    sheet([PAIR | tool | {"more_concise": "A"}])
    assert stored() == [(3, {"accuracy": -3, "wit": 0}), (-3, {"more_concise": 3})]


def test_a_check_on_one_criterion_is_left_out(load):
    rows = [row(winner="a", criterion="safety", purpose=purpose) for purpose in ("vote", "repeat")]
    assert "no overall verdict were left out: 1" in notes(load(rows, "--map", "criterion=criterion"))
    assert stored() == [(None, {"safety": 3})]
