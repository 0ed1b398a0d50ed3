"""How other apps tell webhooks that something has happened. Give ids, names and figures, never users' text."""

from typing import Any

from django.db import connection, transaction
from django.db.models.functions import Now
from django.utils import timezone

from tiebreak.jobs.models import storable_json
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project
from tiebreak.webhooks.jobs import DELIVER
from tiebreak.webhooks.models import Delivery, Event, Milestone, Webhook


def listeners(project: Project, event: Event) -> list[Webhook]:
    return [webhook for webhook in Webhook.objects.filter(project=project, is_active=True) if event in webhook.events]


def emit(project: Project, event: Event, data: dict[str, Any]) -> None:
    """Queue an event. Call this in the transaction that makes it true, so that neither is stored without the other."""
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError("An event is emitted in a transaction.")
    for webhook in listeners(project, event):
        queue_delivery(webhook, event.value, data)


def queue_delivery(webhook: Webhook, event: str, data: dict[str, Any]) -> Delivery:
    payload = {
        "type": event,
        "timestamp": timezone.now().isoformat(),
        "data": storable_json({"project": webhook.project.slug, **data}),
    }
    delivery = webhook.deliveries.create(event=event, payload=payload, next_attempt=Now())
    enqueue(DELIVER, webhook.project)
    return delivery


@transaction.atomic
def reach(project: Project, event: Event, data: dict[str, Any]) -> None:
    """Emit an event that stands for a state, unless the project is in that state already."""
    if Milestone.objects.get_or_create(project=project, event=event)[1]:
        emit(project, event, data)


def has_reached(project: Project, event: Event) -> bool:
    return Milestone.objects.filter(project=project, event=event).exists()


def leave(project: Project, event: Event) -> None:
    """Record that the state has ended, so that reaching it again emits the event again."""
    Milestone.objects.filter(project=project, event=event).delete()
