"""Which model answers: the router, swaps, what a model can take, failures, rests, tool loops and shadow mode."""

import threading

import openai
import pytest

from routing.proxy.models import LoggedRequest
from routing.router.models import Route
from support.proxy import RunningProxy, soon
from support.routing import EASY, HARD
from support.stand_in import Stream, completion, refusal, usual
from tiebreak.errors import BadInput
from tiebreak.projects.configuration import configure

EASY_TASK, HARD_TASK = f"{EASY[0]} case", f"{HARD[0]} case"
TOOLS = [{"type": "function", "function": {"name": "look"}}]
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 100_000}}


def failing(stand_in, **answers):
    stand_in.answer = lambda body: answers.get(body["model"]) or usual(body)


def asked(stand_in):
    return [body["model"] for body in stand_in.bodies]


def test_the_default_answers_until_a_version_serves_and_again_when_it_is_withdrawn(
    proxy, request, command, project, set_up, logged
):
    assert proxy.model_for(EASY_TASK) == "dear"
    request.getfixturevalue("router")
    assert [proxy.model_for(task) for task in (EASY_TASK, HARD_TASK)] == ["cheap", "dear"]
    command("retract", project.slug, project.imports.get().pk)
    soon(lambda: proxy.model_for(EASY_TASK) == "dear")
    set_up(proxy_default="cheap")
    assert proxy.model_for(HARD_TASK) == "cheap"
    assert [(one.how, one.version_id is None) for one in logged()[:3]] == [("default", True), *[("routed", False)] * 2]
    route = Route.objects.get(decision_id=logged()[1].decision_id)
    assert (route.version.number, route.cost, route.best_cost) == (1, pytest.approx(7e-6), pytest.approx(270e-6))
    assert route.predictions["cheap"] > 0.8


def test_the_last_user_text_is_routed_whatever_follows_it(proxy, router):
    def chat(*turns):
        return [{"role": role, "content": content} for role, content in turns]

    earlier = [("system", HARD_TASK), ("user", HARD_TASK), ("assistant", HARD_TASK)]
    parts = [{"type": "text", "text": EASY_TASK}, PICTURE]
    for ending in ([], [("assistant", None)], [("tool", HARD_TASK)], [("user", [PICTURE])]):
        assert proxy.model_for(chat(*earlier, ("user", parts), *ending)) == "cheap"
    assert proxy.model_for(chat(("system", EASY_TASK))) == "dear"


def test_a_router_that_fails_leaves_the_answer_to_the_default(proxy, router, monkeypatch):
    monkeypatch.setattr("routing.proxy.choosing.vectors_of", lambda *_, **__: 1 / 0)
    assert proxy.model_for(EASY_TASK) == "dear"


def test_a_setting_must_name_an_endpoint_and_a_removed_default_is_an_error(proxy, project, command, set_up):
    for setting in ("proxy_default", "duel_judge"):
        with pytest.raises(BadInput, match="Did you mean 'cheap'"):
            configure(project, {setting: "cheep"}, actor="test")
    set_up(proxy_default="cheap")
    command("endpoint", project.slug, "cheap", "--remove")
    set_up(duel_rate=0.1)
    with pytest.raises(openai.InternalServerError, match="proxy_default names 'cheap'"):
        proxy.ask()


@pytest.mark.parametrize(
    ("flags", "needs"),
    [
        (["--no-tools"], {"messages": EASY_TASK, "tools": TOOLS}),
        (["--no-images"], {"messages": [{"role": "user", "content": [{"type": "text", "text": EASY_TASK}, PICTURE]}]}),
        (
            ["--context-tokens", 4000],
            {
                "messages": [
                    {"role": role, "content": text} for role, text in (("system", "word " * 4000), ("user", EASY_TASK))
                ]
            },
        ),
        (["--context-tokens", 4000], {"messages": EASY_TASK, "max_tokens": 4000}),
    ],
)
def test_a_model_that_cannot_take_the_request_is_not_asked(proxy, router, stand_in, endpoint, flags, needs):
    assert proxy.model_for(**needs) == "cheap"
    endpoint("cheap", *flags)
    proxy.catch_up()
    assert (proxy.model_for(**needs), proxy.model_for(EASY_TASK)) == ("dear", "cheap")
    failing(stand_in, dear=refusal(500))
    with pytest.raises(openai.InternalServerError):
        proxy.ask(**needs)
    assert asked(stand_in) == ["cheap", "dear", "cheap", "dear"]


