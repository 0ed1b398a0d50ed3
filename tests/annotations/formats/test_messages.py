"""Tools, steps, reasoning and refusals, from a file to an export, and the shapes that hold chats."""

import csv
import json

import pytest
from django.core.management import CommandError

from annotations.formats.rows import parse_row
from annotations.models import Judgment, Prompt, Response
from support.messages import AGENT_ROWS, CALL, CALLING, REASONING, REFUSING, STEPS, TOOL, WON
from support.results import tables_holding
from tiebreak.projects.models import Project


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


@pytest.fixture
def export(command, tmp_path):
    def rows(name, project="study"):
        command("export", project, "--format", name, "-o", tmp_path / "out.jsonl")
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]

    return rows


def sides(rows):
    return [(row["chosen"], row["rejected"]) for row in rows]


def test_training_formats_keep_steps_tools_reasoning_and_refusals(load, export):
    load(AGENT_ROWS)
    calling, reasoning, refusing = export("dpo-chat")
    as_object = CALL | {"function": {"name": "ferry", "arguments": {"pier": "Malmö"}}}
    assert calling["chosen"] == [assistant("", tool_calls=[as_object]), *STEPS[1:]]
    assert (calling["tools"], reasoning["tools"]) == ([TOOL], None)
    assert reasoning["chosen"] == [assistant("Three.", reasoning_content="Nine over three.")]
    assert reasoning["rejected"] == [assistant("Three.", reasoning_content="A wild guess.")]
    assert refusing["chosen"] == [assistant("I will not.")]
    assert export("sft")[0] == {"messages": calling["prompt"] + calling["chosen"], "tools": [TOOL]}
    first, second, _ = export("openai-dpo")
    assert (first["input"]["tools"], first["preferred_output"], list(second["input"])) == ([TOOL], STEPS, ["messages"])
    texts = [row["chosen"] for row in export("dpo")]
    assert texts[0].endswith("</tool_call>\n\nTool: 09:40\n\nAssistant: It leaves at 09:40.")
    assert texts[1:] == ["<think>Nine over three.</think>Three.", "I will not."]


@pytest.mark.parametrize(
    "arguments", ["{bad", "[1]", '{"n": NaN}', '{"n": 99999999999999999999999}', '{"a": "\\ud83d"}']
)
def test_arguments_that_cannot_be_an_object_stay_as_written(load, export, arguments):
    load([CALLING | {"response_a": {"tool_calls": [{"name": "ferry", "arguments": arguments}]}}])
    assert export("dpo-chat")[0]["chosen"][0]["tool_calls"][0]["function"]["arguments"] == arguments


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_judgments_come_back_whole(load, command, tmp_path, ending):
    load([*AGENT_ROWS, REFUSING | {"prompt": [user("Hi"), assistant("Hello", reasoning="Greet."), user("Forge it.")]}])
    command("export", "study", "--format", "judgments", "-o", tmp_path / f"all.{ending}")
    command("import", "copy", tmp_path / f"all.{ending}")
    original, copy = (
        set(Response.objects.filter(project=one).values_list("key", "steps", "prompt__tools", "prompt__chat"))
        for one in Project.objects.all()
    )
    assert (len(copy), copy) == (8, original)


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_no_export_adds_a_vote_to_its_own_project(load, command, tmp_path, ending):
    same_start = CALLING | {"prompt": "And the next?", "response_b": [*STEPS[:2], assistant("Never.")]}
    later = CALLING | {"prompt": [user("When?"), *STEPS, user("Sure?")], "response_a": "Yes."}
    load([*AGENT_ROWS, same_start, later])
    for name in ("dpo", "dpo-chat", "openai-dpo", "reward", "arena", "pairs", "judgments"):
        command("export", "study", "--format", name, "-o", tmp_path / f"{name}.{ending}")
        assert (name, command("import", "study", tmp_path / f"{name}.{ending}")["added"]) == (name, 0)


