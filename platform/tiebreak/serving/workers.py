"""The processes of `tiebreak worker` when there is a broker."""

import os
import sys
from collections.abc import Iterable

from tiebreak.serving.processes import Child, Shutdown, family, supervise

CONCURRENCY = {"default": 4, "training": 1}


def run_celery(queues: Iterable[str], concurrency: int | None) -> None:
    """A pool for each queue, and a beat. Sweeping twice is harmless, so each host has a beat."""
    shutdown = Shutdown()
    with family() as children:
        for queue in queues:
            children.append(Child("celery-worker", queue, str(concurrency or CONCURRENCY[queue])))
        children.append(Child("celery-beat"))
        supervise(children, shutdown)


def celery_worker(queue: str, concurrency: str) -> None:
    options = [f"--queues={queue}", f"--concurrency={concurrency}"]
    options += [f"--hostname={queue}-{os.getpid()}@%h", "--without-mingle", "--without-gossip"]
    if sys.platform == "win32":
        options.append("--pool=threads")
    elif queue == "training":
        options.append("--max-tasks-per-child=1")  # Gives a model's memory back.
    _celery("worker", *options)


def celery_beat() -> None:
    _celery("beat")


def _celery(*arguments: str) -> None:
    from tiebreak.celery import app

    app.start(["--quiet", *arguments, "--loglevel=WARNING"])
