"""Rate limits. Tests that reach one lower it to a few an hour, so that nothing here depends on speed."""

import http.client
import os
import signal
import sys
from contextlib import closing

import pytest
from django.db import connection
from django.test import Client, RequestFactory
from django.test.utils import CaptureQueriesContext

from annotations.crowds.entry import create_link
from services.sandbox import Sandbox, descendants, eventually, parents
from support.rows import row
from tiebreak.limits import allowances
from tiebreak.limits.allowances import Rate, parse_rate
from tiebreak.limits.pages import client_address
from tiebreak.projects.invites import create_invite

STUDY = "/api/v1/projects/study/"
ELSEWHERE = {"REMOTE_ADDR": "192.0.2.9"}
GUESS = {"Authorization": "Bearer tb_guess"}


@pytest.fixture(autouse=True)
def limit(settings, monkeypatch):
    monkeypatch.setattr(allowances, "counters", allowances.Counters())

    def set_limits(**rates):
        settings.RATE_LIMITS = settings.RATE_LIMITS | {name: parse_rate(rate) for name, rate in rates.items()}

    return set_limits


@pytest.fixture
def entry(project):
    _, secret = create_link(project, actor="test", consent="I agree.", quota=5, completion_code="DONE")
    return f"/enter/{secret}/"


def is_refusal(answer, words):
    return answer.status_code == 429 and 0 < int(answer["Retry-After"]) <= 3600 and words in answer.text


def sign_in(url, name, password="wrong", **meta):
    return Client().post(url, {"username": name, "password": password}, **meta)


def test_a_crowd_at_one_address_gets_in_beside_a_guesser(entry, project, api, settings):
    """At the default limits. Every request counts alike, so only some of the crowd go on to consent."""
    assert settings.RATE_LIMITS["link"].count >= 3 * 1000
    guesser = Client()
    assert any(guesser.get("/enter/guess/").status_code == 429 for _ in range(1000))
    assert any(guesser.get(STUDY, headers=GUESS).status_code == 429 for _ in range(1000))
    for number in range(300):
        guesser.cookies.clear()
        url = f"{entry}?PROLIFIC_PID=worker-{number}"
        assert guesser.get(url).status_code == 200
        if number % 50 == 49:
            assert guesser.post(url, {"agreed": "on"}).url == "/p/study/"
    assert project.workers.count() == 6
    assert Client().get(f"/join/{create_invite(project, actor='test', name='own')[1]}/").url == "/p/study/"
    assert api("service").get(STUDY).status_code == 200


@pytest.mark.parametrize("url", ["/join/guess/", "/enter/guess/"])
def test_guesses_at_links_are_limited_by_address(db, client, limit, url):
    limit(failed_links="2/h")
    assert [client.get(url).status_code for _ in range(2)] == [403, 403]
    assert is_refusal(client.get(url), "not valid")
    assert client.get(url, **ELSEWHERE).status_code == 403


def test_a_link_has_its_own_allowance_at_each_address(entry, project, client, limit):
    limit(link="2/h")
    invite = f"/join/{create_invite(project, actor='test')[1]}/"
    for url in (entry, invite):
        assert [client.get(url).status_code for _ in range(2)] == [200, 200]
        assert is_refusal(client.post(url, {"worker_id": "late", "agreed": "on"}), "The link is fine. Wait 30 minutes")
        assert client.get(url, **ELSEWHERE).status_code == 200
    assert not project.members.exists()


def test_those_who_come_to_a_closed_study_are_not_taken_for_guessers(entry, project, client, limit):
    limit(failed_links="1/h")
    project.entry_links.update(revoked="2026-01-01T00:00Z")
    assert all("has closed" in client.get(entry).text for _ in range(3))


def test_both_sign_in_pages_share_a_limit_that_counts_only_failures(signed_in, limit):
    limit(failed_sign_ins="2/h")
    signed_in("curator")
    assert [sign_in("/login/", "curator", "password").status_code for _ in range(3)] == [302] * 3
    assert [sign_in(url, url).status_code for url in ("/login/", "/admin/login/")] == [200, 200]
    for url in ("/login/", "/admin/login/"):
        assert is_refusal(sign_in(url, "curator", "password"), "Too many sign-ins")
        assert Client().get(url).status_code == 200
        assert sign_in(url, "curator", "password", **ELSEWHERE).status_code == 302


@pytest.mark.parametrize("url", ["/login/", "/admin/login/"])
def test_a_name_is_locked_at_the_clients_address_not_the_proxys(signed_in, settings, url):
    settings.PROXIES = 1
    signed_in("curator")
    for claim in range(settings.AXES_FAILURE_LIMIT):
        sign_in(url, "curator", HTTP_X_FORWARDED_FOR=f"198.51.100.{claim}, 192.0.2.1")
    assert is_refusal(sign_in(url, "curator", "password", HTTP_X_FORWARDED_FOR="192.0.2.1"), "Wait 15 minutes")
    assert sign_in(url, "curator", "password", HTTP_X_FORWARDED_FOR="192.0.2.2").status_code == 302


