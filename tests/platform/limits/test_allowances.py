"""Counting in Redis. Every server here is on a loopback port that the test holds; tests/access/ has the pages."""

import shutil
import socket
from contextlib import suppress

import pytest
from django.test import RequestFactory

from services.servers import Redis
from tiebreak.limits import allowances
from tiebreak.limits.allowances import Counters, Rate, seconds_to_wait
from tiebreak.limits.pages import client_address


@pytest.fixture(autouse=True)
def two_an_hour(settings):
    settings.RATE_LIMITS = {"test": Rate(2, 3600)}


@pytest.fixture
def redis_server(settings, tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed.")
    server = Redis(tmp_path)
    settings.REDIS_URL = server.url
    yield server
    server.kill()


@pytest.fixture
def patient(monkeypatch):
    """A busy machine must not pass for a Redis that has failed."""
    monkeypatch.setattr(allowances, "REDIS_TIMEOUT_SECONDS", 60)


@pytest.mark.service
def test_hosts_count_together_in_redis_which_never_sees_a_secret(redis_server, patient, monkeypatch):
    def on_another_host(who, **options):
        monkeypatch.setattr(allowances, "counters", Counters())
        return seconds_to_wait("test", who, **options)

    assert [on_another_host("secret", spend=spend) for spend in (False, True, False, True)] == [0, 0, 0, 0]
    assert all(3000 < on_another_host("secret", spend=spend) <= 3600 for spend in (False, True))
    assert on_another_host("someone else") == 0
    keys = redis_server.client.keys()
    assert [key.startswith(b"tiebreak:") and b"secret" not in key for key in keys] == [True, True]


@pytest.mark.service
def test_a_hosts_own_count_outlasts_redis(redis_server, patient):
    assert seconds_to_wait("test", "someone") == 0
    redis_server.kill()
    assert [seconds_to_wait("test", "someone") > 0 for _ in range(2)] == [False, True]


def test_a_frozen_redis_is_asked_once_and_then_left_alone(settings, caplog):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        settings.REDIS_URL = f"redis://127.0.0.1:{frozen.getsockname()[1]}/0"
        assert [seconds_to_wait("test", "someone") > 0 for _ in range(3)] == [False, False, True]
        frozen.setblocking(False)
        connections = 0
        with suppress(BlockingIOError):
            while True:
                frozen.accept()[0].close()
                connections += 1
    assert (connections, len(caplog.records)) == (1, 1)


@pytest.mark.parametrize("claim", ['"', '198.51.100.1", "', "for=198.51.100.1", "unknown", ""])
def test_what_a_client_writes_in_the_header_does_not_hide_its_address(settings, claim):
    settings.PROXIES = 1
    assert client_address(RequestFactory().get("/", HTTP_X_FORWARDED_FOR=f"{claim}, 192.0.2.1")) == "192.0.2.1"
