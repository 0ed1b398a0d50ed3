import threading
from contextlib import suppress
from datetime import timedelta

import pytest
import standardwebhooks
from django.db import transaction
from django.utils import timezone

from tiebreak.db.locks import exclusive
from tiebreak.db.threads import in_background
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run, schedule_periodic
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.webhooks import jobs, subscriptions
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
    subscriptions.rotate_secret(webhook, actor="test")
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
        run(Job.objects.get(kind=jobs.DELIVER).pk)
        delivery.refresh_from_db()
        waits.append(delivery.next_attempt and round((delivery.next_attempt - delivery.last_attempt).total_seconds()))
        assert deliver() == {"delivered": 0, "failed": 0}
    assert waits == [15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400, None]
    assert (delivery.status, Webhook.objects.failing().count()) == ("failed", 1)
    subscriptions.retry_delivery(delivery)
    assert (deliver()["delivered"], Webhook.objects.failing().count()) == (1, 0)
    sent = [(one.path, one.headers["webhook-id"], one.body) for one in receiver.requests]
    assert sent == [sent[0]] * 10
    Job.objects.all().delete()
    schedule_periodic()
    assert not Job.objects.filter(kind=jobs.DELIVER).exists()


def test_an_event_stands_or_falls_with_its_transaction_and_reaches_only_subscribers(webhook, event, receiver):
    with suppress(ZeroDivisionError), transaction.atomic():
        event()
        raise ZeroDivisionError
    subscriptions.add_webhook(find_or_create_project("other"), receiver.url, actor="test")
    subscriptions.add_webhook(webhook.project, receiver.url, [Event.STUDY_FINISHED], actor="test")
    subscriptions.change_webhook(
        subscriptions.add_webhook(webhook.project, receiver.url, actor="t"), is_active=False, actor="t"
    )
    event()
    assert Delivery.objects.get().webhook == webhook


def test_410_switches_the_webhook_off_and_what_is_pending_waits(webhook, event, receiver, deliver):
    receiver.answers.extend([500, 410])
    waiting = event()
    deliver(), event(), deliver()
    webhook.refresh_from_db()
    Delivery.objects.filter(pk=waiting.pk).update(next_attempt=waiting.created)
    assert (webhook.is_active, deliver()) == (False, {"delivered": 0, "failed": 0})
    subscriptions.change_webhook(webhook, is_active=True, actor="test")
    assert deliver() == {"delivered": 1, "failed": 0}


def test_one_job_sends_at_a_time_and_old_deliveries_are_dropped(event, deliver):
    event(), deliver(), event()
    Delivery.objects.update(created=timezone.now() - timedelta(days=31))
    turn = threading.Barrier(2, timeout=60)

    def hold():
        with exclusive(jobs.DELIVER):
            turn.wait(), turn.wait()

    other = in_background(hold)
    turn.wait()
    assert deliver() == {"delivered": 0, "failed": 0}
    turn.wait(), other.result()
    assert Delivery.objects.get().status == "pending"
