"""A column that only resembles one of a richer shape changes no vote, and one that matters is never dropped."""

import pytest
from django.core.management import CommandError

from annotations.models import Comparison, Judgment, Prompt, Response
from annotations.splits.hashes import stored_chat_json
from tiebreak import chat

PAIR = {"prompt": "Sides?", "response_a": "Six.", "response_b": "Five.", "model_a": "alder", "model_b": "birch"}
THREE = {"prompt": "Sides?", "response_1": "Six.", "response_2": "Five.", "response_3": "Four."}
TOOL = {"name": "tide", "parameters": {"type": "object"}}


def winners():
    sides = Judgment.objects.values_list("preference", "comparison__response_a__text", "comparison__response_b__text")
    return [a if preference > 0 else b for preference, a, b in sides]


def single(model, text, **more):
    return {"prompt": "Sides?", "model": model, "response": text, **more}


@pytest.mark.parametrize(
    "extra",
    [{"response_c": ""}, {"response_c": "A note"}, {"tools": {"search": True}}, {"images": "0"}, {"images": "no"}],
)
def test_a_pair_stays_the_same_vote(load, extra):
    vote = PAIR | {"winner": "a", "annotator": "r1"}
    load([vote])
    assert (load([vote | extra])["duplicates"], winners()) == (1, ["Six."])


@pytest.mark.parametrize(
    "row",
    [
        PAIR | {"rating_a": "good", "rating_b": "bad"},
        {"prompt": "Sides?", "responses": [{"text": "Six.", "rating": "good"}, {"text": "Five.", "rating": "bad"}]},
    ],
)
def test_ratings_in_words_are_listed_as_unread(load, row):
    report = load([row])
    assert (report["added"], winners()) == (1, [])
    assert "rating" in next(note for note in report["notes"] if "--map FIELD=COLUMN" in note)


@pytest.mark.parametrize("names", [("toney", "safeer"), ("quality_rater_1", "quality_rater_2")])
def test_annotators_names_are_no_criteria(load, names):
    load([PAIR | dict.fromkeys(names, "a")])
    assert winners() == ["Six."] * 2


@pytest.mark.parametrize(
    ("winner", "flags", "text"), [(1, (), "Six."), ("b", (), "Five."), (1, ("--winners", "1=b,2=a"), "Five.")]
)
def test_the_winner_of_three_follows_the_stated_codes(load, winner, flags, text):
    load([THREE | {"winner": winner}], *flags)
    assert winners() == [text] * 2


def test_scores_are_refused_with_a_scale_or_for_several_criteria(load):
    rows = [single("alder", "Six.", score=2, criterion="help"), single("birch", "Five.", score=1, criterion="help")]
    with pytest.raises(CommandError, match="--map rank=COLUMN if the lowest"):
        load(rows, "--scale", "a=1,b=5")
    with pytest.raises(CommandError, match="several criteria, such as help, toxic"):
        load([*rows, single("birch", "Five.", score=5, criterion="toxic")])
    load(rows)
    assert winners() == ["Six."]


def test_rows_of_one_response_keep_their_tools_and_need_their_pictures(load):
    with pytest.raises(CommandError, match=r"line 1: prompt: the picture 'one.png'"):
        load([single("alder", "Six.", images=["one.png"]), single("birch", "Five.", images=["two.png"])])
    load([single("alder", "Six.", tools=[TOOL]), single("birch", "Five.", tools=[TOOL])])
    assert Prompt.objects.get().tool_definitions[0]["function"]["name"] == "tide"


@pytest.mark.parametrize(
    ("row", "names"),
    [
        (
            {"instruction": "Sides?", "output_1": "Six.", "output_2": "Five.", "winner": "a", "annotator": "r1"},
            {"generator_1": "alder", "generator_2": "birch"},
        ),
        ({"prompt": "Sides?", "responses": ["Six.", "Five."]}, {"models": ["alder", "birch"]}),
    ],
)
def test_rows_whose_models_the_first_release_did_not_read_count_once(load, row, names):
    load([row])
    Prompt.objects.update(predates_tools=True)
    report = load([row | names])
    assert (report["added"], Response.objects.count(), Comparison.objects.count()) == (0, 2, 1)
    assert "did not read their models' names" in " ".join(report["notes"])


@pytest.mark.parametrize(
    ("content", "answer", "reasoning"),
    [
        ("Count them.</think>Six.", "Six.", "Count them."),
        ("Count them.\n</think>\n\nSix.", "Six.", "Count them."),
        ("<think>One.</think>\n<think>Two.</think>Six.", "Six.", "One.\n\nTwo."),
        ("<thinking>Count.</thinking> Six.", "Six.", "Count."),
        ("End it with `</think>`, as </think> closes it.", "End it with `</think>`, as </think> closes it.", None),
    ],
)
def test_reasoning_is_told_from_the_answer_however_it_is_tagged(content, answer, reasoning):
    message = chat.separate_reasoning({"role": "assistant", "content": content})
    assert (message["content"], message.get("reasoning_content")) == (answer, reasoning)


def test_a_prompt_has_one_side_of_a_split_with_its_reasoning_and_without():
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
    assert stored_chat_json("", chat.to_json([turns[0], turns[1] | {"reasoning_content": "Greet."}])) == chat.to_json(
        turns
    )
