"""What annotation tools, crowd platforms and judge harnesses write."""

import json

import pytest
from django.core.management import CommandError

from annotations.models import Judgment
from learning import rank
from tiebreak.errors import BadInput

PAIR = {"prompt": "Q", "answer1": "one", "answer2": "two", "model1": "ash", "model2": "elm"}


def votes(*more):
    return list(Judgment.objects.order_by("pk").values_list("preference", *more, flat=not more))


def best(*arguments, **options):
    return rank(*arguments, plain=True, **options)["models"][0]["name"]


@pytest.mark.parametrize(
    "verdicts", [{"rater": "r1", "wit": "A", "pace": "B"}, {"factual_accuracy": "A", "pace": "B"}], ids=str
)
def test_criteria_are_not_annotators(load, verdicts):
    rows = [PAIR | verdicts]
    with pytest.raises(CommandError, match=r"criteria: \w+, pace\. .* --map winner="):
        load(rows)
    with pytest.raises(BadInput, match="questions or criteria"):
        rank(rows)
    assert best(rows, mapping={"winner": "pace"}) == "elm"
    assert "one annotator's votes" in load(rows, "--map", "annotator=", "--dry-run")["notes"][0]
    load(rows, "--map", "winner=pace")
    assert votes() == [-3]


def test_columns_named_for_raters_stay_annotators_beside_a_user(load):
    load([PAIR | {"user": "asker", "rater1": "A", "rater2": "B"}])
    assert votes("annotator__name") == [(3, "rater1"), (-3, "rater2")]


def assignment(worker, status, **answers):
    shown = {f"Input.{name}": value for name, value in (PAIR | {"winner": "a"}).items()}
    given = {f"Answer.{name}": value for name, value in answers.items()}
    return {
        "WorkerId": worker,
        "AssignmentStatus": status,
        "SubmitTime": "Wed Jul 01 09:30:00 PDT 2026",
        **shown,
        **given,
    }


def test_a_crowd_batch_leaves_out_rejected_assignments(load, jsonl):
    rows = [assignment("w1", "Approved", choice="b"), assignment("w2", "Rejected", choice="a")]
    rows += [assignment("w3", "Submitted", choice="a") | {"Reject": "Too fast"}]
    report = load(rows)
    assert (report["format"], report["notes"][-1]) == (
        "jsonl/crowd-batch",
        "Rejected assignments are not votes (rows: 2)",
    )
    assert votes("annotator__name", "comparison__response_b__model") == [(-3, "w1", "elm")]
    assert Judgment.objects.get().time.isoformat() == "2026-07-01T16:30:00+00:00"
    assert (best(jsonl(rows)), best(rows)) == ("elm", "elm")
    assert report["notes"][-1] in rank(rows)["notes"]


def test_a_batch_that_is_mapped_by_hand_gains_no_time(load):
    mapping = ("response_a=Input.answer1", "response_b=Input.answer2", "winner=Answer.choice")
    load([assignment("w1", "Approved", choice="b")], *(part for one in mapping for part in ("--map", one)))
    assert votes("time", "comparison__prompt__text") == [(-3, None, "Q")]


def test_a_batch_with_radio_buttons_or_one_cell_of_answers(load):
    load([assignment("w1", "Approved", **{"choice.left": "false", "choice.right": "true"})])
    cell = json.dumps([{"pick": {"left": True, "right": False}}])
    load([assignment("w2", "Approved", taskAnswers=cell)], "--map", "winner=Answer.taskAnswers.0.pick")
    assert votes() == [-3, 3]


def test_a_judge_in_both_orders_casts_two_votes(load):
    game = {"model_1": "ash", "model_2": "elm", "judge": ["oak", "pair-v2"], "g1_judgment": "x", "g2_judgment": "y"}
    said = [("model_2", "model_2"), ("error", "tie"), ("error", "error")]
    rows = [game | {"question_id": n, "g1_winner": one, "g2_winner": two} for n, (one, two) in enumerate(said)]
    assert load(rows)["notes"][-1].endswith("is not a vote (rows: 3)")
    assert votes("flipped", "reason") == [(-3, False, "x"), (-3, True, "y"), (0, True, "y")]
    assert set(Judgment.objects.values_list("annotator__name", "annotator__kind")) == {("oak", "model")}
    assert best(rows) == "elm"


@pytest.mark.parametrize(("field", "second"), [("swapped_winner", 2), ("second_winner", -2)])
def test_a_side_in_the_swapped_order_is_never_guessed(load, field, second):
    rows = [PAIR | {"verdict_ab": "A>>B", "verdict_ba": "B>A"}]
    with pytest.raises(CommandError, match=f"--map {field}=verdict_ba"):
        load(rows)
    load(rows, "--map", f"{field}=verdict_ba")
    assert votes() == [3, second]


