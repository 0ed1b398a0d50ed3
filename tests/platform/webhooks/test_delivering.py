import ssl
import subprocess
import threading
import time
from contextlib import suppress
from datetime import timedelta

import pytest
import standardwebhooks
from django.db import transaction
from django.utils import timezone

from support.receiver import Receiver
from tiebreak.background import in_background
from tiebreak.jobs.models import Job
from tiebreak.jobs.running import run
from tiebreak.jobs.sweeping import schedule_periodic
from tiebreak.locks import exclusive
from tiebreak.projects.configuring import find_or_create_project
from tiebreak.webhooks import delivering, managing, posting
from tiebreak.webhooks.events import emit
from tiebreak.webhooks.models import Delivery, Event, Webhook


@pytest.fixture
def event(webhook):
    def happen():
        emit(webhook.project, Event.VERSION_SWAPPED, {"kind": "réward"})
        return Delivery.objects.latest("pk")

    return happen


def verified(secret, request):
    return standardwebhooks.Webhook(secret).verify(request.body, request.headers)


def test_a_delivery_is_signed_and_goes_past_any_proxy(webhook, event, receiver, network, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{receiver.port}")
    event()
    run(Job.objects.get().pk)
    [request] = receiver.requests
    payload = verified(webhook.secret, request)
    assert (payload["type"], payload["data"]) == ("version.swapped", {"project": "study", "kind": "réward"})
    assert (request.path, request.headers["Host"]) == ("/hook?key=1", f"receiver.test:{receiver.port}")
    assert Delivery.objects.values_list("status", "attempts", "response_status").get() == ("delivered", 1, 204)


def test_both_secrets_sign_for_a_day_after_a_rotation(webhook, event, receiver, deliver):
    old = webhook.secret
    managing.rotate_secret(webhook, actor="test")
    event(), deliver()
    assert verified(old, receiver.requests[0]) == verified(webhook.secret, receiver.requests[0])
    Webhook.objects.update(rotated=timezone.now() - timedelta(hours=25))
    event(), deliver()
    assert verified(webhook.secret, receiver.requests[1])
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        verified(old, receiver.requests[1])


def test_retries_back_off_under_one_id_and_then_wait_for_a_curator(event, receiver, deliver):
    receiver.answers.extend([500, 307, *[503] * 7])
    delivery, waits = event(), []
    while delivery.status == "pending":
        Job.objects.all().delete()
        Delivery.objects.update(next_attempt=timezone.now() - timedelta(seconds=1))
        schedule_periodic()
        run(Job.objects.get(kind=delivering.DELIVER).pk)
        delivery.refresh_from_db()
        waits.append(delivery.next_attempt and round((delivery.next_attempt - delivery.last_attempt).total_seconds()))
        assert deliver() == {"delivered": 0, "failed": 0}
    assert waits == [15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400, None]
    assert (delivery.status, Webhook.objects.failing().count()) == ("failed", 1)
    managing.retry_delivery(delivery)
    assert (deliver()["delivered"], Webhook.objects.failing().count()) == (1, 0)
    sent = [(one.path, one.headers["webhook-id"], one.body) for one in receiver.requests]
    assert sent == [sent[0]] * 10
    Job.objects.all().delete()
    schedule_periodic()
    assert not Job.objects.filter(kind=delivering.DELIVER).exists()


def test_an_event_stands_or_falls_with_its_transaction_and_reaches_only_subscribers(webhook, event, receiver):
    with suppress(ZeroDivisionError), transaction.atomic():
        event()
        raise ZeroDivisionError
    managing.add_webhook(find_or_create_project("other"), receiver.url, actor="test")
    managing.add_webhook(webhook.project, receiver.url, [Event.STUDY_FINISHED], actor="test")
    managing.change_webhook(managing.add_webhook(webhook.project, receiver.url, actor="t"), is_active=False, actor="t")
    event()
    assert Delivery.objects.get().webhook == webhook


def test_410_switches_the_webhook_off_and_what_is_pending_waits(webhook, event, receiver, deliver):
    receiver.answers.extend([500, 410])
    waiting = event()
    deliver(), event(), deliver()
    webhook.refresh_from_db()
    Delivery.objects.filter(pk=waiting.pk).update(next_attempt=waiting.created)
    assert (webhook.is_active, deliver()) == (False, {"delivered": 0, "failed": 0})
    managing.change_webhook(webhook, is_active=True, actor="test")
    assert deliver() == {"delivered": 1, "failed": 0}


def test_one_job_sends_at_a_time_and_old_deliveries_are_dropped(event, deliver):
    event(), deliver(), event()
    Delivery.objects.update(created=timezone.now() - timedelta(days=31))
    turn = threading.Barrier(2, timeout=60)

    def hold():
        with exclusive(delivering.DELIVER):
            turn.wait(), turn.wait()

    other = in_background(hold)
    turn.wait()
    assert deliver() == {"delivered": 0, "failed": 0}
    turn.wait(), other.result()
    assert Delivery.objects.get().status == "pending"


def endless(start, piece, pause):
    def answer(wire):
        with suppress(OSError):
            wire.write(start)
            for _ in range(2000):
                wire.write(piece)
                time.sleep(pause)

    return answer


def test_a_receiver_cannot_hold_or_flood_the_sender(receiver, monkeypatch):
    start = b"HTTP/1.1 200 OK\r\n"
    receiver.answers.extend([endless(start + b"\r\n", b"x" * 65536, 0), endless(start, b"A: b\r\n", 0)])
    receiver.answers.append(lambda wire: wire.write(b"private words\r\n"))
    errors = [posting.post(receiver.url, b"{}", {}).error for _ in range(3)]
    assert errors == ["", *["The receiver gave no HTTP answer."] * 2]
    monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 0.2)
    receiver.answers.append(endless(start, b"x", 0.02))
    assert posting.post(receiver.url, b"{}", {}).error == "No answer came within 0.2 s."


def test_the_certificate_is_checked_against_the_name(network, settings, tmp_path, monkeypatch):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["127.0.0.1"]
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=a"
    subprocess.run([*request.split(), "-addext", "subjectAltName=DNS:receiver.test"], cwd=tmp_path, check=True)
    tls, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Receiver()
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    network.open.add(("127.0.0.1", server.port))
    with server:
        assert "certificate was refused" in posting.post(f"https://receiver.test:{server.port}/", b"{}", {}).error
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert "certificate was refused" in posting.post(f"https://127.0.0.1:{server.port}/", b"{}", {}).error
        assert posting.post(f"https://receiver.test:{server.port}/", b"{}", {}).status == 204
    assert len(server.requests) == 1
