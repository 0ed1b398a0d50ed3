"""The commands, the API and the admin."""

import io

import pytest
from django.core.management import CommandError, call_command

from routing.controller import rows
from routing.controller.engine.heads import BY_NAME
from routing.controller.jobs import TRAIN
from routing.controller.replay import buffer
from support.agent import API, FRESH, IMPORTED, chat
from tiebreak.jobs.running import run

SLEEP, HAIKU = chat("I need somewhere to sleep in Graz", id=7), chat("Write a haiku about the weather in Graz")
PAGE = "/admin/p/study/controller/"
HOSTILE = "<img src=x onerror=alert(1)>"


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


def test_the_api_does_what_the_commands_do(imported, controller, api, jsonl):
    curator, service = api("curator"), api("service")

    def finished(route, body):
        answer = curator.post(API + route, body, format="json")
        assert answer.status_code == 202
        run(answer.json()["id"])
        return curator.get(answer["Location"]).json()["result"]

    assert service.post(API + "train/").status_code == 403
    assert finished("train/", {"seed": 0})["swapped"]
    assert finished("evaluate/", {"rows": FRESH}) == controller("evaluate", "--in", jsonl(FRESH))
    many = service.post(API + "predict/", {"rows": [SLEEP, HAIKU]}, format="json").json()
    assert many == controller("predict", "--in", jsonl([SLEEP, HAIKU]))
    one = service.post(API + "predict/", SLEEP | {"top_k": 1}, format="json").json()
    assert (one["tool"], len(one["top"]), len(one["predictions"])) == ("book_hotel", 1, 1)


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("predict/", {}, "not a conversation"),
        ("predict/", SLEEP | {"top_k": 0}, "top_k"),
        ("predict/", {"rows": [SLEEP] * 65}, "at most 64"),
        ("predict/", SLEEP | {"tools": [{"name": f"t{at}"} for at in range(2049)]}, "2,048"),
        ("evaluate/", {"rows": [SLEEP]}, "row 1"),
        ("train/", {"dryrun": True}, "no such field"),
    ],
)
def test_the_api_refuses_bad_bodies(api, route, body, cause):
    answer = api("curator").post(API + route, body, format="json")
    assert answer.status_code == 400
    assert cause in answer.text


def test_the_page_trains_shows_figures_and_tries_a_chat(load, controller, signed_in, project):
    load([row | {"source_model": HOSTILE} for row in IMPORTED], "--kind", "conversations")
    web = signed_in("curator")
    web.post(PAGE + "train/")
    run(project.jobs.get(kind=TRAIN).pk)
    page = web.get(PAGE)
    assert all(
        text in page.text for text in ("Version 1", "Loss by epoch", "permission", "Worst confusions", "&lt;img")
    )
    tried = web.post(PAGE, {"chat": SLEEP["messages"][0]["content"], "tools": page.context["form"].initial["tools"]})
    assert "<b>book_hotel</b>" in tried.text
    typed = web.post(PAGE, {"chat": "[urgent] Hello", "tools": f"{HOSTILE}: Greets\r\n"})
    assert (len(typed.context["choices"]), HOSTILE in typed.text) == (2, False)
    assert "The chat is not valid JSON" in web.post(PAGE, {"chat": '[{"role"'}).text


def test_the_buffer_is_listed_and_cleared_in_the_admin(signed_in, project):
    buffer.add(project, rows.live_in_request([chat(HOSTILE, HOSTILE, source_model=HOSTILE), *FRESH[:2]]))
    web, first = signed_in("curator"), project.replay_samples.earliest("pk").pk
    for url in PAGE + "replaysample/", f"{PAGE}replaysample/{first}/change/":
        text = web.get(url).text
        assert ("&lt;img src=x" in text, HOSTILE in text) == (True, False)
    web.post(PAGE + "replaysample/", {"action": "remove", "_selected_action": first})
    assert "removes 2 live samples" in web.get(PAGE + "clear/").text
    web.post(PAGE + "clear/")
    assert not project.replay_samples.exists()


def test_a_chat_is_tried_with_tools_however_they_are_typed(signed_in, api):
    web, names = signed_in("curator"), ["get_weather", "send_email"]
    for typed in (
        '["get_weather","send_email"]',
        "['get_weather', 'send_email']",
        "[get_weather, send_email]",
        '[\r\n  "get_weather",\r\n  {"name": "send_email"}\r\n]',
        "“get_weather”, “send_email”",
        "get_weather, send_email",
        "get_weather send_email",
        "- get_weather\r\n- send_email",
        "1. get_weather: Rain, wind or sun\r\n2. send_email: Writes; sends",
        '{"name": "get_weather"}\r\n{"name": "send_email"}',
        '{"tools": ["get_weather", "send_email"]}',
    ):
        choices = web.post(PAGE, {"chat": "Will it rain?", "tools": typed}).context["choices"]
        assert sorted(name for name, _ in choices) == ["<no_tool>", *names], typed
    assert "not valid JSON" in web.post(PAGE, {"chat": "Hello", "tools": '[{"name": "a"'}).text
    service = api("service")
    for tools in (names, '["get_weather","send_email"]'):
        answer = service.post(API + "predict/", chat("Will it rain?") | {"tools": tools}, format="json").json()
        assert sorted(one["tool"] for one in answer["top"]) == names
    assert service.post(API + "predict/", chat("Hi") | {"tools": "a, b"}, format="json").status_code == 400
