"""Defining a kind of job: `register` a function that takes a `JobContext` and returns its result."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, Q
from django.db.models.functions import Now

from tiebreak.jobs.models import KINDS, Job, Kind, Queue
from tiebreak.progress import Progress
from tiebreak.text import storable

PROGRESS_SECONDS = 0.5


class JobStopped(BaseException):
    """The job was cancelled, or another attempt took it over.

    Like KeyboardInterrupt it is no Exception, so that a job's own error handling lets it pass.
    """


class JobContext:
    """A running job's project and arguments, and its way to report progress and to store results."""

    def __init__(self, job: Job, watcher: Progress | None = None) -> None:
        self.job_id: int = job.pk
        self.project = job.project
        self.arguments: dict[str, Any] = job.arguments
        self.latest_progress: dict[str, Any] = {}
        self.cleanups: list[Callable[[], object]] = []
        self._job = job
        self._watcher = watcher
        self._next_write = 0.0

    def progress(self, done: int, total: int | None, message: str) -> None:
        """Report progress, as often as you like. Raises JobStopped when the job should end."""
        if self._watcher is not None:
            self._watcher(done, total, message)
        self.latest_progress = {"done": done, "total": total, "message": storable(message)}
        if time.monotonic() >= self._next_write:
            self._write_heartbeat()
            self._next_write = time.monotonic() + PROGRESS_SECONDS

    @contextmanager
    def commit(self) -> Iterator[None]:
        """Open a transaction that commits only if the job still belongs to this attempt.

        It locks the job's row, so nothing can take the job over half way. Keep it short: on SQLite, voters wait for it.
        """
        with transaction.atomic():
            self._write_heartbeat()
            yield
            # Heartbeats could not get past this transaction.
            self._write_heartbeat()

    def after_success(self, cleanup: Callable[[], object]) -> None:
        """Call `cleanup` once the result is recorded. Until then, another attempt may need what it removes."""
        self.cleanups.append(cleanup)

    def _write_heartbeat(self) -> None:
        mine = Job.objects.held_by(self._job).filter(cancel_requested=False)
        if not mine.update(heartbeat=Now(), **self.latest_progress):
            raise JobStopped


def register(
    kind: str,
    function: Callable[[JobContext], dict[str, Any]],
    *,
    label: str,
    queue: Queue = "default",
    every: timedelta | None = None,
    where: Q | Exists | None = None,
    shared: bool = False,
) -> None:
    """Make `function` runnable by name. With `every`, each project that `where` admits runs it at that period.

    A job is run again if its worker dies, so running it twice must change nothing.
    With `shared`, services and viewers may read its result, whoever asked for it.
    """
    if kind in KINDS and KINDS[kind].function != function:
        raise ValueError(f"The job kind {kind!r} is already registered.")
    KINDS[kind] = Kind(kind, function, label, queue, every, where, shared)
