"""The processes that run jobs: Celery's when there is a broker, and otherwise the embedded worker.

The embedded worker polls the job table, and splits the work into lanes: one for the training queue, one for each
project's calls to endpoints, and one for each other kind of job. A lane is a process that starts when it has work and
ends when it has been idle. So a refit never waits behind an import, a crash takes one job with it, and a trained
model's memory is given back.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import psutil
from django.db.models import Case, CharField, F, QuerySet, Value, When
from django.db.models.functions import Cast, Concat
from django.utils import timezone

from tiebreak.cli.processes import Child, Shutdown, family, stop_all, supervise
from tiebreak.db.outages import survive_database_errors
from tiebreak.db.queries import prepared
from tiebreak.erasure.deletion import finish_deletions
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import recover, run, sweep_jobs, worker_name

POLL_SECONDS = 0.25
SWEEP_SECONDS = 10.0
IDLE_SECONDS = 120.0
DELETING_SECONDS = 2
NICENESS = 10
CONCURRENCY = {"default": 4, "training": 1, "calls": 4}

LANE = Case(
    When(queue="training", then=Value("training")),
    When(queue="calls", then=Concat(Value("calls-"), Cast("project", CharField()))),
    default=F("kind"),
)


@prepared
def _due(now: datetime) -> QuerySet[Job, tuple[int, str]]:
    """Select the due jobs with their lanes. Every lane asks several times a second."""
    return Job.objects.due(now).values_list("pk", LANE)


def yield_to_voters() -> None:
    """Lower this process's priority, so that on a busy machine the web server gets the processor first."""
    with suppress(psutil.AccessDenied):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", NICENESS))


def sweep() -> None:
    """Do the upkeep that the embedded worker or Celery beat runs every few seconds."""
    sweep_jobs()
    # Interrupted deletions of projects go on for a moment at a time, so that no job waits long to start.
    deadline = time.monotonic() + DELETING_SECONDS

    def until_deadline(done: int, total: int | None, message: str) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    with suppress(TimeoutError):
        finish_deletions(until_deadline)


def run_celery(queues: Iterable[str], concurrency: int | None) -> None:
    """Supervise a Celery pool for each queue, and a beat. Sweeping twice is harmless, so each host has a beat."""
    shutdown = Shutdown()
    with family() as children:
        for queue in queues:
            children.append(Child("celery-worker", queue, str(concurrency or CONCURRENCY[queue])))
        children.append(Child("celery-beat"))
        supervise(children, shutdown)


def dispatch() -> None:
    """Keep a process running for each lane that has work, until told to stop."""
    lanes: dict[str, Child] = {}
    next_sweep = 0.0
    try:
        for _ in Shutdown().ticks(POLL_SECONDS):
            with survive_database_errors():
                for name in [name for name, lane in lanes.items() if not lane.alive]:
                    _reap_lane(lanes.pop(name))
                for name in {lane for _, lane in _due.all(timezone.now())} - set(lanes):
                    lanes[name] = Child("lane", name)
                if time.monotonic() >= next_sweep:
                    next_sweep = time.monotonic() + SWEEP_SECONDS
                    sweep()
    finally:
        stop_all(lanes.values())
        with survive_database_errors():
            for lane in lanes.values():
                _reap_lane(lane)


def work_lane(name: str) -> None:
    """Run one lane's jobs in turn. A signal ends it at once; the dispatcher puts the job back."""
    yield_to_voters()
    idle_since = time.monotonic()
    while time.monotonic() - idle_since < IDLE_SECONDS:
        with survive_database_errors():
            if job := next((pk for pk, lane in _due.all(timezone.now()) if lane == name), None):
                run(job)
                idle_since = time.monotonic()
                continue
        time.sleep(POLL_SECONDS)


def _reap_lane(lane: Child) -> None:
    lane.reap()
    recover(Job.objects.filter(worker=worker_name(lane.process.pid)))