def test_one_question_with_other_tools_is_another_prompt(load):
    load([CALLING, CALLING | {"tools": [{"name": "bus"}]}, CALLING | {"tools": []}])
    assert (Prompt.objects.count(), Judgment.objects.count()) == (3, 3)


def test_texts_and_calls_keep_the_keys_of_the_first_release():
    prompt = [user("When?"), *STEPS, user("Sure?")]
    row = parse_row({"prompt": prompt, "response_a": STEPS[0], "response_b": "<think>Hm.</think>Yes.", **WON})
    assert row.pair == "abafa2b8f5a6f8318eb05879f391f44d"


def test_rows_stored_before_tools_and_reasoning_were_kept_are_known_again(load):
    load([CALLING | {"tools": None, "response_a": STEPS[0]}, REASONING | {"response_a": "Three."}])
    Prompt.objects.update(predates_tools=True)
    report = load([CALLING | {"response_a": STEPS[0]}, REASONING])
    assert (report["added"], Judgment.objects.count()) == (0, 2)
    assert "kept no tools or reasoning" in str(report["notes"])
    assert load([CALLING | {"response_a": "Soon."}])["added"] == 1
    assert Prompt.objects.exclude(tools="").count() == 1


@pytest.mark.parametrize("text", ["next ferry from a pier", "Nine over three", "09:40"])
def test_a_replacement_reaches_tools_reasoning_and_results(load, command, text):
    load(AGENT_ROWS)
    command("erase", "study", "--containing", text, "--replace", "[gone]", "--yes")
    assert load(AGENT_ROWS)["added"] == 0
    assert (Judgment.objects.count(), bool(tables_holding(text))) == (3, False)


@pytest.mark.parametrize("shown", [False, True])
def test_annotators_see_reasoning_only_if_the_project_shows_it(project, load, api, signed_in, shown):
    prompt = [user("Hi"), assistant("Hello", reasoning_content="Be polite."), user("A third of nine?")]
    load([REASONING | {"prompt": prompt, "winner": None}])
    Project.objects.update(settings={"show_reasoning": True} if shown else {})
    page = signed_in("annotator", "reader").get("/p/study/").text
    payload = api("annotator").post("/api/v1/projects/study/assignments/").text
    for seen in (page, payload):
        assert "Three." in seen
        assert [word in seen for word in ("polite", "Nine", "guess")] == [shown] * 3


def test_annotators_see_each_step_and_the_tools_but_no_name(load, api, signed_in):
    load([CALLING | {"response_a": [*STEPS[:2], STEPS[2] | {"name": "larch"}], "winner": None}])
    page = signed_in("annotator", "reader").get("/p/study/").text
    assert (
        page.index("The next ferry")
        < page.index("Tool call: ferry")
        < page.index("Tool result")
        < page.index("It leaves")
    )
    payload = api("annotator").post("/api/v1/projects/study/assignments/")
    assert payload.json()["tools"] == [TOOL]
    assert "larch" not in page + payload.text


def test_a_response_with_a_users_turn_is_refused(load):
    with pytest.raises(CommandError, match="response_a, message 2 is the user's"):
        load([CALLING | {"response_a": [assistant("One."), user("More.")]}])


