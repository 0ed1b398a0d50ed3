"""The log of requests: what it holds, thumbs and outcomes on it, outages, and tokens' budgets."""

import threading
from contextlib import contextmanager
from datetime import timedelta

import httpx2
import openai
import pytest
from django.apps import apps
from django.db import OperationalError, transaction
from django.utils import timezone

from learning.feedback import jobs
from learning.feedback.models import Category, Posterior
from routing.proxy import log
from routing.proxy.models import LoggedRequest, Spending
from routing.router.models import Route, StoredLine
from support.proxy import HELLO, RunningProxy, sdk, soon
from support.stand_in import DONE, Stream, chunk, completion, counted, refusal
from tiebreak.errors import BadInput
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent
from tiebreak.projects.credentials import issue_token, set_budget
from tiebreak.projects.models import Token

SECRET = "my diagnosis is rare"
# Of the stand-in's 10 + 20 tokens.
DEAR = 270e-6


def tables_holding(text):
    return {one.__name__ for one in apps.get_models() if text in str(list(one._base_manager.values_list()))}


def health(proxy):
    return httpx2.get(proxy.url.replace("/v1", "/healthz")).json()


@contextmanager
def log_failing(monkeypatch, error):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(log, "_write", fail)
        yield


def test_a_request_is_logged_with_its_real_tokens_cost_and_latency(proxy, stand_in, endpoint, logged):
    endpoint("dear", "--price-cached", 1)
    proxy.catch_up()
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 400}}
    stand_in.answers.append(Stream([0.1, chunk("Hi"), 0.2, chunk(finish="stop"), counted(usage), DONE]))
    proxy.text()
    (row,) = logged()
    assert row.cost == pytest.approx((600 * 3 + 400 * 1 + 50 * 12) / 1e6)
    assert 0.1 <= row.first_token_seconds < row.seconds
    assert row.seconds >= 0.3
    assert row.token.last_used


def test_a_failed_call_that_may_be_billed_counts(proxy, stand_in, logged):
    stand_in.answers.append(Stream([counted({"prompt_tokens": 100, "completion_tokens": 0})], ends=False))
    proxy.text()
    assert [(one.failed_cost, one.cost) for one in logged()] == [pytest.approx((300e-6, 7e-6))]


def test_no_text_is_stored_unless_the_project_asks_and_then_it_expires(proxy, project, stand_in, router, set_up):
    stand_in.answers.extend([refusal(500, f"Cannot read: {SECRET}"), completion(f"So {SECRET}?")])
    proxy.ask(f"You see, {SECRET}.")
    proxy.settle()
    assert tables_holding(SECRET) == set()
    set_up(proxy_store_prompts=True)
    proxy.ask(f"You see, {SECRET}.\0", model="cheap")
    proxy.settle()
    assert tables_holding(SECRET) == {"Route"}
    set_up(decision_prompt_days=0)
    run_now("expire_routes", project, progress=silent)
    assert tables_holding(SECRET) == set()


def posteriors(project):
    jobs.update(project)
    return {(one.category, one.model): round(one.alpha - one.beta) for one in Posterior.objects.all()}


def test_a_thumb_reaches_the_thompson_model_even_before_its_decision_is_logged(proxy, project, api, stand_in):
    def thumb(answer, signal):
        body = {"decision_id": answer.headers["x-tiebreak-decision"], "signal": signal}
        assert service.post(f"/api/v1/projects/{project.slug}/feedback/", body).status_code == 201

    Category.objects.create(project=project, name="cooking", keywords="recipe")
    service, go_on = api("service"), threading.Event()
    answer = proxy.raw("A recipe, please", model="cheap")
    proxy.settle()
    thumb(answer, "down")
    stand_in.answers.append(Stream([chunk("Take"), go_on, chunk(finish="stop"), DONE]))
    answer = proxy.raw("Two recipes, please", stream=True)
    thumb(answer, "up")
    assert posteriors(project) == {("cooking", "cheap"): -1}
    go_on.set()
    proxy.settle()
    assert posteriors(project) == {("cooking", "cheap"): -1, ("cooking", "dear"): 1}


def test_an_outcome_may_follow_its_answer_at_once(proxy, project, api, set_up, monkeypatch):
    set_up(proxy_store_prompts=True)
    service = api("service")
    monkeypatch.setattr(log, "BATCH_SECONDS", 0.3)
    decision = proxy.raw().headers["x-tiebreak-decision"]
    answer = service.post(f"/api/v1/projects/{project.slug}/outcomes/", {"decision_id": decision, "score": 1})
    assert answer.json()["added"] == 1
    assert list(StoredLine.objects.values_list("task", "model")) == [("Hello", "dear")]
    assert service.get(f"/api/v1/router-requests/{decision}/").json()["cost"] == pytest.approx(DEAR)


def test_answers_do_not_wait_for_a_write_lock(proxy, project, logged):
    with transaction.atomic():
        # SQLite's one lock, or on PostgreSQL the row that the log's writer updates.
        Token.objects.update(last_used=None)
        assert [proxy.text() for _ in range(3)] == ["dear on Hello"] * 3
        assert not LoggedRequest.objects.exists()
    assert len(logged()) == 3


