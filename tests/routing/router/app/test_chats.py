"""OpenAI-style `messages` in place of a task."""

import csv
import json

import pytest

from routing.router.gathering import Given, gather
from routing.router.lines import MAX_TASK_CHARACTERS
from routing.router.models import Route, StoredLine
from support.routing import PRICES
from tiebreak.progress import silent

BASE = "/api/v1/projects/study/"
HARD = "theorem proof lemma please"
CALL = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}


def chat(question=HARD):
    return [
        {"role": "system", "content": "spelling grammar comma " * 500},
        {"role": "user", "content": "greeting letter birthday"},
        {"role": "assistant", "content": "Happy birthday!"},
        {"role": "user", "content": [{"type": "text", "text": question}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "Nothing found."},
    ]


def test_a_chat_is_routed_by_the_text_that_it_would_teach(project, trained, api, load):
    service = api("service")
    answer = service.post(f"{BASE}route/", {"messages": chat(), "explore": 0})
    assert (answer.status_code, answer.json().get("model")) == (200, "dear")
    load([{"messages": chat(), "scores": {"dear": 1}}], "--kind", "scores")
    assert service.post(f"{BASE}outcomes/", {"messages": chat(), "model": "dear", "score": 0}).status_code == 201
    sides = {"response_a": "One", "model_a": "cheap", "response_b": "Two", "model_b": "dear"}
    load([{"prompt": chat(), **sides, "winner": "a"}])
    [row] = gather(project, Given(), "", PRICES, silent).production
    assert row.line.task == Route.objects.get().task == HARD
    assert row.line.scores == pytest.approx({"cheap": 1, "dear": 1 / 3})


def test_a_long_document_keeps_its_end_up_to_the_limit(trained, api, signed_in):
    service, web, question = api("service"), signed_in("curator"), HARD.rjust(MAX_TASK_CHARACTERS, ".")
    assert service.post(f"{BASE}route/", {"tasks": [{"messages": chat(question)}]}).status_code == 200
    assert Route.objects.get().task == question
    assert HARD in web.get(f"/admin/p/study/router/route/{Route.objects.get().pk}/change/").text
    assert "longer than 1,000,000" in service.post(f"{BASE}route/", {"messages": chat(f"{question}?")}).text
    page = web.post("/admin/p/study/router/", {"task": question, "policy": "keep_quality", "value": 0.95})
    assert page.context["trial"].task == question
    assert "maxlength" not in str(page.context["form"]["task"])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"messages": chat(), "task": HARD}, "not both"),
        ({"messages": []}, "must be a list"),
        ({"messages": chat(" ")}, "whose last user turn has text"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "Images cannot be read"),
        ({"messages": [{"role": "usr", "content": HARD}]}, "message 1 has the role"),
    ],
)
def test_a_bad_chat_says_why(trained, api, body, cause):
    answer = api("service").post(f"{BASE}route/", body)
    assert (answer.status_code, cause in answer.text) == (400, True), answer.text


@pytest.mark.parametrize("name", ["chats.jsonl", "request.json"])
def test_the_command_routes_a_file_of_chats(trained, command, tmp_path, name):
    (path := tmp_path / name).write_text(json.dumps({"model": "any", "messages": chat()}))
    assert [one["model"] for one in command("router", "route", "study", "--in", path)["routes"]] == ["dear"]
    assert Route.objects.get().task == HARD


def test_a_spreadsheet_of_scores_may_hold_chats(project, command, tmp_path):
    with (path := tmp_path / "scores.csv").open("w", newline="") as file:
        scores = '{"dear": 1}'
        csv.writer(file).writerows(
            [("task", "Messages", "scores"), ("", json.dumps(chat()), scores), ("A", "", scores)]
        )
    command("import", "study", path, "--kind", "scores")
    assert set(StoredLine.objects.values_list("task", flat=True)) == {HARD, "A"}


@pytest.mark.parametrize(
    ("pasted", "task"),
    [(json.dumps(chat()), HARD), (json.dumps({"messages": chat()}), HARD), ('[{"a": 1}]', '[{"a": 1}]')],
    ids=["messages", "request", "other JSON"],
)
def test_the_try_form_takes_a_chat(trained, signed_in, pasted, task):
    page = signed_in("curator").post("/admin/p/study/router/", {"task": pasted, "policy": "cost_weight", "value": 0})
    assert page.context["trial"].task == task