def test_cells_that_list_a_text_for_each_turn(command, export, tmp_path):
    with (tmp_path / "arena.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["prompt", "response_a", "response_b", "winner"])
        table.writerow([*map(json.dumps, (["Two trees?"], ["Oak\nÉrable \ud83d"], [None])), "a"])
        table.writerow([*map(json.dumps, (["Pick.", "Again."], ["1", "2"], ["3", "4"])), "b"])
        table.writerow(["List two.", '["a", "b"]', '["c"]', "a"])
    command("import", "study", tmp_path / "arena.csv")
    assert sides(export("dpo")) == [
        ("Oak\nÉrable \ufffd", ""),
        ("3\n\nUser: Again.\n\nAssistant: 4", "1\n\nUser: Again.\n\nAssistant: 2"),
        ('["a", "b"]', '["c"]'),
    ]


def typed(role, text):
    return {"role": role, "content": [{"type": "text", "value": text}], "loss_weight": 1.0}


@pytest.mark.parametrize(
    ("record", "flags"),
    [
        ({"messages": [user("Legs?"), assistant("Six.")], "rejected_response": "Five."}, ()),
        (
            {"messages": [user("Legs?"), assistant("Six.")], "worse": "Five."},
            ("--map=chosen=messages", "--map=rejected=worse"),
        ),
        (
            {"messages": [user("Legs?"), assistant("Six.")], "rejected_messages": [user("Legs?"), assistant("Five.")]},
            (),
        ),
        ({"query": "Legs?", "response": "Six.", "rejected_response": "Five."}, ()),
        (
            {
                "chosen_messages": [typed("user", "Legs?"), typed("assistant", "Six.")],
                "rejected_messages": [typed("user", "Legs?"), typed("assistant", "Five.")],
            },
            (),
        ),
    ],
)
def test_other_spellings_of_a_pair(load, export, record, flags):
    load([record], *flags)
    assert export("dpo") == [{"prompt": "Legs?", "chosen": "Six.", "rejected": "Five."}]


def test_a_chat_that_ends_in_a_question_has_no_chosen_response(load):
    with pytest.raises(CommandError, match="do not share a prompt that the assistant answers"):
        load([{"messages": [user("Legs?")], "rejected_response": "Five."}])


def test_a_sharegpt_call_is_a_call(load, export):
    chosen = {"from": "function_call", "value": '{"name": "ferry", "arguments": {"pier": "east"}}'}
    asked = [{"from": "human", "value": "When?"}]
    load([{"conversations": asked, "chosen": chosen, "rejected": "Soon.", "tools": json.dumps([TOOL["function"]])}])
    (pair,) = export("dpo-chat")
    assert pair["chosen"][0]["tool_calls"][0]["function"] == {"name": "ferry", "arguments": {"pier": "east"}}
    assert pair["tools"] == [TOOL]


@pytest.mark.parametrize(
    ("chosen", "rejected", "expected"),
    [
        ("猫は何本足？猫は四本足。", "猫は何本足？猫は二本足。", ("猫は何本足？", "猫は四本足。", "猫は二本足。")),
        ("天空是蓝色的", "天空是绿色的", ("天空是", "蓝色的", "绿色的")),
        ("แมวกินปลา", "แมวกัดหมา", ("แมว", "กินปลา", "กัดหมา")),
    ],
)
def test_an_implicit_prompt_in_a_script_without_spaces(load, export, chosen, rejected, expected):
    load([{"chosen": chosen, "rejected": rejected}])
    assert [(row["prompt"], row["chosen"], row["rejected"]) for row in export("dpo")] == [expected]


def test_scores_grade_a_chosen_response(load):
    scores = [(9, 3), (4, 3), (80, 75), (6, 6), (2, 5), (0.5, -1), (None, 3)]
    report = load(
        {"prompt": f"Q{at}", "chosen": "Good.", "rejected": "Bad.", "score_chosen": high, "score_rejected": low}
        for at, (high, low) in enumerate(scores)
    )
    votes = list(Judgment.objects.order_by("pk").values_list("preference", "graded"))
    assert votes == [(3, True), (2, True), (1, True), (0, False), (3, False), (3, False), (3, False)]
    assert "equal scores" in str(report["notes"])
    assert "has the lower score" in str(report["notes"])


@pytest.mark.parametrize("column", ["images", "image_paths", "image"])
def test_rows_with_missing_pictures_are_refused_unless_the_column_is_left_out(load, column):
    rows = [{"prompt": "What colour?", column: ["a.png"], "chosen": "Red.", "rejected": "Blue."}]
    with pytest.raises(CommandError, match=r"line 1: prompt: the picture 'a.png'"):
        load(rows)
    assert load(rows, "--map", "images=")["added"] == 1
    assert load([rows[0] | {"prompt": "No picture.", column: []}])["added"] == 1
