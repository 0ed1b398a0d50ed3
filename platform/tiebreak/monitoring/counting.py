"""Counts of requests. Imported only when metrics are on, and after `sharing.share_counters`."""

from collections.abc import Callable
from functools import cache

from django.utils.module_loading import autodiscover_modules
from prometheus_client import CollectorRegistry, Counter, Histogram

# For apps' own counters too.
COUNTERS = CollectorRegistry()
BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

REQUESTS = Counter("tiebreak_requests", "Requests answered.", ("route", "method", "status"), registry=COUNTERS)
LATENCY = Histogram(
    "tiebreak_request_seconds", "Time until the answer began.", ("route",), buckets=BUCKETS, registry=COUNTERS
)


def start_counting() -> Callable[[str, str, int, float], None]:
    """Load each app's `metrics` module, and return the function that counts a request."""
    autodiscover_modules("metrics")
    return _count


def _count(route: str, method: str, status: int, seconds: float) -> None:
    requests, latency = _series(route, method, status)
    requests.inc()
    latency.observe(seconds)


@cache
def _series(route: str, method: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(route, method, status), LATENCY.labels(route)