def test_a_pictures_bytes_are_not_taken_for_text(proxy, router, endpoint):
    endpoint("cheap", "--context-tokens", 4000)
    proxy.catch_up()
    assert proxy.model_for([{"role": "user", "content": [{"type": "text", "text": EASY_TASK}, PICTURE]}]) == "cheap"


def test_a_request_that_no_model_can_take_is_refused_unless_its_size_is_in_doubt(proxy, endpoint, stand_in):
    for name, size in (("dear", 1000), ("cheap", 2000)):
        endpoint(name, "--no-tools", "--context-tokens", size)
    proxy.catch_up()
    with pytest.raises(openai.BadRequestError, match="dear takes no tools, cheap takes no tools"):
        proxy.ask(tools=TOOLS)
    with pytest.raises(openai.BadRequestError, match="largest context has 2,000") as raised:
        proxy.ask("word " * 3000)
    assert (raised.value.code, stand_in.requests) == ("context_length_exceeded", [])
    assert proxy.model_for("word " * 1500) == "cheap"


def test_the_next_best_answers_and_the_failing_endpoint_rests(proxy, router, stand_in, endpoint, logged, monkeypatch):
    endpoint("spare")
    proxy.catch_up()
    failing(stand_in, cheap=refusal(503, f"Cannot do {EASY_TASK}"))
    assert [proxy.model_for(EASY_TASK, stream=stream) for stream in (True, False)] == ["dear", "dear"]
    assert asked(stand_in) == ["cheap", "dear", "dear"]
    assert [(one.failures, one.failed_cost) for one in logged()] == [("cheap: 503", 0), ("", 0)]

    failing(stand_in, dear=refusal(500), spare=refusal(401))
    assert proxy.model_for(EASY_TASK) == "cheap", "One at rest is the last resort."
    assert asked(stand_in)[3:] == ["dear", "spare", "cheap"]


def test_an_endpoint_rests_as_long_as_it_asks_and_is_then_used_again(proxy, stand_in):
    stand_in.answers.append(refusal(429, headers={"Retry-After": "0.3"}))
    assert proxy.model_for() == "cheap"
    assert soon(lambda: proxy.model_for() == "dear", seconds=8)


def test_a_hung_endpoint_rests_once_a_few_callers_have_given_up_and_is_not_waited_for_without_end(
    proxy, stand_in, set_up, monkeypatch
):
    monkeypatch.setattr("routing.proxy.exchange.IMPATIENT_SECONDS", 0)
    failing(stand_in, dear=Stream([threading.Event()]))
    for _ in range(3):
        with pytest.raises(openai.APITimeoutError):
            proxy.ask(timeout=0.5)
        proxy.settle()
    assert proxy.model_for() == "cheap"
    failing(stand_in, cheap=Stream([threading.Event()]))
    set_up(proxy_answer_seconds=0.2)
    assert proxy.model_for() == "dear"


def test_one_callers_500_from_a_named_model_rests_nobody(proxy, stand_in):
    stand_in.answers.append(refusal(500))
    with pytest.raises(openai.InternalServerError):
        proxy.ask(model="dear")
    assert proxy.model_for() == "dear"


def test_when_every_model_fails_the_error_names_them_all(proxy, stand_in, logged):
    failing(stand_in, dear=refusal(401), cheap=refusal(429, headers={"Retry-After": "7"}))
    with pytest.raises(openai.RateLimitError, match=r"dear: 401, cheap: 429") as raised:
        proxy.ask()
    assert raised.value.response.headers["retry-after"] == "7"
    assert ([(one.ending, one.cost) for one in logged()], Route.objects.count()) == ([("failed", 0)], 0)


