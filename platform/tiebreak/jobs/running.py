"""One attempt at a job: claim it, call its function, record how it ended."""

import logging
import os
import socket
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction
from django.db.models import F
from django.db.models.functions import Now
from django.utils import timezone

from tiebreak.background import leave_pool
from tiebreak.errors import BadInput
from tiebreak.jobs.broker import announce
from tiebreak.jobs.context import JobContext, JobStopped
from tiebreak.jobs.keys import lock_key
from tiebreak.jobs.models import MAX_ATTEMPTS, Job, Status
from tiebreak.jobs.registry import lookup
from tiebreak.jobs.storable import storable_json
from tiebreak.monitoring.context import logged_job
from tiebreak.outages.causes import outage_behind
from tiebreak.progress import Progress
from tiebreak.text import storable

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5.0
RETRY_PAUSE = timedelta(seconds=2)


def worker_name(pid: int | None = None) -> str:
    return f"{socket.gethostname()}:{pid or os.getpid()}"


def run(job_id: int) -> None:
    """Run a job if it is due and nobody else has it. Calling this twice is harmless."""
    job = claim(job_id)
    if job is None:
        return
    with suppress(Exception, JobStopped), logged_job(job):
        execute(job)


def claim(job_id: int) -> Job | None:
    """Start the next attempt, unless the job is not due or the same work is running."""
    row = Job.objects.filter(pk=job_id)
    key = row.filter(status=Status.WAITING).values_list("key", flat=True).first()
    if key is None:
        return None
    with transaction.atomic():
        lock_key(key)
        claimed = row.due().update(
            status=Status.RUNNING,
            attempt=F("attempt") + 1,
            worker=worker_name(),
            started=timezone.now(),
            heartbeat=Now(),
        )
        return row.select_related("project").get() if claimed else None


def execute(job: Job, watcher: Progress | None = None) -> dict[str, Any]:
    """Call the function of a claimed job and record the outcome. Errors are raised again."""
    context = JobContext(job, watcher)
    try:
        with _heartbeats(job):
            result = lookup(job.kind).function(context)
        stored = storable_json(result)
    except (JobStopped, KeyboardInterrupt):
        _finish(job, Status.CANCELLED, **context.latest_progress)
        raise
    except BadInput as error:
        details = storable_json(error.details) or None
        _finish(job, Status.FAILED, error=storable(str(error)), result=details)
        raise
    except Exception as error:
        _record_fault(job, error)
        raise
    if _finish(job, Status.SUCCEEDED, result=stored, error="", traceback="", **context.latest_progress):
        for tidy in context.tidying:
            tidy()
    return result


def put_back(job: Job, error: str, trace: str = "") -> None:
    """End an attempt that was cut short. The job waits for another, if it has any left."""
    with transaction.atomic():
        mine = Job.objects.held_by(job)
        current = mine.select_for_update().first()
        if current is None:
            return
        if current.cancel_requested:
            _finish(job, Status.CANCELLED)
        elif job.foreground or job.attempt >= MAX_ATTEMPTS:
            _finish(job, Status.FAILED, error=error, traceback=trace)
        else:
            mine.update(
                status=Status.WAITING,
                run_after=timezone.now() + RETRY_PAUSE * (job.attempt - 1),
                resent=None,
                started=None,
                error=error,
                traceback=trace,
                done=0,
                total=None,
                message="",
            )
            announce(Job.objects.get(pk=job.pk))


def _record_fault(job: Job, error: Exception) -> None:
    summary = storable(f"{type(error).__name__}: {error}")
    trace = storable("".join(traceback.format_exception(error)))
    if isinstance(error, OperationalError | InterfaceError) or outage_behind(error):
        # A deadlock, a dropped connection or a full disk may pass; any other fault would only repeat.
        # A sound connection is kept: back in the pool, it would still hold the caller's advisory locks.
        if not connection.in_atomic_block and not connection.is_usable():
            connection.close()
        put_back(job, summary, trace)
    else:
        _finish(job, Status.FAILED, error=summary, traceback=trace)


def _finish(job: Job, status: Status, **fields: Any) -> bool:
    """Whether the job was still this attempt's."""
    recorded = Job.objects.held_by(job).update(status=status, finished=timezone.now(), **fields)
    # A worker that was sent the same work meanwhile had to turn it down.
    for successor in Job.objects.filter(key=job.key, status=Status.WAITING):
        announce(successor)
    return bool(recorded)


@contextmanager
def _heartbeats(job: Job) -> Iterator[None]:
    """Show that the process lives, however long the function goes without reporting."""
    stop = threading.Event()

    def beat() -> None:
        leave_pool()  # The job may hold the pool's last connection.
        while not stop.wait(HEARTBEAT_SECONDS):
            try:
                Job.objects.held_by(job).update(heartbeat=Now())
            except (DatabaseError, InterfaceError) as error:
                logger.warning("%s missed a heartbeat: %s", job, error)
                connection.close()
        connection.close()

    # Inside a caller's transaction no other connection can see the row.
    if not connection.in_atomic_block:
        threading.Thread(target=beat, name=f"heartbeat-{job.pk}", daemon=True).start()
    try:
        yield
    finally:
        stop.set()
