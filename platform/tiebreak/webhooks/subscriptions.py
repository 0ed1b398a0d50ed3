"""Adding, changing, testing and removing webhooks. The admin, the API and the command all come here."""

from collections.abc import Collection

from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from tiebreak.encryption import UnreadableSecret, encrypt, is_readable
from tiebreak.errors import BadInput, Conflict
from tiebreak.http import check_url
from tiebreak.jobs.queue import enqueue
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.webhooks.events import queue_delivery
from tiebreak.webhooks.jobs import DELIVER, new_secret
from tiebreak.webhooks.models import TEST, Delivery, DeliveryStatus, Event, Webhook

MAX_WEBHOOKS = 20


def add_webhook(project: Project, url: str, events: Collection[str] | None = None, *, actor: str) -> Webhook:
    """Add a webhook for `events`, or for all of them."""
    chosen = _clean_events(Event.values if events is None else events)
    check_url(url)  # Outside the transaction: on SQLite, voters would wait for the resolver.
    with transaction.atomic():
        if Webhook.objects.filter(project=project).count() >= MAX_WEBHOOKS:
            raise Conflict(f"A project has at most {MAX_WEBHOOKS} webhooks. Remove one first.")
        webhook = Webhook.objects.create(
            project=project, url=url, events=chosen, encrypted_secret=encrypt(new_secret())
        )
        audit.record(project, actor, "added webhook", webhook, events=chosen)
    return webhook


def change_webhook(
    webhook: Webhook,
    *,
    actor: str,
    url: str | None = None,
    events: Collection[str] | None = None,
    is_active: bool | None = None,
) -> None:
    """Change what is not None. A webhook that is off gets no new deliveries, and its pending ones wait."""
    given = {"url": url, "events": None if events is None else _clean_events(events), "is_active": is_active}
    changed = {name: value for name, value in given.items() if value not in (None, getattr(webhook, name))}
    if url is not None and "url" in changed:
        check_url(url)
    if changed.get("is_active") and not is_readable(webhook.encrypted_secret):
        raise UnreadableSecret
    if changed:
        with transaction.atomic():
            Webhook.objects.filter(pk=webhook.pk).update(**changed)
            vars(webhook).update(changed)
            audit.record(webhook.project, actor, "changed webhook", webhook, fields=list(changed))


@transaction.atomic
def rotate_secret(webhook: Webhook, *, actor: str) -> None:
    webhook.refresh_from_db(from_queryset=Webhook.objects.select_for_update(no_key=True))
    webhook.encrypted_previous_secret = webhook.encrypted_secret if is_readable(webhook.encrypted_secret) else ""
    webhook.encrypted_secret, webhook.rotated = encrypt(new_secret()), timezone.now()
    webhook.save(update_fields=["encrypted_previous_secret", "encrypted_secret", "rotated"])
    audit.record(webhook.project, actor, "rotated webhook secret", webhook)


@transaction.atomic
def pause_webhooks(*, actor: str, reason: str) -> list[Webhook]:
    """Switch off every project's webhooks, and return those that were on. Their pending deliveries wait."""
    active = Webhook.objects.filter(is_active=True)
    paused = list(active.select_related("project").order_by("pk"))
    active.update(is_active=False)
    for webhook in paused:
        audit.record(webhook.project, actor, "disabled webhook", webhook, reason=reason)
    return paused


@transaction.atomic
def remove_webhook(webhook: Webhook, *, actor: str) -> None:
    """Delete a webhook and its deliveries."""
    audit.record(webhook.project, actor, "removed webhook", webhook)
    webhook.delete()


@transaction.atomic
def send_test(webhook: Webhook) -> Delivery:
    _check_active(webhook)
    delivery = queue_delivery(webhook, TEST, {"webhook": webhook.pk})
    delivery.refresh_from_db()
    return delivery


@transaction.atomic
def retry_delivery(delivery: Delivery) -> Delivery:
    """Have a delivery tried once more as soon as possible, under the same id."""
    _check_active(delivery.webhook)
    unsent = Delivery.objects.filter(pk=delivery.pk).exclude(status=DeliveryStatus.DELIVERED)
    if not unsent.update(status=DeliveryStatus.PENDING, next_attempt=Now()):
        raise Conflict(f"{delivery} has arrived already.")
    enqueue(DELIVER, delivery.webhook.project)
    delivery.refresh_from_db()
    return delivery


def _check_active(webhook: Webhook) -> None:
    if not webhook.is_active:
        raise Conflict(f"{webhook} is switched off. Switch it on first.")


def _clean_events(events: Collection[str]) -> list[str]:
    if not events or not set(events) <= set(Event.values):
        raise BadInput(f"Choose one or more of {', '.join(Event.values)}.", field="events")
    return [event for event in Event.values if event in events]
