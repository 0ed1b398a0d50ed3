"""What watching the server costs: CPU for each request, and the time of a scrape with 1,000,000 simulated votes.

It fills a temporary SQLite database, or the empty PostgreSQL one that DATABASE_URL names.
"""

import logging
import os
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta

import django
import numpy as np
from filling import names, store
from harness import Targets

VOTES, ANNOTATORS, JOBS = 1_000_000, 200, 200_000


def fill() -> None:
    """A month's votes and jobs, and an open lease for each annotator."""
    from django.db import connection
    from django.utils import timezone

    from annotations.models import Annotator, Assignment, Comparison, Judgment, Prompt, Response
    from tiebreak.db.schema import ensure_database
    from tiebreak.jobs.models import Job
    from tiebreak.projects.configuration import find_or_create_project

    ensure_database()
    own, now = {"project": find_or_create_project("study")}, timezone.now()
    rows, people, size = np.arange(VOTES), np.arange(ANNOTATORS), VOTES // ANNOTATORS + 1
    store(Prompt, own, key=["p"])
    store(Response, own | {"text_hash": 0}, key=["a", "b"], prompt=[1, 1])
    ones = np.ones(size, int)
    store(Comparison, own, key=names("c", np.arange(size)), prompt=ones, response_a=ones, response_b=2 * ones)
    store(Annotator, own, name=names("simulated-", people))
    who = {"comparison": rows // ANNOTATORS + 1, "annotator": rows % ANNOTATORS + 1}
    lease = {"flipped": False, "served": now, "expires": now + timedelta(hours=1)}
    store(Assignment, lease | {"state": "voted"}, **who)
    store(Assignment, lease, comparison=np.full(ANNOTATORS, size), annotator=people + 1)
    store(Judgment, own | {"preference": 1}, **who, key=names("j", rows))
    due = [now - timedelta(days=30 * (1 - job / JOBS)) for job in range(JOBS)]
    store(
        Job, own | {"kind": "update_ranking", "status": "succeeded", "arguments": {}}, key=["k"] * JOBS, run_after=due
    )
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")


def least_milliseconds(work: Callable[[], object], times: int, clock: Callable[[], float]) -> float:
    def once() -> float:
        start = clock()
        for _ in range(times):
            work()
        return 1000 * (clock() - start) / times

    return min(once() for _ in range(7))


def main() -> None:
    from django.http import HttpResponse
    from django.test import RequestFactory
    from django.urls import resolve

    from tiebreak.monitoring.metrics import scrape
    from tiebreak.monitoring.middleware import answer_probes, observe

    request, response, targets = RequestFactory().post("/p/study/"), HttpResponse(), Targets()
    request.resolver_match = resolve(request.path)
    layers = observe(answer_probes(lambda _: response))
    with tempfile.TemporaryFile("w") as file:
        [handler] = logging.root.handlers
        terminal = handler.setStream(file)
        for level in ("WARNING", "INFO"):
            logging.getLogger("tiebreak").setLevel(level)
            cost = least_milliseconds(lambda: layers(request), 2000, time.process_time)
            targets.at_most(f"CPU for a request with metrics, logging at {level} (ms)", cost, 0.1)
        handler.setStream(terminal)
    fill()
    assert b'tiebreak_open_leases{project="study"} 200' in scrape()
    targets.at_most(f"A scrape with {VOTES:,} votes (ms)", least_milliseconds(scrape, 1, time.perf_counter), 50)
    targets.finish()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TIEBREAK_HOME=folder, PROMETHEUS_MULTIPROC_DIR=folder, TIEBREAK_METRICS_TOKEN="benchmark")
        os.environ.update(DJANGO_SETTINGS_MODULE="tiebreak.settings", TIEBREAK_LOG_FORMAT="json")
        django.setup()
        main()
