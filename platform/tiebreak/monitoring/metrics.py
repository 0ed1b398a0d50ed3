"""`/metrics`, for Prometheus: counts of requests, and gauges that are read from the database at each scrape."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from tiebreak.limits.allowances import seconds_to_wait
from tiebreak.limits.pages import client_address
from tiebreak.monitoring.health import database_answers
from tiebreak.projects.credentials import digest

logger = logging.getLogger(__name__)
Reader = Callable[[], Iterable[Sequence[Any]]]

# For apps' own counters too.
COUNTERS = CollectorRegistry()
BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

REQUESTS = Counter("tiebreak_requests", "Requests answered.", ("route", "method", "status"), registry=COUNTERS)
LATENCY = Histogram(
    "tiebreak_request_seconds", "Time until the answer began.", ("route",), buckets=BUCKETS, registry=COUNTERS
)


def count_request(route: str, method: str, status: int, seconds: float) -> None:
    requests, latency = _series(route, method, status)
    requests.inc()
    latency.observe(seconds)


@cache
def _series(route: str, method: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(route, method, status), LATENCY.labels(route)


@dataclass(frozen=True)
class Gauge:
    name: str
    meaning: str
    labels: Sequence[str]
    read: Reader

    def family(self) -> Metric:
        family = GaugeMetricFamily(self.name, self.meaning, labels=self.labels)
        for *labels, value in self.read():
            family.add_metric(list(map(str, labels)), value)
        return family


GAUGES: list[Gauge] = []


def gauge(name: str, meaning: str, *labels: str) -> Callable[[Reader], Reader]:
    """Register a function that returns rows of label values and a number. Its cost must not grow with the votes."""

    def register(read: Reader) -> Reader:
        GAUGES.append(Gauge(f"tiebreak_{name}", meaning, labels, read))
        return read

    return register


class _DatabaseCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        up = database_answers()
        yield GaugeMetricFamily("tiebreak_database_up", "1 while the database answers.", value=up)
        for one in sorted(GAUGES, key=lambda one: one.name) if up else ():
            try:
                yield one.family()
            except Exception:
                logger.exception("The metric %s could not be read.", one.name)


def scrape() -> bytes:
    registry = CollectorRegistry()
    shared = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    registry.register(MultiProcessCollector(None, shared) if shared else COUNTERS)  # type: ignore[no-untyped-call]
    registry.register(_DatabaseCollector())
    return generate_latest(registry)


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return JsonResponse({"detail": "Metrics are off. TIEBREAK_METRICS_TOKEN switches them on."}, status=404)
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    # Hashed, so that the time does not tell the token's length either.
    if scheme.lower() != "bearer" or not constant_time_compare(digest(token.strip()), digest(settings.METRICS_TOKEN)):
        if wait := seconds_to_wait("failed_tokens", client_address(request)):
            return JsonResponse({"detail": "Too many wrong tokens."}, status=429, headers={"Retry-After": str(wait)})
        return JsonResponse({"detail": "Send the metrics token."}, status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(scrape(), content_type="text/plain; version=0.0.4; charset=utf-8")
