from collections.abc import Iterable

from django.db.models import Count

from tiebreak.monitoring.gauges import gauge
from tiebreak.webhooks.models import Delivery, Webhook


@gauge("webhook_deliveries", "Deliveries in the log, which keeps 30 days.", "project", "status")
def deliveries() -> Iterable[tuple[str, str, int]]:
    return Delivery.objects.values_list("webhook__project__slug", "status").annotate(total=Count("pk"))


@gauge("webhooks_failing", "Webhooks that are on, and whose last attempt failed.")
def failing() -> Iterable[tuple[int]]:
    return [(Webhook.objects.failing().count(),)]