def test_both_orders_by_paths(jsonl):
    path = jsonl(
        [{"baseline": "ash", "model": "elm", "judge": "oak", "games": [{"score": "A=B"}, {"score": "A>B"}]}] * 2
    )
    mapping = {"model_a": "baseline", "model_b": "model", "winner": "games.0.score", "swapped_winner": "games.1.score"}
    assert best(path, mapping=mapping) == "elm"


def task(number, **answers):
    results = [{"from_name": name, "value": value} for name, value in answers.items()]
    annotation = {"id": number, "completed_by": 1, "result": results}
    return {"id": number, "data": PAIR | {"prompt": f"Q{number}"}, "annotations": [annotation]}


def choice(word):
    return {"choices": [word]}


@pytest.mark.parametrize("main", [choice("B"), {"selected": "right"}], ids=["choices", "pairwise"])
def test_label_studio_with_two_questions_needs_a_choice(load, jsonl, main):
    tasks = [
        task(1, short=choice("A"), whole=main),
        task(2, whole=main, short=choice("Same")),
        task(3, short=choice("A")),
    ]
    with pytest.raises(CommandError, match=r"--map winner=QUESTION\. The questions are: short, whole"):
        load(tasks, "--skip-bad")
    with pytest.raises(CommandError, match="no question 'hole'"):
        load(tasks, "--map", "winner=hole")
    load(tasks, "--map", "winner=whole")
    assert votes("purpose", "criteria") == [
        (-3, "vote", '{"short":3}'),
        (-3, "vote", '{"short":0}'),
        (0, "criteria", '{"short":3}'),
    ]
    assert best(jsonl(tasks), mapping={"winner": "short"}) == "ash"


def test_a_question_beside_a_pairwise_result_qualifies_it_only_if_it_compares(load):
    left = {"selected": "left"}
    load([task(1, pick=left, mood=choice("Neutral"), sure=choice("Somewhat")), task(2, pick=left, gap=choice("tie"))])
    assert votes() == [3, 0]


def test_a_rating_in_label_studio_takes_a_scale(load):
    load([task(1, stars={"rating": 5}), task(2, stars={"rating": 2})], "--map", "winner=stars", "--scale", "a=1,b=5")
    assert votes() == [-3, 1]


def test_a_repeated_task_counts_once(load, jsonl):
    tasks = [task(number, pick={"selected": "left"}) for number in (1, 1, 2)]
    report = load(tasks)
    assert (report["added"], report["duplicates"], rank(jsonl(tasks))["votes"]) == (2, 1, 2)


@pytest.mark.parametrize("spell", [json.dumps, list], ids=["csv", "json-min"])
@pytest.mark.parametrize("flags", [[], ["--map", "winner=pick"], ["--map", "winner=pick.0.selected"]])
def test_label_studio_with_a_row_for_each_annotation(load, spell, flags):
    said = [(1, "right", "Slightly"), (2, "left", ""), (2, "left", ""), (3, "left", "Same")]
    rows = [
        PAIR | {"annotation_id": n, "annotator": n, "lead_time": 9, "pick": spell([{"selected": side}]), "gap": gap}
        for n, side, gap in said
    ]
    assert load(rows, *flags)["duplicates"] == 1
    assert votes() == [-1, 3, 0]


def record(number, value, **more):
    return {"id": number, "fields": PAIR | {"prompt": f"Q{number}"}, "responses": {"q": [{"value": value, **more}]}}


def test_argillas_nested_export_needs_vouching_for(load, jsonl):
    records = [record(1, "answer2"), record(2, "B is slightly better")]
    with pytest.raises(CommandError, match=r"flat export.*--vouch submitted"):
        load(records, "--skip-bad")
    with pytest.raises(BadInput, match="--vouch submitted"):
        rank(jsonl(records))
    load(records, "--vouch", "submitted")
    assert (votes(), best(jsonl(records), vouch="submitted")) == ([-3, -1], "elm")


def test_rankings_that_all_have_one_order_have_lost_their_ranks(load):
    records = [record(number, ["answer2", "answer1"], status="submitted") for number in (1, 2)]
    with pytest.raises(CommandError, match=r"ranks are missing.*include=responses.*--vouch order"):
        load(records, "--vouch", "submitted")
    assert load([*records, record(3, ["answer1", "answer2"], status="submitted")], "--dry-run")["added"] == 3
    load(records, "--vouch", "order")
    assert votes() == [-3, -3]


def test_argillas_api_gives_ranks_and_statuses(load):
    ranking = {"q": {"value": [{"value": "answer1", "rank": 2}, {"value": "answer2", "rank": 1}]}}
    responses = [{"values": ranking, "status": status, "user_id": status} for status in ("submitted", "draft")]
    load([{"id": 1, "fields": PAIR, "responses": responses}])
    assert votes("annotator__name") == [(-3, "submitted")]
