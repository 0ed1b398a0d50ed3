"""What an app needs for background work: `register` a function that takes a `JobContext`, then `enqueue` it by name.

With Redis, a job's id is also sent to the Celery workers. Without, the embedded worker finds the row by itself.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from tiebreak.db.locks import lock_key
from tiebreak.db.queries import prepared
from tiebreak.errors import Conflict
from tiebreak.jobs.models import ACTIVE, KINDS, Job, Kind, Queue, Status, job_fields, lookup
from tiebreak.progress import Progress
from tiebreak.projects.models import Project
from tiebreak.text import storable

logger = logging.getLogger(__name__)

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
    rest: timedelta | None = None,
) -> None:
    """Make `function` runnable by name. With `every`, each project that `where` admits runs it at that period.

    A job is run again if its worker dies, so running it twice must change nothing.
    With `shared`, services and viewers may read its result, whoever asked for it.
    With `rest`, a run that was asked for during the last one waits that long after it, whatever later requests ask.
    """
    if kind in KINDS and KINDS[kind].function != function:
        raise ValueError(f"The job kind {kind!r} is already registered.")
    KINDS[kind] = Kind(kind, function, label, queue, every, where, shared, rest)


@prepared
def _unstarted(key: str) -> QuerySet[Job]:
    """Find the job that a request can join. It is prepared because every vote asks for an update."""
    return Job.objects.filter(key=key, status=Status.WAITING, attempt=0)


def enqueue(kind: str, project: Project, arguments: dict[str, Any] | None = None, *, delay: float = 0) -> Job:
    """Have a job start within `delay` seconds, and after the caller's transaction commits.

    A request joins the same job if it is waiting. If it is running, one more is queued.
    """
    fields = job_fields(kind, project, arguments)
    key = fields.pop("key")
    run_after = timezone.now() + timedelta(seconds=delay)
    with transaction.atomic(savepoint=False):
        lock_key(key, shared=True)
        job, created = _unstarted.first(key), False
        if job is None:
            job, created = Job.objects.get_or_create(
                key=key, status=Status.WAITING, attempt=0, defaults={**fields, "run_after": run_after}
            )
        # The slack keeps simultaneous votes from queueing up to move the job by milliseconds.
        slack = timedelta(seconds=min(delay, 1))
        # A job may be resting. One that is further off than a rest, as after the clock was set back, is not.
        sooner = run_after < job.run_after - slack - (lookup(kind).rest or timedelta())
        if sooner:
            job.run_after = run_after
            Job.objects.filter(pk=job.pk, run_after__gt=run_after).update(run_after=run_after)
        if created or sooner:
            announce(job)
    return job


def cancel(job: Job) -> None:
    """Drop a waiting job. A running one stops at its next progress report or commit."""
    row = Job.objects.filter(pk=job.pk)
    # A worker may claim the job or put it back between the two updates, hence the loop.
    while row.filter(status__in=ACTIVE, cancel_requested=False).exists():
        # Outside the lock: this waits for the job's commit, and votes must not wait with it.
        row.filter(status=Status.RUNNING).update(cancel_requested=True)
        with transaction.atomic():
            lock_key(job.key)
            row.filter(status=Status.WAITING).update(
                status=Status.CANCELLED, cancel_requested=True, finished=timezone.now()
            )
    job.refresh_from_db()
    if job.status in (Status.SUCCEEDED, Status.FAILED):
        raise Conflict(f"{job} has already {job.status}, so it cannot be cancelled.")


def retry(job: Job) -> Job:
    """Queue the work of a failed or cancelled job again. The old row stays as its record."""
    if job.foreground:
        raise Conflict(f"{job} was run by a command. Run the command again.")
    if not job.retryable:
        raise Conflict(f"Only a failed or cancelled job can be retried; {job} is not one.")
    try:
        lookup(job.kind)
    except LookupError as error:
        raise Conflict(str(error)) from None
    return enqueue(job.kind, job.project, job.arguments)


def announce(job: Job) -> None:
    """Send the job once the transaction commits, on a thread, so that no request waits on Redis."""
    if settings.REDIS_URL:
        sender = threading.Thread(target=send, args=[job], name=f"send-job-{job.pk}", daemon=False)
        transaction.on_commit(sender.start, robust=True)


def send(job: Job, *, ahead: bool = False) -> bool:
    """Send a job, and return whether the broker took it. If not, the sweep sends it again.

    With `ahead` it goes before the jobs that wait. So does a later attempt, which has had its wait.
    """
    from tiebreak.jobs.broker import publish  # The embedded mode never pays for importing Celery.

    delay = (job.run_after - timezone.now()).total_seconds()
    try:
        publish(job.pk, job.queue, delay=delay, ahead=ahead or job.attempt > 0)
    except Exception as error:
        logger.warning("Job %s could not be sent and will be sent again: %s", job.pk, error)
        return False
    return True
