"""Ask for work: now or in the background. Cancel it, or ask again."""

from __future__ import annotations

import time
from contextlib import ExitStack
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from tiebreak.errors import BadInput, Conflict
from tiebreak.jobs.broker import announce
from tiebreak.jobs.context import JobStopped
from tiebreak.jobs.keys import job_key, lock_key
from tiebreak.jobs.models import ACTIVE, Job, JobQuerySet, Status
from tiebreak.jobs.recovery import command_alive, recover_abandoned, recover_silent, time_until_lost
from tiebreak.jobs.registry import lookup
from tiebreak.jobs.running import execute, worker_name
from tiebreak.jobs.storable import storable_json
from tiebreak.prepared import prepared
from tiebreak.progress import Progress

if TYPE_CHECKING:
    from tiebreak.projects.models import Project


@prepared
def _unstarted(key: str) -> QuerySet[Job]:
    """Every vote asks for an update, and most find one waiting."""
    return Job.objects.filter(key=key, status=Status.WAITING, attempt=0)


def enqueue(kind: str, project: Project, arguments: dict[str, Any] | None = None, *, delay: float = 0) -> Job:
    """Have a job start within `delay` seconds, and after the caller's transaction commits.

    A request joins the same job if it is waiting. If it is running, one more is queued.
    """
    fields = _describe(kind, project, arguments)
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


def run_now(
    kind: str, project: Project, arguments: dict[str, Any] | None = None, *, progress: Progress
) -> dict[str, Any]:
    """Run a job in this process and return its result. Waits if another process is running the same."""
    fields = _describe(kind, project, arguments)
    with ExitStack() as held:
        while (job := _start_in_foreground(fields, held)) is None:
            _wait_a_moment(Job.objects.filter(key=fields["key"]), progress)
        try:
            return execute(job, progress)
        except JobStopped:
            raise BadInput(f"{job} was cancelled.") from None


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


def _describe(kind: str, project: Project, arguments: dict[str, Any] | None) -> dict[str, Any]:
    stored = storable_json(arguments or {})
    return {
        "project": project,
        "kind": kind,
        "arguments": stored,
        "key": job_key(kind, project.pk, stored),
        "queue": lookup(kind).queue,
    }


def _wait_a_moment(same: JobQuerySet, progress: Progress) -> None:
    recover_abandoned(same)
    recover_silent()
    if (left := time_until_lost(same)) is not None:
        progress(0, None, f"Waiting for the same job to end, or {left.total_seconds():.0f} s if its process has died")
        time.sleep(0.25)


def _start_in_foreground(fields: dict[str, Any], held: ExitStack) -> Job | None:
    with transaction.atomic():
        lock_key(fields["key"])
        if Job.objects.filter(key=fields["key"], status=Status.RUNNING).exists():
            return None
        job = Job.objects.create(
            **fields,
            foreground=True,
            status=Status.RUNNING,
            attempt=1,
            worker=worker_name(),
            started=timezone.now(),
            heartbeat=Now(),
        )
        held.enter_context(command_alive(job))
        return job
