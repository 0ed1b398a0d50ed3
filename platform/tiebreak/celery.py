"""What `celery -A tiebreak.celery` loads: the task that runs a job, and the sweep that beat runs."""

import os
import sys
from typing import Any

from celery import beat, signals

from tiebreak.db.outages import survive_database_errors
from tiebreak.jobs.broker import RUN_JOB, app
from tiebreak.monitoring.logs import log_stray_output

SWEEP_SECONDS = 10


class InlineScheduler(beat.Scheduler):
    """Beat runs each scheduled task itself, since a message would wait behind every job in the queue.

    It keeps no history in a file: the sweep reads what is due from the database.
    """

    # Beat would otherwise wait for Redis before its first tick.
    producer: Any = None

    def apply_async(self, entry: beat.ScheduleEntry, *_: Any, **__: Any) -> None:
        self.app.tasks[str(entry.task)]()


app.conf.update(
    beat_scheduler="tiebreak.celery:InlineScheduler",
    beat_schedule={"sweep": {"task": "tiebreak.sweep", "schedule": SWEEP_SECONDS}},
)


@signals.setup_logging.connect
def keep_logging(**_: object) -> None:
    """Keep Django's logging: Celery sets up its own only if this signal has no receiver."""
    log_stray_output()  # Celery may be started directly, as compose.yaml does.


@signals.worker_process_init.connect
def lower_priority(**_: object) -> None:
    from tiebreak.job_processes import yield_to_voters

    yield_to_voters()


# The tasks import inside: `celery -A tiebreak.celery` loads this module before Django's apps.
@app.task(name=RUN_JOB)
def run_job(job_id: int) -> None:
    from tiebreak.jobs.worker import run

    with survive_database_errors():
        run(job_id)


@app.task(name="tiebreak.sweep")
def run_sweep() -> None:
    from tiebreak.job_processes import sweep

    with survive_database_errors():
        sweep()


def celery_worker(queue: str, concurrency: str) -> None:
    options = [f"--queues={queue}", f"--concurrency={concurrency}"]
    options += [f"--hostname={queue}-{os.getpid()}@%h", "--without-mingle", "--without-gossip"]
    if sys.platform == "win32":
        options.append("--pool=threads")
    elif queue == "training":
        options.append("--max-tasks-per-child=1")  # Gives a model's memory back.
    app.start(["--quiet", "worker", *options, "--loglevel=WARNING"])


def celery_beat() -> None:
    app.start(["--quiet", "beat", "--loglevel=WARNING"])
