"""Serving OpenAI's API: the routes, what is passed on, errors, tokens, and callers who leave."""

import json
import socket
import threading
from urllib.parse import unquote, urlsplit

import httpx2
import openai
import pytest
from django.db import connection

from routing.proxy.models import LoggedRequest
from support.proxy import HELLO, sdk, soon, text_of
from support.stand_in import DONE, Answer, Stream, chunk, completion, counted, refusal
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.credentials import issue_token, revoke

KEY = "sk-a-secret-of-some-length"
PICTURE = {"type": "image_url", "image_url": {"url": "https://example.com/cat.png", "detail": "low"}}


def post(proxy, content, path="/chat/completions", **headers):
    return httpx2.post(proxy.url + path, content=content, headers={"Authorization": f"Bearer {proxy.token}", **headers})


def test_the_sdk_lists_models_and_gets_an_answer_with_its_decision(proxy, logged):
    assert [one.id for one in proxy.client.models.list()] == ["tiebreak", "dear", "cheap"]
    assert proxy.client.models.retrieve("cheap").owned_by == "study"
    routed, named = proxy.raw(), proxy.raw(model="cheap")
    assert [one.parse().choices[0].message.content for one in (routed, named)] == ["dear on Hello", "cheap on Hello"]
    headers = [(one.headers["x-tiebreak-model"], one.headers["x-tiebreak-decision"]) for one in (routed, named)]
    assert [(one.model, one.decision_id) for one in logged()] == headers
    assert [one.how for one in logged()] == ["default", "named"]


def test_only_the_model_changes_on_the_way_there_and_nothing_on_the_way_back(proxy, stand_in, endpoint, monkeypatch):
    monkeypatch.setenv("THE_KEY", KEY)
    endpoint("dear", "--model", "vendor/large", "--key-env", "THE_KEY")
    proxy.catch_up()
    answer = completion(None, "tool_calls", tool_calls=[{"id": "1", "function": {"name": "f", "arguments": "{"}}])
    answer.body["provider"], answer.headers = {"name": "x"}, {"Set-Cookie": "a=b", "openai-organization": "theirs"}
    stand_in.answers.append(answer)
    sent = {
        "messages": [{"role": "developer", "content": "Hm."}, {"role": "user", "content": [PICTURE], "new": 1}],
        "tools": [{"type": "function", "function": {"name": "f", "strict": True}}],
        "max_completion_tokens": 7,
        "seed": 2**63 - 1,
    }
    got = proxy.raw(**sent, extra_body={"top_k": 5}, extra_headers={"X-Secret": "mine"})
    (request,) = stand_in.requests
    assert (request.path, request.body) == ("/v1/chat/completions", {**sent, "top_k": 5, "model": "vendor/large"})
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert not {proxy.token, "mine"} & set(str(request.headers).split())
    assert json.loads(got.content) == answer.body
    assert not {"set-cookie", "openai-organization"} & set(got.headers)


def test_an_endpoints_own_prompt_and_settings_apply_under_the_callers(proxy, stand_in, endpoint):
    limit = ("--max-tokens", 50, "--limit-name", "max_completion_tokens")
    endpoint("dear", "--system-prompt", "Be brief.", "--param", "temperature=0.2", "--param", "top_p=0.5", *limit)
    proxy.catch_up()
    proxy.ask([{"role": "system", "content": "Speak French."}, *HELLO], temperature=1, max_tokens=20)
    proxy.ask(max_tokens=99)
    assert stand_in.bodies[0] == {
        **{"model": "dear", "temperature": 1, "top_p": 0.5, "max_completion_tokens": 20},
        "messages": [{"role": "system", "content": "Be brief.\n\nSpeak French."}, *HELLO],
    }
    second = stand_in.bodies[1]
    assert (second["max_completion_tokens"], second["messages"][0]["content"]) == (50, "Be brief.")


def test_a_chunked_body_a_final_slash_and_an_event_stream_accept_header_are_taken(proxy):
    content = json.dumps({"model": "tiebreak", "messages": HELLO, "stream": True}).encode()
    answer = post(proxy, iter([content[:9], content[9:]]), "/chat/completions/", Accept="text/event-stream")
    assert (answer.status_code, answer.request.headers["transfer-encoding"]) == (200, "chunked")
    assert answer.content.endswith(DONE)


