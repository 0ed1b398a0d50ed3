"""What can go wrong in calling an endpoint, through `generate`."""

import time
from email.utils import formatdate

import pytest
from django.core.management import CommandError

from annotations.generation.models import Generation
from annotations.models import Response
from support.stand_in import Answer, StandIn, completion, refusal
from tiebreak.endpoints import client, runs
from tiebreak.endpoints.models import Endpoint
from tiebreak.endpoints.replies import read_reply

PRICED = ("--price-in", "2", "--price-out", "10")


@pytest.fixture
def generate(load, endpoint, command, stand_in):
    """Has one endpoint answer prompts one at a time. The stand-in gives `answers` first."""

    def run(*answers, flags=(), prompts=("Why?",), options=()):
        load([{"prompt": prompt} for prompt in prompts])
        endpoint("new", *(() if "--concurrency" in flags else ("--concurrency", "1")), *flags)
        stand_in.answers.extend(answers)
        return command("generate", "study", "--endpoint", "new", *options)

    return run


def texts():
    return sorted(Response.objects.values_list("text", flat=True))


@pytest.mark.parametrize("answer", [*map(refusal, (408, 409, 500, 503)), Answer(None)])
def test_a_passing_fault_gets_three_attempts_in_all(generate, stand_in, answer):
    report = generate(*[answer] * 9)
    assert (len(stand_in.requests), report["generated"], report["failed"], report["stopped"]) == (3, 0, 1, None)


def test_a_later_attempt_is_stored_and_a_later_run_asks_only_what_failed(generate, stand_in, command):
    report = generate(refusal(500), completion("Because."), refusal(400, "Too long."), prompts=("Why?", "How?"))
    assert (report["generated"], report["failed"], texts()) == (1, 1, ["Because."])
    assert "new (calls: 1): The server answered 400. It said: Too long." in report["notes"]
    assert command("generate", "study", "--endpoint", "new")["generated"] == 1
    assert len(stand_in.requests) == 4
    assert list(Generation.objects.values_list("outcome", flat=True)) == ["answered"] * 2


def test_the_deadline_is_for_the_whole_call_and_a_call_that_missed_it_is_not_paid_again(generate, stand_in):
    dripping = Answer(completion("x" * 1000).body, drip=0.05)
    report = generate(dripping, flags=("--timeout", "0.3", *PRICED))
    assert (len(stand_in.requests), report["failed"], report["cost"], report["unknown_costs"]) == (1, 1, None, 1)
    assert Generation.objects.get().error == "No answer came within 0.3 s."


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "0.25"}, 0.25),
        ({"retry-after": "9", "retry-after-ms": "300"}, 0.3),
        ({"retry-after": "Mon, 01 Jan 2001 00:00:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
    ],
)
def test_the_wait_that_a_server_asks_for(headers, seconds):
    assert read_reply(429, headers, {}, ()).wait == (seconds if seconds is None else pytest.approx(seconds))


def test_a_wait_may_be_a_date():
    headers = {"retry-after": formatdate(time.time() + 200, usegmt=True)}
    assert read_reply(429, headers, {}, ()).wait == pytest.approx(200, abs=30)


def test_a_rate_limit_pauses_the_whole_endpoint(generate, stand_in):
    def slow(body):
        time.sleep(0.15)
        return completion("Fine.")

    stand_in.answer = slow
    limited = refusal(429, headers={"Retry-After": "0.6"})
    report = generate(limited, prompts=list("abcdef"), flags=("--concurrency", "2"))
    first, _, *later = stand_in.requests
    assert (report["generated"], len(later)) == (6, 5)
    assert min(request.at for request in later) >= first.at + 0.6


def test_a_server_may_forbid_another_try(generate, stand_in):
    assert generate(refusal(500, headers={"x-should-retry": "false"}))["failed"] == 1
    assert len(stand_in.requests) == 1


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (refusal(429, code="insufficient_quota"), "run out of money"),
        (refusal(402, code=402), "run out of money"),
        (Answer({"error": {"code": 402, "message": "Pay."}}), "run out of money"),
        (refusal(401), "refused the key"),
        (refusal(404), "ends in /v1"),
        (refusal(429, headers={"Retry-After": "3600"}), "a pause of 60 minutes"),
    ],
)
def test_a_lasting_refusal_stops_the_job_and_keeps_what_was_paid_for(generate, stand_in, project, answer, said):
    with pytest.raises(CommandError, match=said):
        generate(completion("One."), answer, prompts="abcde")
    job = project.jobs.get(kind="generate")
    assert (len(stand_in.requests), texts()) == (2, ["One."])
    assert (job.status, job.result["generated"], job.result["stopped"]) == ("failed", 1, "endpoint")


def test_a_402_with_a_wait_is_temporary(generate):
    assert generate(refusal(402, headers={"Retry-After": "0"}))["generated"] == 1


