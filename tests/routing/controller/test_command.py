"""The commands, the API and the admin."""

import io

import pytest
from django.core.management import CommandError, call_command

from routing.controller.engine.samples import BY_NAME
from support.agent import FRESH, IMPORTED, chat

SLEEP, HAIKU = chat("I need somewhere to sleep in Graz", id=7), chat("Write a haiku about the weather in Graz")
PAGE = "/admin/p/study/controller/"


def printed(*arguments):
    call_command("controller", *map(str, arguments), stdout=(out := io.StringIO()), stderr=out)
    return out.getvalue()


def test_it_trains_predicts_and_evaluates(trained, controller, jsonl):
    assert (trained["decision"], trained["samples"], trained["version"]) == ("swap", 200, 1)
    answer = controller("predict", "--in", jsonl([SLEEP, HAIKU, HAIKU | {"tools": []}]), "--top-k", 2)
    hotel, haiku, bare = answer["predictions"]
    assert (answer["predictor"], hotel["id"], hotel["tool"], haiku["tool"]) == (
        "trained",
        "7",
        "book_hotel",
        "<no_tool>",
    )
    assert [one["tool"] == "book_hotel" for one in hotel["top"]] == [True, False]
    assert (bare["tool"], bare["confidence"], bare["top"]) == ("<no_tool>", 1, [])
    assert (set(hotel["heads"]), hotel["heads"]["permission"]["value"], hotel["heads"]["stall"]) == (
        {*BY_NAME},
        True,
        None,
    )
    assert controller("evaluate")["accuracy"] == trained["metrics"]["accuracy"]
    fresh = controller("evaluate", "--in", jsonl(FRESH))
    assert fresh["samples"] == len(FRESH)
    assert fresh["accuracy"] > fresh["baseline_accuracy"]
    assert "where the baseline gets" in printed("evaluate", "study")


def test_the_same_run_changes_nothing_and_a_better_one_can_be_rolled_back(trained, controller, load, project):
    assert controller("train")["decision"] == "no-improvement"
    with pytest.raises(CommandError, match="no earlier"):
        controller("rollback")
    outcomes = [{"feature_text": f"{('hard', 'easy')[at % 2]} job {at}", "success": at % 2} for at in range(200)]
    load(outcomes, "--kind", "conversations")
    dry = controller("train", "--dry-run", "--seed", 0)
    assert (dry["decision"], project.versions.count()) == ("would-swap", 1), dry["reason"]
    assert "Version 2 now serves" in printed("train", "study", "--encoder", "lexical")
    back = controller("rollback")
    assert (back["swapped"], back["version"], back["metrics"]) == (True, 1, trained["metrics"])


def test_until_a_candidate_passes_the_baseline_answers_and_says_so(load, controller, jsonl, signed_in):
    load(IMPORTED[:8], "--kind", "conversations")
    with pytest.raises(CommandError, match="controller_epochs=0"):
        controller("train", "--epochs", 0)
    result = controller("train")
    assert (result["decision"], result["swapped"], result["samples"]) == ("below-threshold", False, 8)
    assert "No controller has passed the gate" in result["reason"]
    questions = jsonl([chat("Book a hotel room")])
    answer = controller("predict", "--in", questions)
    assert (answer["predictor"], answer["version"], answer["predictions"][0]["tool"]) == (
        "baseline",
        None,
        "book_hotel",
    )
    assert "baseline answers" in printed("predict", "study", "--in", questions)
    assert "baseline answers" in signed_in("curator").get(PAGE).text


@pytest.mark.parametrize("action", ["predict", "evaluate"])
def test_a_bad_row_is_named(controller, jsonl, action):
    with pytest.raises(CommandError, match=r"rows-0.jsonl, line 2: .*role") as refusal:
        controller(action, "--in", jsonl([FRESH[0], {"messages": [{"role": "pirate", "content": "Arr"}]}]))
    assert refusal.value.returncode == 1


@pytest.mark.parametrize("words", ["predict", "train --in x", "evaluate --seed 0", "train --seed -1"])
def test_wrong_usage_exits_2(controller, words):
    with pytest.raises(CommandError) as refusal:
        controller(*words.split())
    assert refusal.value.returncode == 2