@pytest.mark.parametrize(
    ("content", "param"),
    [
        *((bad, None) for bad in (b"", b"{", b"[]", b"\xff", b"[" * 300 + b"]" * 300, b"[" * 100_000)),
        ({"messages": HELLO}, "model"),
        *(({"model": "tiebreak", "messages": bad}, "messages") for bad in (None, [], "Hi", ["Hi"])),
        ({"model": "tiebreak", "messages": HELLO, "stream": "yes"}, "stream"),
        ({"model": "tiebreak", "messages": HELLO, "stream_options": 1}, "stream_options"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_gets_an_error_in_openais_shape_that_is_not_retried(proxy, stand_in, content, param):
    answer = post(proxy, content if isinstance(content, bytes) else json.dumps(content))
    assert (answer.status_code, answer.headers["x-should-retry"]) == (400, "false")
    assert list(answer.json()["error"]) == ["message", "type", "param", "code"]
    assert (answer.json()["error"]["param"], stand_in.requests) == (param, [])


@pytest.mark.parametrize("odd", [None, 1, "x", [1], [{"text": 1}], [{"id": [], "type": {}}], {"a": 1}], ids=str)
def test_odd_values_in_messages_are_left_to_the_endpoint(proxy, stand_in, endpoint, router, set_up, odd):
    endpoint("cheap", "--no-tools", "--no-images", "--context-tokens", 9999, "--system-prompt", "Hm.")
    set_up(duel_rate=1)
    stand_in.answer = lambda body: completion("Fine.")
    turns = [{"role": role, "content": odd, "tool_calls": odd} for role in ("system", "user", "assistant", odd)]
    body = {"messages": turns, "tools": odd, "max_tokens": odd, "n": odd}
    assert [post(proxy, json.dumps({"model": one, **body})).status_code for one in ("tiebreak", "cheap")] == [200, 200]


def test_a_body_past_the_limit_is_refused_before_it_is_read(proxy, monkeypatch):
    monkeypatch.setattr("routing.proxy.responses.MAX_BODY_BYTES", 2**20)
    assert post(proxy, iter([b" " * 2**19] * 3)).status_code == 413
    head = (
        f"POST /v1/chat/completions HTTP/1.1\r\nAuthorization: Bearer {proxy.token}\r\nContent-Length: {2**40}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", urlsplit(proxy.url).port)) as line:
        line.sendall(head.encode())
        assert line.recv(100).startswith(b"HTTP/1.1 413")


def test_unknown_models_and_routes_are_named(proxy):
    with pytest.raises(openai.NotFoundError, match="Did you mean 'cheap'") as raised:
        proxy.ask(model="cheep")
    assert (raised.value.code, raised.value.param) == ("model_not_found", "model")
    with pytest.raises(openai.NotFoundError, match="no model 'x'"):
        proxy.client.models.retrieve("x")
    with pytest.raises(openai.NotFoundError, match="POST /v1/chat/completions"):
        proxy.client.embeddings.create(model="cheap", input="Hi")
    assert httpx2.get(f"{proxy.url}/chat/completions").headers["allow"] == "POST"


def test_only_a_live_token_of_a_service_or_curator_gets_in_and_only_to_its_project(proxy, project, stand_in):
    def client(role, project=project):
        token, secret = issue_token(project, role, role, actor="test")
        return token, sdk(proxy.url, secret).chat.completions

    with pytest.raises(openai.AuthenticationError):
        sdk(proxy.url, "tb_unknown").models.list()
    assert httpx2.get(f"{proxy.url}/models").json()["error"]["code"] == "invalid_api_key"
    for role in ("annotator", "viewer"):
        with pytest.raises(openai.PermissionDeniedError):
            client(role)[1].create(model="tiebreak", messages=HELLO)
    with pytest.raises(openai.NotFoundError, match="no endpoints"):
        client("service", find_or_create_project("other"))[1].create(model="dear", messages=HELLO)
    assert not stand_in.requests
    token, curator = client("curator")
    assert curator.create(model="tiebreak", messages=HELLO).choices
    revoke(token, actor="test")
    proxy.catch_up()
    with pytest.raises(openai.AuthenticationError):
        curator.create(model="tiebreak", messages=HELLO)


def test_a_new_endpoint_answers_at_once_and_its_name_stays_text_in_the_header(proxy, endpoint):
    endpoint(name := "模型 100%/é")
    assert unquote(proxy.model_for(model=name)) == name
    assert proxy.client.models.retrieve(name).id == name


@pytest.mark.parametrize(
    ("answer", "status", "retry"),
    [
        (refusal(401, f"Incorrect API key provided: {KEY}, sk-a-****ngth"), 502, "false"),
        (refusal(404, "No such model"), 502, "false"),
        (refusal(429, code="insufficient_quota"), 502, "false"),
        (Answer(b"", 307, {"Location": "/elsewhere"}), 502, "false"),
        (refusal(429, headers={"retry-after-ms": 2500}), 429, "true"),
        (refusal(409), 502, "true"),
        (refusal(503), 502, "true"),
        (Answer(None), 502, "true"),
        (refusal(400, f"{KEY} sent nonsense"), 400, "false"),
    ],
)
def test_an_endpoints_failure_is_never_blamed_on_the_callers_token(
    proxy, stand_in, endpoint, monkeypatch, answer, status, retry
):
    monkeypatch.setenv("THE_KEY", KEY)
    endpoint("dear", "--key-env", "THE_KEY")
    proxy.catch_up()
    stand_in.answers.append(answer)
    with pytest.raises(openai.APIStatusError) as raised:
        proxy.ask(model="dear")
    response = raised.value.response
    assert (response.status_code, response.headers["x-should-retry"], len(stand_in.requests)) == (status, retry, 1)
    assert response.headers.get("retry-after") == ("3" if status == 429 else None)
    assert "sk-a" not in response.text


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_that_repeats_the_key_does_not_give_it_away(proxy, stand_in, endpoint, monkeypatch, stream):
    monkeypatch.setenv("THE_KEY", KEY)
    endpoint("dear", "--key-env", "THE_KEY")
    proxy.catch_up()
    stand_in.answers.append(completion(f"It is {KEY}"))
    assert (proxy.text() if stream else proxy.ask().choices[0].message.content) == "It is [key]"


def test_a_curators_private_address_is_not_called(proxy, project, stand_in):
    project.endpoints.update(may_be_private=False)
    proxy.catch_up()
    with pytest.raises(openai.InternalServerError, match="private, loopback or reserved"):
        proxy.ask()
    assert not stand_in.requests


def test_a_caller_who_leaves_a_stream_closes_the_call_and_is_billed_an_estimate(proxy, stand_in, logged):
    stand_in.answers.append(Stream([chunk("word " * 8), threading.Event()]))
    with proxy.ask(stream=True) as chunks:
        assert text_of([next(chunks)])
    assert stand_in.hung_up.wait(30)
    (row,) = logged()
    assert (row.ending, row.estimated, row.completion_tokens) == ("left", True, 10)
    assert row.cost == pytest.approx((row.prompt_tokens * 3 + 10 * 12) / 1e6)
    assert proxy.model_for() == "dear", "The endpoint is not to blame."


@pytest.mark.parametrize("stream", [False, True])
def test_a_caller_who_leaves_before_the_first_token_closes_the_call_and_no_other_is_made(
    proxy, stand_in, logged, stream
):
    stand_in.answers.append(Stream([threading.Event()]))
    body = json.dumps({"model": "tiebreak", "messages": HELLO, "stream": stream})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nAuthorization: Bearer {proxy.token}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", urlsplit(proxy.url).port)) as line:
        line.sendall(f"{head}\r\n\r\n{body}".encode())
        soon(lambda: stand_in.requests)
    assert stand_in.hung_up.wait(30)
    assert [(one.ending, one.cost > 0, one.completion_tokens) for one in logged()] == [
        ("left", True, 0 if stream else 500)
    ]
    assert len(stand_in.requests) == 1


def test_a_caller_who_leaves_after_the_last_token_is_billed_the_real_count(proxy, stand_in, logged):
    stand_in.answers.append(Stream([chunk("All", "stop"), 0.3, counted(), DONE]))
    with proxy.ask(stream=True) as chunks:
        next(chunks)
    assert [(one.ending, one.estimated, one.completion_tokens) for one in logged()] == [("answered", False, 20)]


def test_open_streams_hold_no_thread_or_connection_and_are_not_mixed(proxy, stand_in):
    def proxy_threads():
        return sum(one.name.startswith(("proxy", "routing", "asyncio")) for one in threading.enumerate())

    go_on = threading.Event()
    stand_in.answer = lambda body: Stream([chunk("<"), go_on, chunk(body["messages"][0]["content"], "stop"), DONE])
    streams = [proxy.ask(f"number {number}", stream=True) for number in range(40)]
    assert proxy_threads() < 10
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
            # Earlier tests may have left idle connections in the pool.
            assert cursor.fetchone()[0] - connection.pool.get_stats()["pool_available"] < 10
    go_on.set()
    assert [text_of(one) for one in streams] == [f"<number {number}" for number in range(40)]


def test_stopping_ends_an_open_stream_with_an_error_and_logs_it(proxy, stand_in):
    stand_in.answers.append(Stream([chunk("Half"), threading.Event()]))
    chunks = proxy.ask(stream=True)
    proxy.server.should_exit = True
    with pytest.raises(openai.APIError, match="stopping"):
        list(chunks)
    proxy.thread.join()
    assert [one.estimated for one in LoggedRequest.objects.all()] == [True]