def test_an_overlong_prompt_fails_alone_whatever_its_status(generate, stand_in):
    stand_in.answer = lambda body: refusal(500) if "long" in str(body) else completion("Fine.")
    report = generate(prompts=("long", "a", "b"))
    assert (report["generated"], report["failed"], len(stand_in.requests)) == (2, 1, 5)


def test_a_run_gives_up_on_an_endpoint_that_gives_nothing_and_the_next_starts_elsewhere(
    generate, stand_in, monkeypatch
):
    monkeypatch.setattr(runs, "HOPELESS_AFTER", 3)
    with pytest.raises(CommandError, match="3 calls in a row"):
        generate(*[refusal(400)] * 4, prompts="abcdefgh")
    failed = [body["messages"] for body in stand_in.bodies]
    assert generate(prompts="a")["generated"] == 8
    assert stand_in.bodies[len(failed)]["messages"] not in failed


def test_a_server_that_is_down_stops_the_job(generate, stand_in):
    stand_in.__exit__()
    with pytest.raises(CommandError, match="The connection failed"):
        generate(prompts="abcdefgh")


@pytest.mark.parametrize(
    "body",
    [
        *({"error": {"message": "Late.", "code": code}} for code in ("server_error", 502, None, [1])),
        {"error": "Late."},
        {"choices": None},
        {"choices": []},
        {"choices": [{"message": None}]},
        {"choices": [{"message": "text"}]},
        {"choices": [{"message": {"content": "Half"}, "finish_reason": "error"}]},
        {"choices": [{"message": {"content": None, "tool_calls": [{}]}}]},
        b"<html>Welcome</html>",
        b"[" * 5000,
        b"",
        "text",
    ],
    ids=lambda body: str(body)[:50],
)
def test_status_200_proves_nothing(generate, body):
    report = generate(*[Answer(body)] * 3)
    assert (report["generated"], report["failed"], texts()) == (0, 1, [])


def test_an_endless_answer_is_cut_off(generate, monkeypatch):
    monkeypatch.setattr(client, "MAX_ANSWER_BYTES", 2**20)
    assert generate(completion("x" * 2**21))["failed"] == 1
    assert Generation.objects.get().error == "The answer is over 1 MB."


def test_null_content_is_a_call_a_refusal_or_no_answer(generate):
    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    report = generate(
        completion(None, "tool_calls", tool_calls=[call]),
        completion(None, refusal="I will not."),
        completion(None, reasoning="Hmm."),
        completion(" \n"),
        completion("<think>Only thought.</think>"),
        prompts="abcde",
    )
    assert (texts(), report["endpoints"][0]["empty"]) == (["", "I will not."], 3)
    assert Response.objects.get(text="").messages[0]["tool_calls"] == [call]


def test_cut_and_filtered_answers_are_counted_and_not_paid_for_again_unasked(generate, stand_in, command):
    answers = completion("Half a", "length"), completion("", "content_filter"), refusal(400, code="content_filter")
    report = generate(*answers, prompts="abc")
    assert [report["endpoints"][0][name] for name in ("answered", "cut", "filtered")] == [0, 1, 2]
    assert report["notes"][0] == "new: 1 cut at the output limit, 2 stopped by a content filter."
    assert sorted(Generation.objects.values_list("finish_reason", flat=True)) == ["", "content_filter", "length"]
    assert (command("generate", "study", "--endpoint", "new")["generated"], texts()) == (0, [])
    assert command("generate", "study", "--endpoint", "new", "--retry")["generated"] == 3
    assert (len(stand_in.requests), Generation.objects.count()) == (6, 3)


@pytest.mark.parametrize("name", Endpoint.LimitName.values)
def test_the_limit_is_sent_under_one_name_and_checked(generate, stand_in, name):
    report = generate(flags=("--max-tokens", "5", "--limit-name", name))
    assert stand_in.bodies == [{"model": "new", "messages": [{"role": "user", "content": "Why?"}], name: 5}]
    assert f"new {runs.OVER_LIMIT}" in report["notes"]


def test_a_refused_name_for_the_limit_is_changed_and_recorded(generate, stand_in):
    refused = refusal(400, "Use 'max_completion_tokens'.", code="unsupported_parameter", param="max_tokens")
    report = generate(refused, flags=("--max-tokens", "50"))
    assert [sorted(body)[0] for body in stand_in.bodies] == ["max_tokens", "max_completion_tokens"]
    assert Endpoint.objects.get().limit_name == "max_completion_tokens"
    assert any("refuses max_tokens" in note for note in report["notes"])


