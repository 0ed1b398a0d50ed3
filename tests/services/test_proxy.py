"""The proxy as a real process: under `serve`, and through a full disk and a database that dies or freezes."""

import re

import httpx2
import openai
import pytest

from services.sandbox import eventually
from services.test_faults import disk_full_for
from support.proxy import HELLO, sdk, text_of
from support.stand_in import StandIn

pytestmark = pytest.mark.service
LOGGED = "SELECT count(*) FROM proxy_loggedrequest"


def prepare(box, server):
    endpoint = [
        "endpoint",
        "study",
        "small",
        "--url",
        server.url,
        "--model",
        "small",
        "--price-in",
        "1",
        "--price-out",
        "1",
    ]
    return box.run_all(["project", "study"], endpoint, ["token", "study", "app", "--role", "service"])[-1]["token"]


def start(box, *arguments):
    process = box.start(*arguments)
    eventually(lambda: "/v1" in process.output() or process.poll() is not None)
    return process, re.search(r"http://127.0.0.1:\d+/v1", process.output())[0]


def ask(url, token, times=3):
    with sdk(url, token) as client:
        for _ in range(times):
            chunks = client.chat.completions.create(model="tiebreak", messages=HELLO, stream=True)
            assert text_of(chunks) == "small on Hello"


def health(url):
    return httpx2.get(url.replace("/v1", "/healthz")).json()


def test_serve_starts_it_and_it_answers_on_a_full_disk_and_logs_all_before_it_stops(host):
    box = host().migrated()
    with StandIn() as server:
        token = prepare(box, server)
        process, url = start(box, "serve", "--port", "0", "--proxy-port", "0")
        with disk_full_for(box, process):
            ask(url, token)
            eventually(lambda: health(url) == {"status": "ok", "database": False, "waiting": 3, "unlogged": 0})
            ask(url, token)
        eventually(lambda: box.query(LOGGED) == [(6,)])
        ask(url, token)
        process.terminate()
        assert (process.wait(60), box.query(LOGGED)) == (0, [(9,)])
    assert "Hello" not in process.output()


def test_it_answers_while_the_database_is_frozen_or_dead(postgres, host):
    box = host(postgres.migrated_database())
    with StandIn() as server:
        token = prepare(box, server)
        process, url = start(box, "proxy", "--port", "0")
        with postgres.frozen():
            ask(url, token)
        postgres.kill()
        try:
            ask(url, token)
            with pytest.raises(openai.InternalServerError, match="database is down"):
                ask(url, "tb_unknown")
        finally:
            postgres.start()
        eventually(lambda: box.query(LOGGED) == [(6,)])
        eventually(lambda: health(url)["database"])

        postgres.kill()
        try:
            ask(url, token)
            process.terminate()
            assert process.wait(60) == 0
        finally:
            postgres.start()
    assert "could not log: 3" in process.output()
