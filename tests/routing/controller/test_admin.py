from routing.controller import replay
from routing.controller.jobs import TRAIN
from routing.controller.models import Conversation
from support.agent import API, FRESH, IMPORTED, chat
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project

MARKUP = "<img src=x>secret"
LIST = "/admin/p/study/controller/conversation/"
SLEEP, HAIKU = chat("I need somewhere to sleep in Graz", id=7), chat("Write a haiku about the weather in Graz")
PAGE = "/admin/p/study/controller/"
HOSTILE = "<img src=x onerror=alert(1)>"


def test_a_conversation_is_shown_as_text_to_its_own_curators_alone(load, signed_in):
    call = {"role": "assistant", "tool_calls": [{"name": MARKUP, "arguments": MARKUP}]}
    row = {"messages": [{"role": "user", "content": MARKUP}, call], "tools": [{"name": MARKUP, "description": MARKUP}]}
    load(
        [row | {"id": MARKUP, "model": MARKUP, "image_paths": [MARKUP], "target_latency_s": 2.5}],
        "--kind",
        "conversations",
        "--map",
        "image_paths=",
    )
    detail = f"{LIST}{Conversation.objects.get().pk}/change/"
    web, stranger = signed_in("curator"), signed_in("curator", "stranger", find_or_create_project("other"))
    for url in (LIST, f"{LIST}?q=secret", detail):
        page = web.get(url).text
        assert "&lt;img src=x" in page
        assert "<img src=x" not in page
        assert "&lt;img src=x" not in stranger.get(url, follow=True).text
    assert "latency_s: 2.5" in page


def test_an_earlier_attempt_is_marked(load, signed_in):
    load([{"feature_text": "Login", "success": success} for success in (False, True)], "--kind", "conversations")
    assert signed_in("curator").get(LIST).text.count(">superseded<") == 1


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
    replay.add(project, replay.parse_live_samples([chat(HOSTILE, HOSTILE, source_model=HOSTILE), *FRESH[:2]]))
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