@pytest.mark.parametrize(
    ("answer", "takes_over"),
    [
        (refusal(400, "Too much.", code="context_length_exceeded"), True),
        (refusal(500, "the request exceeds the available context size"), True),
        (refusal(400, "Unsupported value: 'temperature'", code="unsupported_value"), True),
        (refusal(404, "No endpoints found that support image input"), True),
        (refusal(500, "Failed to parse tools: Missing tool function"), True),
        (refusal(400, "Invalid role"), False),
        (refusal(400, "The prompt is not supported by our policy", code="content_filter"), False),
    ],
)
def test_a_refusal_of_one_request_rests_nobody(proxy, stand_in, answer, takes_over):
    stand_in.answers.append(answer)
    if takes_over:
        assert proxy.model_for() == "cheap"
    else:
        with pytest.raises(openai.BadRequestError):
            proxy.ask()
    assert proxy.model_for() == "dear"
    assert len(stand_in.requests) == 2 + takes_over


def test_neither_a_judge_nor_a_retired_model_stands_in(proxy, stand_in, endpoint, set_up):
    endpoint("judge")
    set_up(duel_judge="judge")
    failing(stand_in, dear=refusal(500), cheap=refusal(500))
    for settings, expected in (({}, ["dear", "cheap"]), ({"router_models": "cheap"}, ["cheap"])):
        set_up(**settings)
        stand_in.requests.clear()
        with pytest.raises(openai.InternalServerError):
            proxy.ask()
        assert asked(stand_in) == expected


def calling(call_id):
    call = {"id": call_id, "type": "function", "function": {"name": "look", "arguments": "{}"}}
    return completion(None, "tool_calls", tool_calls=[call])


def after_call(chat, call_id):
    return [
        *chat,
        calling(call_id).body["choices"][0]["message"],
        {"role": "tool", "tool_call_id": call_id, "content": "1"},
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_keeps_its_model_through_a_swap_and_a_restart(proxy, stand_in, request, stream):
    chat, other = [{"role": "user", "content": EASY_TASK}], [{"role": "user", "content": f"{EASY[1]} case"}]
    stand_in.answers.extend([calling("call_0"), calling("call_1")])
    assert proxy.model_for(chat, tools=TOOLS, stream=stream) == "dear"
    request.getfixturevalue("router")
    chat = after_call(chat, "call_0")
    assert proxy.model_for(chat, tools=TOOLS, stream=stream) == "dear"
    assert proxy.model_for(after_call(other, "call_0"), tools=TOOLS) == "cheap", "Short ids recur in other chats."
    proxy.settle()
    chat = [*after_call(chat, "call_1"), {"role": "user", "content": f"A reminder: {EASY_TASK}"}]
    with RunningProxy(proxy.token) as restarted:
        assert restarted.model_for(chat, tools=TOOLS) == "dear"
    ended = [*chat, {"role": "assistant", "content": "Done."}, {"role": "user", "content": EASY_TASK}]
    assert proxy.model_for(ended, tools=TOOLS) == "cheap"


def test_a_tool_loop_stays_with_the_model_that_took_over(proxy, router, stand_in):
    chat = [{"role": "user", "content": EASY_TASK}]
    stand_in.answers.extend([refusal(400, "It does not support that."), calling("call_0")])
    assert proxy.model_for(chat, tools=TOOLS) == proxy.model_for(after_call(chat, "call_0"), tools=TOOLS) == "dear"


def test_shadow_mode_sends_everything_to_the_default_and_logs_the_routers_choice(proxy, router, set_up, stand_in):
    set_up(proxy_shadow=True)
    assert [proxy.model_for(task) for task in (EASY_TASK, HARD_TASK)] == asked(stand_in) == ["dear", "dear"]
    proxy.settle()
    rows = LoggedRequest.objects.order_by("created").values_list("how", "model", "routed")
    assert list(rows) == [("shadow", "dear", "cheap"), ("shadow", "dear", "dear")]
