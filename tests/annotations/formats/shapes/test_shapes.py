import csv
import json

import pytest
from django.core.management import CommandError

from annotations.models import Comparison, Judgment, Prompt
from support.rows import row


def user(text):
    return {"role": "user", "content": text}


def bot(text):
    return {"role": "assistant", "content": text}


def votes(*more):
    """Each vote as its prompt, the texts of A and B, and its preference."""
    sides = ("comparison__prompt__text", "comparison__response_a__text", "comparison__response_b__text")
    return list(Judgment.objects.order_by("pk").values_list(*sides, "preference", *more))


@pytest.fixture
def table(project, command, tmp_path):
    def load(text, *flags):
        (tmp_path / "table.csv").write_text(text)
        return command("import", "study", tmp_path / "table.csv", *flags)

    return load


HH = "\n\nHuman: Hi\n\nAssistant: Hello\n\nHuman: Q\n\nAssistant: "
EARLIER = [user("Hi"), bot("Hello"), user("Q")]
SHAREGPT = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}, {"from": "human", "value": "Q"}]


@pytest.mark.parametrize(
    ("shape", "record", "prompt"),
    [
        ("trl-standard", {"prompt": "Q", "chosen": "yes", "rejected": "no"}, [user("Q")]),
        ("trl-conversational", {"prompt": EARLIER, "chosen": [bot("yes")], "rejected": [bot("no")]}, EARLIER),
        (
            "trl-conversational",
            {"prompt": "Q", "chosen": [user("Q"), bot("yes")], "rejected": [user("Q"), bot("no")]},
            [user("Q")],
        ),
        ("trl-implicit", {"chosen": [*EARLIER, bot("yes")], "rejected": [*EARLIER, bot("no")]}, EARLIER),
        ("hh-rlhf", {"chosen": HH + "yes", "rejected": HH + "no"}, EARLIER),
        (
            "openai-dpo",
            {"input": {"messages": EARLIER}, "preferred_output": [bot("yes")], "non_preferred_output": [bot("no")]},
            EARLIER,
        ),
        (
            "llama-factory",
            {"conversations": SHAREGPT, "chosen": {"from": "gpt", "value": "yes"}, "rejected": bot("no")},
            EARLIER,
        ),
        (
            "llama-factory",
            {"instruction": "Q", "input": "", "history": [["Hi", "Hello"]], "chosen": "yes", "rejected": "no"},
            EARLIER,
        ),
        (
            "trl-standard",
            {"system": "Be brief.", "question": "Q", "Chosen": "yes", "Rejected": "no"},
            [{"role": "system", "content": "Be brief."}, user("Q")],
        ),
    ],
)
def test_chosen_first_shapes_do_not_say_what_was_on_the_left(load, shape, record, prompt):
    report = load([record])
    assert (report["format"], report["notes"]) == (f"jsonl/{shape}", [])
    assert votes("flipped") == [("Q", "yes", "no", 3, None)]
    assert Prompt.objects.get().messages == prompt


def test_a_transcript_is_split_at_the_last_assistant_turn_that_both_share(load):
    load([{"chosen": HH + "one\n\nAssistant: two", "rejected": HH + "other\n\nHuman: Eh?\n\nAssistant: two"}])
    assert votes() == [("Q", "one\n\nAssistant: two", "other\n\nHuman: Eh?\n\nAssistant: two", 3)]


def test_implicit_texts_are_split_between_words(load):
    report = load([{"chosen": "The sky is blue.", "rejected": "The sky is black."}])
    assert votes() == [("The sky is", " blue.", " black.", 3)]
    assert "the start that both texts share" in report["notes"][0]


def test_a_battle_is_read_up_to_the_turn_that_was_judged(load):
    chats = {f"conversation_{side}": [user("Q"), bot(side), user("More"), bot(side * 2)] for side in "ab"}
    battle = {"question_id": 7, "model_a": "x", "model_b": "y", "judge": "j", "tstamp": 1700000000.5, **chats}
    report = load([battle | {"turn": 1, "winner": "model_b"}, battle | {"turn": 2, "winner": "tie (bothbad)"}])
    assert report["format"] == "jsonl/arena"
    whole = [f"{side}\n\nUser: More\n\nAssistant: {side * 2}" for side in "ab"]
    assert votes("both_bad", "annotator__name") == [("Q", "a", "b", -3, False, "j"), ("Q", *whole, 0, True, "j")]


