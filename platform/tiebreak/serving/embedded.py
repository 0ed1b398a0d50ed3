"""The worker that needs no broker: it polls the job table.

Work is split into lanes: one for the training queue, and one for each other kind of job. A lane
is a process that starts when it has work and ends when it has been idle. So a refit never waits
behind an import, a crash takes one job with it, and a trained model's memory is given back.
"""

import time

from django.db.models import Case, F, Value, When

from tiebreak.jobs.models import Job, JobQuerySet
from tiebreak.jobs.recovery import recover
from tiebreak.jobs.running import run, worker_name
from tiebreak.jobs.sweeping import sweep
from tiebreak.outages.outlasting import outlasting_the_database
from tiebreak.serving.processes import Child, Shutdown, stop_all

POLL_SECONDS = 0.25
SWEEP_SECONDS = 10.0
IDLE_SECONDS = 120.0

LANE = Case(When(queue="training", then=Value("training")), default=F("kind"))


def dispatch() -> None:
    """Keep a process running for each lane that has work, until told to stop."""
    lanes: dict[str, Child] = {}
    next_sweep = 0.0
    try:
        for _ in Shutdown().ticks(POLL_SECONDS):
            with outlasting_the_database():
                for name in [name for name, lane in lanes.items() if not lane.alive]:
                    _retire(lanes.pop(name))
                for name in set(Job.objects.due().values_list(LANE, flat=True)) - set(lanes):
                    lanes[name] = Child("lane", name)
                if time.monotonic() >= next_sweep:
                    next_sweep = time.monotonic() + SWEEP_SECONDS
                    sweep()
    finally:
        stop_all(lanes.values())
        with outlasting_the_database():
            for lane in lanes.values():
                _retire(lane)


def work_lane(name: str) -> None:
    """Run one lane's jobs in turn. A signal ends it at once; the dispatcher puts the job back."""
    idle_since = time.monotonic()
    while time.monotonic() - idle_since < IDLE_SECONDS:
        with outlasting_the_database():
            if (job := _due_in(name).first()) is not None:
                run(job.pk)
                idle_since = time.monotonic()
                continue
        time.sleep(POLL_SECONDS)


def _due_in(lane: str) -> JobQuerySet:
    return Job.objects.due().alias(lane=LANE).filter(lane=lane)


def _retire(lane: Child) -> None:
    lane.reap()
    recover(Job.objects.filter(worker=worker_name(lane.process.pid)))