@pytest.mark.parametrize("url", ["/login/", "/admin/login/"])
def test_a_failed_sign_in_that_a_database_could_not_store_is_only_refused(db, url):
    for answer in (
        sign_in(url, "n" * 3000),
        sign_in(url, "n\0"),
        sign_in(url + "?next=%00&%00=1", "name"),
        Client().post(url, {"username": "name", "password": "wrong", "next": "\0"}),
    ):
        assert answer.status_code == 200


def test_each_token_has_its_own_allowance_and_refusals_count(api, limit):
    limit(api="2/h")
    service = api("service")
    assert [service.get(STUDY + path).status_code for path in ("", "tokens/")] == [200, 403]
    assert is_refusal(answer := service.get(STUDY, **ELSEWHERE), "too many requests")
    assert list(answer.json()) == ["detail"]
    assert api("service").get(STUDY).status_code == 200


def test_unknown_tokens_and_the_schema_are_limited_by_address(db, client, limit):
    limit(failed_tokens="1/h", schema="1/h")
    for url, usual in ((STUDY, 401), ("/api/v1/schema/", 200)):
        assert client.get(url, headers=GUESS).status_code == usual
        assert is_refusal(client.get(url, headers=GUESS | {"X-Forwarded-For": "192.0.2.1"}), "detail")
        assert client.get(url, headers=GUESS, **ELSEWHERE).status_code == usual


def test_guesses_at_the_metrics_token_do_not_stop_the_scraper(db, client, limit, settings):
    limit(failed_tokens="1/h")
    settings.METRICS_TOKEN = "right"
    assert client.get("/metrics", headers=GUESS).status_code == 401
    assert is_refusal(client.get("/metrics", headers=GUESS), "wrong tokens")
    assert client.get("/metrics", headers={"Authorization": "Bearer right"}).status_code == 200


def test_a_limit_can_be_switched_off(db, client, limit):
    limit(failed_tokens="off")
    assert {client.get(STUDY, headers=GUESS).status_code for _ in range(70)} == {401}


def test_the_api_limit_writes_nothing_and_voting_pages_have_none(api, signed_in, load, limit, settings):
    service = api("service")
    service.get(STUDY)
    with CaptureQueriesContext(connection) as queries:
        service.get(STUDY)
    assert [query["sql"].split()[0] for query in queries] == ["SELECT"]
    load([row()])
    limit(**dict.fromkeys(settings.RATE_LIMITS, "1/h"))
    web = signed_in("annotator")
    assert {web.get("/p/study/").status_code for _ in range(3)} == {200}


@pytest.mark.parametrize(
    ("proxies", "forwarded", "address"),
    [
        (0, "192.0.2.1", "127.0.0.1"),
        (1, "198.51.100.1, 192.0.2.1", "192.0.2.1"),
        (2, "198.51.100.1, 192.0.2.1,10.0.0.1", "192.0.2.1"),
        (2, "192.0.2.1", "127.0.0.1"),
        (1, "", "127.0.0.1"),
        (1, "<b>", "127.0.0.1"),
        (1, "192.0.2.1:5000", "192.0.2.1"),
        (1, "::ffff:192.0.2.1", "192.0.2.1"),
        (1, "[2001:db8:0:1:2:3:4:5]:5000", "2001:db8:0:1::"),
        (1, "fe80::1%eth0", "fe80::"),
    ],
)
def test_only_our_own_proxies_are_believed(settings, proxies, forwarded, address):
    settings.PROXIES = proxies
    assert client_address(RequestFactory().get("/", HTTP_X_FORWARDED_FOR=forwarded)) == address


def test_an_allowance_refills_evenly_and_refusals_do_not_delay_it(monkeypatch):
    table, rate = allowances.Counters(), Rate(3, 60)

    def waits(now, times):
        with monkeypatch.context() as patch:
            patch.setattr(allowances.time, "monotonic", lambda: now)
            return [table.wait("key", rate, spend=True) for _ in range(times)]

    assert waits(100, 5) == [0, 0, 0, 20, 20]
    assert waits(125, 2) == [0, 15]
    assert waits(9000, 4) == [0, 0, 0, 20]


def test_a_flood_of_keys_neither_frees_a_limited_one_nor_holds_up_a_new_one():
    table, rate = allowances.Counters(buckets=1), Rate(2, 3600)
    assert [bool(table.wait("guesser", rate, spend=True)) for _ in range(3)] == [False, False, True]
    assert not any(table.wait(f"key {number}", rate, spend=True) for number in range(100))
    assert table.wait("guesser", rate, spend=True)


@pytest.mark.skipif(sys.platform == "win32", reason="Its web server is one process.")
def test_a_limit_holds_from_one_process_of_the_real_server_to_the_next(tmp_path):
    def guess():
        with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as web:
            web.request("GET", STUDY, headers=GUESS)
            return web.getresponse().status

    with closing(Sandbox(tmp_path).migrated()) as box:
        box.env["TIEBREAK_LIMIT_FAILED_TOKENS"] = "3/h"
        server = box.serve()
        assert [guess(), guess()] == [401, 401]
        table = parents()
        workers = {pid for pid in descendants(server.pid) if table.get(pid, server.pid) != server.pid}
        assert workers
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: not workers & parents().keys())
        assert [guess(), guess()] == [401, 429]