def test_only_the_parameters_that_were_set_are_sent(generate, stand_in, endpoint, command):
    generate()
    endpoint("warm", "--param", "temperature=0.7", "--param", 'stop=["END"]', "--system-prompt", "Be brief.")
    command("generate", "study", "--endpoint", "warm")
    plain, warm = stand_in.bodies
    assert sorted(plain) == ["messages", "model"]
    assert (warm["temperature"], warm["stop"], len(warm)) == (0.7, ["END"], 4)
    assert warm["messages"][0] == {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    "answer",
    [
        refusal(400, "Only 1 is allowed.", code="unsupported_value", param="temperature"),
        refusal(400, "This model does not support temperature=0.7"),
    ],
)
def test_a_refused_parameter_is_named_and_never_dropped(generate, stand_in, answer):
    with pytest.raises(CommandError, match="refuses the parameter temperature"):
        generate(answer, flags=("--param", "temperature=0.7", "--param", "seed=1"), prompts="abc")
    assert len(stand_in.requests) == 1


@pytest.mark.parametrize(
    "answer",
    [
        completion("Yes.", reasoning="Secretly."),
        completion("Yes.", reasoning_content="Secretly."),
        completion("<think>Secretly.</think>\n\nYes."),
        completion("Secretly.</think>\nYes."),
    ],
)
def test_reasoning_is_kept_apart_and_from_annotators(generate, endpoint, command, signed_in, api, answer):
    generate(answer)
    endpoint("old")
    command("generate", "study", "--endpoint", "old")
    assert Response.objects.get(model="new").messages[0]["reasoning_content"] == "Secretly."
    task = api("annotator", "ann").post("/api/v1/projects/study/assignments/")
    for shown in (signed_in("annotator").get("/p/study/").text, task.text):
        assert "Yes." in shown
        assert "Secretly" not in shown


@pytest.mark.parametrize(("counted", "stored"), [(4096, 0), (30, 1)])
def test_a_prompt_that_the_server_cut_short_is_noticed(generate, counted, stored):
    answer = completion("About the end.", usage={"prompt_tokens": counted, "completion_tokens": 5})
    report = generate(answer, prompts=["word " * 9000])
    assert (report["generated"], report["endpoints"][0]["truncated"]) == (stored, 1 - stored)
    assert f"new {runs.LOST_PROMPT}" in report["notes"]


def test_a_long_prompt_that_was_read_whole_is_not(generate):
    answer = completion("Fine.", usage={"prompt_tokens": 9010, "completion_tokens": 5})
    report = generate(answer, prompts=["word " * 9000], flags=PRICED)
    assert (report["generated"], report["notes"]) == (1, [])


@pytest.mark.parametrize(("flags", "cost"), [((), 1000 * 2 + 500 * 10), (("--price-cached", "0.5"), 800 + 300 + 5000)])
def test_token_details_are_parts_of_the_totals(generate, flags, cost):
    usage = {
        **{"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100}},
        **{"completion_tokens": 500, "completion_tokens_details": {"reasoning_tokens": 400}},
    }
    assert generate(completion("Yes.", usage=usage), flags=(*PRICED, *flags))["cost"] == pytest.approx(cost / 1e6)


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": "9"}])
def test_missing_usage_is_unknown_and_not_free(generate, usage):
    report = generate(completion("Yes.", usage=usage), flags=PRICED)
    assert (report["generated"], report["cost"], report["unknown_costs"]) == (1, None, 1)


def test_no_redirect_is_followed(generate):
    with StandIn() as other, pytest.raises(CommandError, match="Redirects are not followed"):
        generate(Answer({}, 307, {"Location": f"{other.url}/chat/completions"}))
    assert other.requests == []


def test_nothing_is_taken_from_the_environment(generate, stand_in, monkeypatch):
    with StandIn() as other:
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, "operators-own")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: operators-own\nAuthorization: operators-own")
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.delenv("no_proxy", raising=False)
        assert generate()["generated"] == 1
    (request,) = stand_in.requests
    assert (other.requests, request.path, request.headers["Authorization"]) == ([], "/v1/chat/completions", None)
    assert "operators-own" not in str(request.headers)


def test_a_chat_is_sent_as_servers_take_it(load, endpoint, command, stand_in):
    call = {"type": "function", "function": {"name": "find", "arguments": "{}"}}
    chat = [
        {"role": "system", "content": "Own rules."},
        {"role": "user", "content": "Find both."},
        {"role": "assistant", "content": "", "tool_calls": [call, call], "reasoning_content": "Hmm."},
        *({"role": "tool", "content": found} for found in "12"),
    ]
    load([{"prompt": chat, "tools": [{"name": "find"}]}])
    endpoint("new", "--system-prompt", "Be brief.")
    command("generate", "study", "--endpoint", "new")
    (body,) = stand_in.bodies
    system, _, asking, *results = body["messages"]
    assert (system["content"], "reasoning_content" in asking) == ("Be brief.\n\nOwn rules.", False)
    assert [one["id"] for one in asking["tool_calls"]] == [one["tool_call_id"] for one in results]
    assert len({one["tool_call_id"] for one in results}) == 2
    assert body["tools"] == [{"type": "function", "function": {"name": "find"}}]
