"""What a job's function is handed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models.functions import Now

from tiebreak.jobs.models import Job
from tiebreak.progress import Progress
from tiebreak.text import storable

PROGRESS_SECONDS = 0.5


class JobStopped(BaseException):
    """The job was cancelled, or another attempt took it over.

    Like KeyboardInterrupt it is no Exception, so that a job's own error handling lets it pass.
    """


class JobContext:
    def __init__(self, job: Job, watcher: Progress | None = None) -> None:
        self.job_id: int = job.pk
        self.project = job.project
        self.arguments: dict[str, Any] = job.arguments
        self.latest_progress: dict[str, Any] = {}
        self.tidying: list[Callable[[], object]] = []
        self._job = job
        self._watcher = watcher
        self._next_write = 0.0

    def progress(self, done: int, total: int | None, message: str) -> None:
        """Report progress, as often as you like. Raises JobStopped when the job should end."""
        if self._watcher is not None:
            self._watcher(done, total, message)
        self.latest_progress = {"done": done, "total": total, "message": storable(message)}
        if time.monotonic() >= self._next_write:
            self._touch()
            self._next_write = time.monotonic() + PROGRESS_SECONDS

    @contextmanager
    def commit(self) -> Iterator[None]:
        """A transaction that goes through only if the job is still this attempt's.

        It holds the job's row, so nothing can take the job over half way. Keep it short: on
        SQLite, voters wait for it.
        """
        with transaction.atomic():
            self._touch()
            yield
            # Heartbeats could not get past this transaction.
            self._touch()

    def after_success(self, tidy: Callable[[], object]) -> None:
        """Call `tidy` once the result is recorded. Until then, another attempt may need what it removes."""
        self.tidying.append(tidy)

    def _touch(self) -> None:
        mine = Job.objects.held_by(self._job).filter(cancel_requested=False)
        if not mine.update(heartbeat=Now(), **self.latest_progress):
            raise JobStopped
