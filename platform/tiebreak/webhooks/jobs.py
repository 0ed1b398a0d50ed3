"""Sending deliveries: the job that posts them in the Standard Webhooks format, and what monitoring shows of it.

Each delivery arrives at least once, and always under the same id.
"""

import hmac
import json
import logging
import secrets
import time
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from django.db.models import Count, Exists, OuterRef
from django.db.models.functions import Now
from django.utils import timezone

from tiebreak.db.locks import Busy, exclusive, give_way
from tiebreak.encryption import UnreadableSecret, decrypt, is_readable
from tiebreak.errors import BadInput
from tiebreak.http import Outcome, allowed_networks, post
from tiebreak.jobs import queue
from tiebreak.jobs.queue import JobContext
from tiebreak.monitoring.checks import Finding, check, fault, fine, warning
from tiebreak.monitoring.metrics import gauge
from tiebreak.projects import audit
from tiebreak.webhooks.models import TEST, Delivery, DeliveryStatus, Webhook

logger = logging.getLogger(__name__)

DELIVER = "deliver_webhooks"
# The waits between attempts: nine attempts in about 42 hours.
BACKOFF = [timedelta(minutes=minutes) for minutes in (0.25, 1, 5, 30, 120, 300, 600, 1440)]
AT_ONCE = 8
# A job starts no new round after this long. The sweep queues another for what is left.
TURN_SECONDS = 5.0
KEEP = timedelta(days=30)
SECRET_PREFIX = "whsec_"
# After a rotation both secrets sign for this long, so that the receiver can change over and miss nothing.
ROTATION_OVERLAP = timedelta(hours=24)


def deliver(job: JobContext) -> dict[str, Any]:
    """Send what is due. One project sends at a time, so slow receivers hold one worker process at most."""
    deliveries = Delivery.objects.filter(webhook__project=job.project)
    due = deliveries.due().select_related("webhook").order_by("next_attempt", "pk")
    outcomes: list[Outcome] = []
    end = time.monotonic() + TURN_SECONDS
    with suppress(Busy), exclusive(DELIVER, give_way), ThreadPoolExecutor(AT_ONCE) as threads:
        while time.monotonic() < end and (batch := list(due[:AT_ONCE])):
            job.progress(len(outcomes), None, "Sending")
            for delivery, outcome in zip(batch, threads.map(_send, batch), strict=True):
                with job.commit():
                    _record(delivery, outcome)
                outcomes.append(outcome)
    with job.commit():
        deliveries.filter(created__lt=timezone.now() - KEEP).exclude(status=DeliveryStatus.PENDING).delete()
    failed = sum(bool(outcome.error) for outcome in outcomes)
    job.progress(1, 1, f"{len(outcomes) - failed:,} delivered, {failed:,} not")
    return {"delivered": len(outcomes) - failed, "failed": failed}


def _send(delivery: Delivery) -> Outcome:
    body = json.dumps(delivery.payload, sort_keys=True).encode()
    headers = {"Content-Type": "application/json", "User-Agent": "Tiebreak", "Connection": "close"}
    try:
        headers |= _signed_headers(delivery.webhook, delivery.message_id, body)
    except UnreadableSecret as error:
        # Tried again like any failure: the key may be put back, or another host may have it.
        return Outcome(None, f"Nothing was sent. {error}")
    return post(delivery.webhook.url, body, headers)


def new_secret() -> str:
    return SECRET_PREFIX + b64encode(secrets.token_bytes(32)).decode()


def _signed_headers(webhook: Webhook, message_id: str, body: bytes) -> dict[str, str]:
    now, keys = timezone.now(), [webhook.secret]
    if webhook.rotated and now - webhook.rotated < ROTATION_OVERLAP and is_readable(webhook.encrypted_previous_secret):
        keys.append(decrypt(webhook.encrypted_previous_secret))
    timestamp = str(int(now.timestamp()))
    content = f"{message_id}.{timestamp}.".encode() + body
    digests = (hmac.digest(b64decode(key.removeprefix(SECRET_PREFIX)), content, "sha256") for key in keys)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{b64encode(digest).decode()}" for digest in digests),
    }


def _record(delivery: Delivery, outcome: Outcome) -> None:
    webhook, gone = delivery.webhook, outcome.status == HTTPStatus.GONE
    status, next_attempt = DeliveryStatus.DELIVERED, None
    if outcome.error:
        logger.warning(
            "Delivery %s to webhook %s failed on attempt %s.", delivery.pk, webhook.pk, delivery.attempts + 1
        )
        status = DeliveryStatus.FAILED
        if delivery.attempts < len(BACKOFF) and delivery.event != TEST and not gone:
            status, next_attempt = DeliveryStatus.PENDING, Now() + BACKOFF[delivery.attempts]
    Delivery.objects.filter(pk=delivery.pk).update(
        status=status,
        attempts=delivery.attempts + 1,
        last_attempt=Now(),
        next_attempt=next_attempt,
        response_status=outcome.status,
        error=outcome.error,
    )
    if gone and Webhook.objects.filter(pk=webhook.pk, url=webhook.url, is_active=True).update(is_active=False):
        audit.record(webhook.project, "receiver", "disabled webhook", webhook, reason="It answered 410 Gone.")


# Retries wait in their rows and not in the broker: the sweep queues this job once one is due.
queue.register(
    DELIVER,
    deliver,
    label="Webhook delivery",
    every=timedelta(seconds=5),
    where=Exists(Delivery.objects.due().filter(webhook__project=OuterRef("pk"))),
)


@gauge("webhook_deliveries", "Deliveries in the log, which keeps 30 days.", "project", "status")
def deliveries() -> Iterable[tuple[str, str, int]]:
    return Delivery.objects.values_list("webhook__project__slug", "status").annotate(total=Count("pk"))


@gauge("webhooks_failing", "Webhooks that are on, and whose last attempt failed.")
def failing() -> Iterable[tuple[int]]:
    return [(Webhook.objects.failing().count(),)]


@check("webhooks", needs="migrations")
def check_webhooks() -> Iterator[Finding]:
    """Report from the delivery log. It calls no receiver."""
    yield from [*_networks(), *_unsigned(), *_failing()] or [fine("None is failing.")]


def _networks() -> Iterator[Finding]:
    remedy = "List only your receivers' networks in TIEBREAK_WEBHOOK_NETWORKS, such as 10.1.2.0/24,10.3.0.7."
    try:
        if any(network.prefixlen == 0 for network in allowed_networks()):
            yield warning("Any curator can make this server post to any private address.", remedy)
    except BadInput as error:
        yield fault(str(error), remedy)


def _unsigned() -> Iterator[Finding]:
    for webhook in Webhook.objects.select_related("project"):
        if not is_readable(webhook.encrypted_secret):
            slug = webhook.project.slug
            remedy = f"If the key is lost, make a new secret: `tiebreak webhook {slug} --rotate {webhook.pk}`."
            yield warning(f"{webhook}, in {slug}, cannot sign: its secret is under another key.", remedy)


def _failing() -> Iterator[Finding]:
    for webhook in Webhook.objects.failing().select_related("project"):
        slug = webhook.project.slug
        remedy = f"Mend the receiver and run `tiebreak webhook {slug} --test {webhook.pk}`, or switch it off."
        yield warning(f"{webhook}, in {slug}, is failing. {vars(webhook)['last_error']}", remedy)
