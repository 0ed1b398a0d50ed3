"""Metrics and doctor's check for webhooks. They read the delivery log, and call no receiver."""

from collections.abc import Iterable, Iterator

from django.db.models import Count

from tiebreak.encryption import is_readable
from tiebreak.errors import BadInput
from tiebreak.http import allowed_networks
from tiebreak.monitoring.checks import Finding, check, fault, fine, warning
from tiebreak.monitoring.metrics import gauge
from tiebreak.webhooks.models import Delivery, Webhook


@gauge("webhook_deliveries", "Deliveries in the log, which keeps 30 days.", "project", "status")
def deliveries() -> Iterable[tuple[str, str, int]]:
    return Delivery.objects.values_list("webhook__project__slug", "status").annotate(total=Count("pk"))


@gauge("webhooks_failing", "Webhooks that are on, and whose last attempt failed.")
def failing() -> Iterable[tuple[int]]:
    return [(Webhook.objects.failing().count(),)]


@check("webhooks", needs="migrations")
def check_webhooks() -> Iterator[Finding]:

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