def test_what_an_outage_keeps_from_the_log_waits_and_what_has_no_room_is_counted(proxy, command, monkeypatch, logged):
    monkeypatch.setattr(log, "MAX_BYTES", 3 * (log.ENTRY_BYTES + len("Hello")))
    with log_failing(monkeypatch, OSError(28, "No space left on device")):
        assert [proxy.text() for _ in range(5)] == ["dear on Hello"] * 5
        soon(lambda: health(proxy) == {"status": "ok", "database": False, "waiting": 3, "unlogged": 2})
    assert len(logged()) == 3
    report = command("router", "savings", "study")
    assert (report["requests"], report["unlogged"]) == (3, 2)
    assert Spending.objects.get(purpose="traffic").cost == pytest.approx(5 * DEAR)


def test_a_batch_that_can_never_be_written_is_counted_and_holds_up_no_other(proxy, monkeypatch, logged):
    with log_failing(monkeypatch, ValueError()):
        proxy.ask()
        soon(lambda: health(proxy)["unlogged"] == 1)
    proxy.ask()
    assert len(logged()) == 1


def test_a_commit_whose_answer_is_lost_is_not_counted_twice(proxy, monkeypatch, logged):
    write, lost = log._write, []

    def write_and_lose_the_answer(*batch):
        write(*batch)
        if not lost:
            lost.append(True)
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(log, "_write", write_and_lose_the_answer)
    proxy.ask()
    assert (len(logged()), Route.objects.count(), Spending.objects.get().cost) == (1, 1, pytest.approx(DEAR))


def test_while_the_database_cannot_be_read_known_tokens_work_and_others_are_told_to_retry(proxy, monkeypatch):
    def fail():
        raise OperationalError

    monkeypatch.setattr("routing.proxy.directory._read_rows", fail)
    with pytest.raises(openai.InternalServerError, match="database is down") as raised:
        sdk(proxy.url, "tb_new").models.list()
    assert raised.value.response.headers["x-should-retry"] == "true"
    assert proxy.text() == "dear on Hello"


def test_a_deleted_projects_requests_do_not_stop_the_log(proxy, project, command, monkeypatch):
    with log_failing(monkeypatch, OSError(28, "No space left on device")):
        proxy.ask()
        command("project", project.slug, "--delete", "--yes")
    proxy.settle()
    assert (health(proxy)["unlogged"], LoggedRequest.objects.count()) == (0, 0)


def test_a_token_that_has_gone_does_not_stop_the_log(proxy, monkeypatch, logged):
    with log_failing(monkeypatch, OSError(28, "No space left on device")):
        proxy.ask()
        Token.objects.all().delete()
    assert ([one.token for one in logged()], Spending.objects.get().token) == ([None], None)


def test_a_token_past_its_monthly_budget_gets_a_clear_429_in_every_process(proxy, project, command, stand_in):
    secret = command("token", project.slug, "app", "--role", "service", "--monthly-budget", 2.5 * DEAR)["token"]
    with sdk(proxy.url, secret).with_options(max_retries=2) as client:
        for _ in range(3):
            client.chat.completions.create(model="tiebreak", messages=HELLO)
        with pytest.raises(openai.RateLimitError, match=r"spent \$0.0008 of its monthly budget of \$0.0007") as raised:
            client.chat.completions.create(model="cheap", messages=HELLO, stream=True)
    assert (raised.value.code, raised.value.response.headers["x-should-retry"]) == ("insufficient_quota", "false")
    assert len(stand_in.requests) == 3
    assert proxy.ask().choices, "Another token has its own budget."
    proxy.settle()
    with RunningProxy(secret) as another:
        with pytest.raises(openai.RateLimitError):
            another.ask()
        Spending.objects.update(day=timezone.localdate().replace(day=1) - timedelta(days=1))
        another.catch_up()
        assert another.ask().choices


def test_requests_under_way_count_against_the_budget(proxy, stand_in):
    set_budget(Token.objects.get(), 0.02, actor="test")
    proxy.catch_up()
    go_on = threading.Event()
    stand_in.answer = lambda body: Stream([chunk("a"), go_on, chunk(finish="stop"), counted(), DONE])
    # Without a limit, an answer is taken to be long.
    streams = [proxy.ask(stream=True, max_tokens=1000), proxy.ask(stream=True)]
    with pytest.raises(openai.RateLimitError, match="under way") as raised:
        proxy.ask(stream=True)
    assert raised.value.response.headers["x-should-retry"] == "true"
    go_on.set()
    assert all(map(list, streams))
    assert proxy.text() == "a"


def test_a_budget_cannot_be_got_round_by_a_model_without_a_price(proxy, project, endpoint, stand_in):
    endpoint("free")
    client = sdk(proxy.url, issue_token(project, "app", "service", actor="test", monthly_budget=1)[1])
    with client, pytest.raises(openai.PermissionDeniedError, match="no price is set for free"):
        client.chat.completions.create(model="free", messages=HELLO)
    assert proxy.model_for(model="free") == "free"


def test_a_budget_is_set_and_lifted_through_the_api(project, api):
    curator = api("curator")
    made = curator.post(
        f"/api/v1/projects/{project.slug}/tokens/", {"name": "app", "role": "service", "monthly_budget": 5}
    )
    url, token = f"/api/v1/tokens/{made.json()['id']}/budget/", Token.objects.filter(pk=made.json()["id"])
    assert (made.json()["monthly_budget"], curator.put(url, {"monthly_budget": 0}).json()["monthly_budget"]) == (5, 0)
    assert curator.put(url, {"monthly_budget": -1}).status_code == 400
    assert (curator.delete(url).status_code, token.get().monthly_budget) == (204, None)
    with pytest.raises(BadInput, match="monthly budget is from 0"):
        set_budget(token.get(), float("nan"), actor="test")
