import threading

from django.db import OperationalError

from tiebreak.monitoring import health


def test_healthz_answers_a_probe_that_calls_by_address_without_tls(client, db, settings):
    settings.SECURE_SSL_REDIRECT = True
    assert client.get("/healthz", headers={"Host": "10.1.2.3:8000"}).json() == {"status": "ok"}
    assert client.get("/login/", headers={"Host": "10.1.2.3:8000"}).status_code == 400


def test_healthz_follows_the_database(client, monkeypatch):
    def refuse():
        raise OperationalError("connection refused")

    monkeypatch.setattr(health, "_query_database", refuse)
    assert client.get("/healthz").status_code == 503


def test_a_frozen_database_holds_one_thread_and_no_probe(monkeypatch):
    thaw, asked, database = threading.Event(), [], health.DatabaseCheck()
    monkeypatch.setattr(health, "_query_database", lambda: (asked.append(1), thaw.wait(60)))
    monkeypatch.setattr(health, "WAIT_SECONDS", 0.05)
    assert not any(database.answers() for _ in range(3))
    assert len(asked) <= 1
    monkeypatch.setattr(health, "WAIT_SECONDS", 60)
    thaw.set()
    assert database.answers()
