"""Figures that are read from the database at each scrape. An app declares its own in its `metrics` module."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from tiebreak.health import database_answers
from tiebreak.monitoring import sharing
from tiebreak.monitoring.counting import COUNTERS

logger = logging.getLogger(__name__)

Reader = Callable[[], Iterable[Sequence[Any]]]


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
    """The function gives rows of the labels' values and a number. Its cost must not grow with the votes."""

    def register(read: Reader) -> Reader:
        GAUGES.append(Gauge(f"tiebreak_{name}", meaning, labels, read))
        return read

    return register


class Stored(Collector):
    def collect(self) -> Iterator[Metric]:
        up = database_answers()
        yield GaugeMetricFamily("tiebreak_database_up", "1 while the database answers.", value=up)
        for one in GAUGES if up else ():
            try:
                yield one.family()
            except Exception:
                logger.exception("The metric %s could not be read.", one.name)


def scrape() -> bytes:
    registry = CollectorRegistry()
    shared = os.environ.get(sharing.VARIABLE)
    registry.register(MultiProcessCollector(None, shared) if shared else COUNTERS)  # type: ignore[no-untyped-call]
    registry.register(Stored())
    return generate_latest(registry)
