import csv
import json

import pytest

from routing.router.formats import MAX_TASK_CHARACTERS, ScoreTable, parse_line, read_file
from routing.router.models import Route, StoredLine
from routing.router.training_data import GivenFiles, load_training_data
from support.routing import PRICES, trajectory
from tiebreak.errors import BadInput
from tiebreak.files.readers import Source
from tiebreak.files.shapes import Hints, Sample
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


@pytest.mark.parametrize(("complexity", "tier"), [(0, "cheap"), (0.339, "cheap"), (0.34, "mid"), (0.67, "strong")])
def test_tiers(complexity, tier):
    assert parse_line({**trajectory("h", "task")[0], "complexity": complexity}).tier == tier


def test_a_key_ignores_how_the_row_was_saved():
    cells = parse_line({"task": "t", "scores": '{"b": "0.5", "a": 1.0}', "embedding": "[1, 2]"})
    assert cells.key() == parse_line({"task": "t", "scores": {"a": 1, "b": 0.5}, "embedding": [1.0, 2.0]}).key()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scores": {"a": 1.5}}, "scores.a must be a number from 0 to 1"),
        ({"scores": {"a": None}}, "scores is missing"),
        ({"scores": [1]}, "must be an object"),
        ({"scores": {" ": 1}}, "name is empty"),
        ({"task": " "}, "task is missing"),
        ({"costs": {"a": -1}}, "costs.a"),
        *(({"embedding": bad}, "finite numbers") for bad in ([1, float("nan")], [10**400], ["1"], [[1]], 3)),
        ({"type": "outcome"}, "task_hash is missing"),
    ],
)
def test_a_bad_row_says_why(change, cause):
    with pytest.raises(BadInput, match=cause):
        parse_line({"task": "t", "scores": {"a": 1}, **change})


@pytest.mark.parametrize(
    ("text", "scores", "costs"),
    [
        ("id,prompt,org/elm,fir\n0,Add 2,True,False\n", {"org/elm": 1, "fir": 0}, {}),
        ("question,elm,fir,elm|total_cost,elm_response\nAdd 2,0.5,1,0.02,4\n", {"elm": 0.5, "fir": 1}, {"elm": 0.02}),
        ("task,elm_score,fir_score\nAdd 2,80%,0\n", {"elm": 0.8, "fir": 0}, {}),
        ("prompt,model,score\nAdd 2,elm,TRUE\n", {"elm": 1}, {}),
    ],
)
def test_a_table_gives_each_model_its_score(project, command, tmp_path, text, scores, costs):
    (path := tmp_path / "scores.csv").write_text(text)
    [(_, line)] = read_file(Source.named(str(path)))
    assert (line.task, line.scores, line.costs) == ("Add 2", scores, costs)
    assert [command("import", "study", path, "--kind", "scores")["added"] for _ in range(2)] == [1, 0]


def test_the_models_can_be_chosen():
    record = {"prompt": "Add 2", "elm": True, "fir": False, "checked": True}
    [row] = ScoreTable(Sample([record]), Hints({"scores": "elm,fir"})).rows(record)
    assert row["scores"] == {"elm": 1, "fir": 0}


def test_a_chat_is_routed_by_the_text_that_it_would_teach(project, trained, api, load):
    service = api("service")
    answer = service.post(f"{BASE}route/", {"messages": chat(), "explore": 0})
    assert (answer.status_code, answer.json().get("model")) == (200, "dear")
    load([{"messages": chat(), "scores": {"dear": 1}}], "--kind", "scores")
    assert service.post(f"{BASE}outcomes/", {"messages": chat(), "model": "dear", "score": 0}).status_code == 201
    sides = {"response_a": "One", "model_a": "cheap", "response_b": "Two", "model_b": "dear"}
    load([{"prompt": chat(), **sides, "winner": "a"}])
    [row] = load_training_data(project, GivenFiles(), "", PRICES, silent).production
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


def test_a_bad_chat_says_why(trained, api):
    service = api("service")
    for body, cause in (
        ({"messages": chat(), "task": HARD}, "not both"),
        ({"messages": []}, "must be a list"),
        ({"messages": chat(" ")}, "whose last user turn has text"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "Images cannot be read"),
        ({"messages": [{"role": "usr", "content": HARD}]}, "message 1 has the role"),
    ):
        answer = service.post(f"{BASE}route/", body)
        assert (answer.status_code, cause in answer.text) == (400, True), answer.text


def test_the_try_form_takes_a_chat(trained, signed_in):
    web, other = signed_in("curator"), '[{"a": 1}]'
    for pasted, task in ((json.dumps(chat()), HARD), (json.dumps({"messages": chat()}), HARD), (other, other)):
        page = web.post("/admin/p/study/router/", {"task": pasted, "policy": "cost_weight", "value": 0})
        assert page.context["trial"].task == task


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
