"""Asking for work in the background, cancelling it, and asking again.

With Redis, a job's id is also sent to the Celery workers. Without, the embedded worker finds the row by itself.
"""

import logging
import threading
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from tiebreak.db.locks import lock_key
from tiebreak.db.queries import prepared
from tiebreak.errors import Conflict
from tiebreak.jobs.models import ACTIVE, Job, Status, job_fields, lookup
from tiebreak.projects.models import Project

logger = logging.getLogger(__name__)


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
        sooner = run_after < job.run_after - timedelta(seconds=min(delay, 1))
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