def test_a_pairs_file_grades_by_name(command, tmp_path):
    names = ["STRONGLY_PREFER_A", "PREFER_A", "SLIGHTLY_PREFER_A", "TIE"]
    names += [name[:-1] + "B" for name in names[2::-1]]
    sides = {f"response_{side}": {"id": side, "text": side, "model_id": f"m-{side}"} for side in "ab"}
    pairs = [{"id": "p", "prompt": "Q", **sides, "preference": name, "annotator_id": name} for name in names]
    (tmp_path / "pairs.json").write_text(json.dumps({"version": 1, "pairs": pairs}))
    assert command("import", "study", tmp_path / "pairs.json")["format"] == "json/pairs"
    expected = [("Q", "a", "b", 3 - at, True, name, "m-b") for at, name in enumerate(names)]
    assert votes("graded", "annotator__name", "comparison__response_b__model") == expected


def annotation(who, *values, **more):
    return {"completed_by": who, "result": [{"value": value} for value in values], "lead_time": 4, **more}


TASK = {
    "id": 1,
    "data": {"text": "Q", "old": "one", "new": "two"},
    "annotations": [
        annotation(1, {"selected": "right"}, {"choices": ["Slightly better"]}, {"text": ["Why"]}),
        annotation({"id": 2, "email": "annotator-2@example.org"}, {"choices": ["tie"]}),
        annotation(3, was_cancelled=True),
    ],
}


def test_label_studio_goes_by_field_order_and_says_so(load):
    report = load([TASK, {"id": 2, "data": {"text": "R", "old": "1", "new": "2"}, "annotations": []}])
    assert votes("annotator__name", "reason", "seconds") == [
        ("Q", "one", "two", -1, "1", "Why", 4),
        ("Q", "one", "two", 0, "annotator-2@example.org", "", 4),
    ]
    assert (report["format"], Comparison.objects.count()) == ("jsonl/label-studio", 2)
    assert "old is the left one" in report["notes"][0]
    assert report["notes"][1] == "Skipped or empty annotations are not votes (rows: 1)"


def test_models_follow_their_texts_when_map_turns_the_sides(load):
    data = {"prompt": "Q", "answer1": "one", "answer2": "two", "model1": "m1", "model2": "m2"}
    load([TASK | {"data": data}], "--map", "response_a=answer2")
    assert votes("comparison__response_a__model")[0] == ("Q", "two", "one", -1, "m2")


def test_argilla_rankings_labels_and_data_sets(load):
    fields = {"instruction": "Q", "response1": "one", "response2": "two"}
    ranked = [{"value": ["response2", "response1"], "user_id": "u"}, {"value": ["x"], "status": "discarded"}]
    responses = {"rank": ranked, "why": [{"value": "It is shorter", "user_id": "u"}]}
    report = load([{"id": "r", "fields": fields, "metadata": {}, "responses": responses}], "--vouch", "submitted")
    assert report["format"] == "jsonl/argilla"
    load([{"id": "r", **fields, "best.responses": ["response1", "tie"], "best.responses.users": ["v", "w"]}])
    assert [vote[3:] for vote in votes("annotator__name", "reason")] == [
        (-3, "u", "It is shorter"),
        (3, "v", ""),
        (0, "w", ""),
    ]


def test_an_argilla_ranking_of_three_is_three_votes_and_two_questions_need_a_choice(load):
    answers = {
        name: [{"value": list(order), "user_id": "u", "status": "submitted"}]
        for name, order in (("style", "rqp"), ("truth", "pqr"))
    }
    record = {"fields": {"prompt": "Q", "p": "1", "q": "2", "r": "3"}, "responses": answers}
    with pytest.raises(CommandError, match=r"--map winner=QUESTION\. The questions are: style, truth"):
        load([record])
    load([record], "--map", "winner=style")
    assert votes() == [("Q", "1", "2", -3), ("Q", "1", "3", -3), ("Q", "2", "3", -3)]


def test_a_column_for_each_annotator_even_one_who_starts_late(table):
    lines = [f"Q{n},more,one,two,A,{'tie' if n == 0 else ''},{'right' if n == 299 else ''}" for n in range(300)]
    report = table("\n".join(["instruction,input,response1,response2,north,south,east", *lines]))
    assert (report["format"], report["added"]) == ("csv/annotator-columns", 302)
    assert "one annotator's votes: north, south, east." in report["notes"][0]
    assert votes("annotator__name")[-1] == ("Q299\n\nmore", "one", "two", -3, "east")


def test_numbers_for_winners_are_never_guessed(table):
    text = "idx,prompt,response1,response2,annotator1,annotator2\n0,Q,one,two,2,0\n1,R,one,two,1,1\n"
    with pytest.raises(CommandError, match="could mean either side or a tie"):
        table(text)
    table(text, "--winners", "0=tie,1=a,2=b")
    assert [vote[3] for vote in votes()] == [-3, 0, 3, 3]


@pytest.mark.parametrize(
    ("text", "preferences"),
    [
        ("winner,loser\nx,y\nx,y\n", [3, 3]),
        ("left,right,winner\nA,B,B\nC,A,C\nB,C,tie\n", [-3, 3, 0]),
        ("model_a,model_b,winner_model_a,winner_model_b,winner_tie\nx,y,0,1,0\nx,y,0,0,1\n", [-3, 0]),
        ("model_a,model_b,preference\nx,y,B\nx,y,2\n", [-3, 2]),
    ],
)
def test_other_ways_to_name_the_winner(table, text, preferences):
    table(text)
    assert [vote[3] for vote in votes()] == preferences


def test_one_date_settles_the_order_for_the_others(table):
    with pytest.raises(CommandError, match="--dates dmy"):
        table("left,right,winner,date\nx,y,a,01/02/2024\n")
    table("left,right,winner,date\nx,y,a,01/02/2024\nx,y,a,31/01/2024\n")
    table("left,right,winner,date\nx,y,a,03/04/2024\n", "--dates", "mdy")
    assert [f"{vote[4]:%d %b}" for vote in votes("time")] == ["01 Feb", "31 Jan", "04 Mar"]


def test_a_foreign_table_keeps_its_apostrophes_and_json_texts_but_chats_are_read(command, tmp_path):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("prompt", "chosen", "rejected"), (json.dumps(EARLIER), "'=1+1", '{"a": [1]}')])
    command("import", "study", tmp_path / "t.csv")
    assert votes() == [("Q", "'=1+1", '{"a": [1]}', 3)]


def test_map_follows_a_path(load):
    paths = ("--map", "response_a=answers.0.text", "--map", "response_b=answers.1.text")
    report = load([{"prompt": "Q", "answers": [{"text": "one"}, {"text": "two"}], "winner": "b"}], *paths)
    assert (votes(), report["notes"]) == ([("Q", "one", "two", -3)], [])


def test_map_to_a_column_that_no_row_has_is_refused(load):
    with pytest.raises(CommandError, match=r"no column 'victor' to read winner from\. The columns are: prompt, "):
        load([row()], "--map", "winner=victor")
    assert load([*map(row, range(300)), row(victor="a")], "--map", "winner=victor")["added"] == 301


@pytest.mark.parametrize("vote", [{"winnr": "a"}, {"better_one": "the second"}, {"gold_label": 1}])
@pytest.mark.parametrize("before", [0, 300])
def test_a_likely_vote_column_is_not_left_unread(load, vote, before):
    rows = [*map(row, range(before)), row(-1, **vote)]
    with pytest.raises(CommandError, match=f"the column '{next(iter(vote))}' seems to hold votes"):
        load(rows)
    assert load(rows, "--map", "winner=")["notes"][0].startswith(
        f"Extra columns, taken as metadata: {next(iter(vote))}."
    )
    assert not Judgment.objects.exists()


def test_a_column_that_first_appears_late_is_read(load):
    load([*map(row, range(300)), row(choice="left", worker="w")])
    assert [vote[3:] for vote in votes("annotator__name")] == [(3, "w")]


def test_a_misnamed_prompt_is_noted(load):
    extra, missing = load([{"promt": "Q", "response_a": "1", "response_b": "2", "winner": "a"}])["notes"]
    assert extra == "Extra columns, taken as metadata: promt. If one is a field, read it with --map FIELD=COLUMN."
    assert missing.startswith("There is no prompt text")


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"prompt": "Q", "completion": "A", "label": True}, "--kind feedback"),
        ({"name": "x", "age": 3}, "The columns are: name, age"),
    ],
)
def test_a_file_of_something_else_is_refused_once(load, record, cause):
    with pytest.raises(CommandError, match=cause) as refusal:
        load([record] * 20)
    assert "\n" not in str(refusal.value)


def test_a_growing_anonymous_log_is_known_by_its_ids_and_times(load):
    log = [row(winner="a", id=number, time=1700000000 + number) for number in range(3)]
    assert [load(log[:2])["added"], load(log)["added"]] == [2, 1]
    daily = [row(9, winner="a", prompt_id="q", time="2024-01-01")] * 2
    assert [load(daily[:1])["added"], load(daily, "--identical", "new")["added"]] == [1, 2]


def test_a_second_category_for_a_prompt_is_noted(load):
    assert load([row(winner="a", category="maths")])["notes"] == []
    [note] = load([row(winner="b", category="code"), row(winner="tie", category="maths"), row(winner="both_bad")])[
        "notes"
    ]
    assert "another category" in note
    assert note.endswith("(rows: 1)")
