"""Running jobs: claiming one, calling its function, recording how it ended, and sweeping up after lost workers."""

import logging
import os
import socket
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction
from django.db.models import Case, Exists, F, OuterRef, Q, When
from django.db.models.functions import Now
from django.utils import timezone

from tiebreak.db.locks import exclusive, is_abandoned, lock_key
from tiebreak.db.outages import outage_behind
from tiebreak.db.threads import leave_pool
from tiebreak.errors import BadInput
from tiebreak.jobs.models import ACTIVE, FINISHED, KINDS, Job, JobQuerySet, Status, job_fields, lookup, storable_json
from tiebreak.jobs.queue import JobContext, JobStopped, announce, enqueue, send
from tiebreak.monitoring.logs import log_context
from tiebreak.progress import Progress
from tiebreak.projects.models import Project
from tiebreak.submissions.models import delete_expired_requests
from tiebreak.text import storable

logger = logging.getLogger("tiebreak.jobs")

MAX_ATTEMPTS = 3
HEARTBEAT_SECONDS = 5.0
RETRY_PAUSE = timedelta(seconds=2)
# A running job is taken back after this long without a heartbeat.
LOST_AFTER = timedelta(seconds=45)
RESEND_AFTER = timedelta(seconds=15)
RESEND_EVERY = timedelta(minutes=1)
KEEP_FINISHED = timedelta(days=30)
BATCH = 500


def worker_name(pid: int | None = None) -> str:
    return f"{socket.gethostname()}:{pid or os.getpid()}"


def run(job_id: int) -> None:
    """Run a job if it is due and nobody else has it. Calling this twice is harmless."""
    if (job := claim(job_id)) is not None:
        with suppress(Exception, JobStopped), _logged(job):
            execute(job)


def run_now(
    kind: str, project: Project, arguments: dict[str, Any] | None = None, *, progress: Progress
) -> dict[str, Any]:
    """Run a job in this process and return its result. Waits if another process is running the same."""
    fields = job_fields(kind, project, arguments)
    with ExitStack() as held:
        while (job := _start_in_foreground(fields, held)) is None:
            _wait_for_running(Job.objects.filter(key=fields["key"]), progress)
        try:
            return execute(job, progress)
        except JobStopped:
            raise BadInput(f"{job} was cancelled.") from None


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
        # This lock shows that the command is alive, so it is taken before others can see the row.
        held.enter_context(exclusive(f"command {job.pk}", once=True))
        return job


def _wait_for_running(same: JobQuerySet, progress: Progress) -> None:
    """Pause while the same job runs elsewhere. If its command has died, end it without waiting for `LOST_AFTER`."""
    running = same.filter(status=Status.RUNNING)
    for pk in running.filter(foreground=True).values_list("pk", flat=True):
        if is_abandoned(f"command {pk}"):
            recover(Job.objects.filter(pk=pk))
    _recover_silent()
    if (silence := running.values_list(Now() - F("heartbeat"), flat=True).first()) is not None:
        left = max(LOST_AFTER - silence, timedelta())
        progress(0, None, f"Waiting for the same job to end, or {left.total_seconds():.0f} s if its process has died")
        time.sleep(0.25)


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
        _record_crash(job, error)
        raise
    if _finish(job, Status.SUCCEEDED, result=stored, error="", traceback="", **context.latest_progress):
        for cleanup in context.cleanups:
            cleanup()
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


def _record_crash(job: Job, error: Exception) -> None:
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
    """Record how the attempt ended. Return False if the job no longer belonged to it."""
    recorded = Job.objects.held_by(job).update(status=status, finished=timezone.now(), **fields)
    if rest := job.kind in KINDS and KINDS[job.kind].rest:
        Job.objects.filter(key=job.key, status=Status.WAITING).update(run_after=timezone.now() + rest)
    # A worker that was sent the same work meanwhile, or the project's next calls, had to turn it down.
    behind = Q(project=job.project_id, queue="calls") if job.queue == "calls" else Q(key=job.key)
    for successor in Job.objects.filter(behind, status=Status.WAITING):
        announce(successor)
    return bool(recorded)


@contextmanager
def _heartbeats(job: Job) -> Iterator[None]:
    """Write heartbeats from a thread, however long the job's function goes without reporting progress."""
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


@contextmanager
def _logged(job: Job) -> Iterator[None]:
    """Log the start and end of one attempt, and name the job in every line between."""
    facts = {"project": job.project.slug, "job_id": job.pk, "job_kind": job.kind, "attempt": job.attempt}
    outer, started = log_context.set(lambda: facts), time.monotonic()

    def ended(status: str) -> dict[str, Any]:
        return {"facts": {"status": status, "duration_ms": round(1000 * (time.monotonic() - started), 1)}}

    logger.info("Job started")
    try:
        yield
    except Exception as error:
        level = logging.WARNING if isinstance(error, BadInput) else logging.ERROR
        logger.log(level, "Job ended", exc_info=error, extra=ended("failed"))
        raise
    except BaseException:
        logger.info("Job ended", extra=ended("stopped"))
        raise
    else:
        logger.info("Job ended", extra=ended("succeeded"))
    finally:
        log_context.reset(outer)


def sweep_jobs() -> None:
    """Take back lost jobs, send overdue ones again, queue periodic ones, and delete old rows."""
    _recover_silent()
    if settings.REDIS_URL:
        resend_overdue()
    schedule_periodic()
    _prune_finished()
    delete_expired_requests()


def _recover_silent() -> None:
    # Heartbeats use the database's clock, so hosts need not agree on the time.
    recover(Job.objects.filter(heartbeat__lt=Now() - LOST_AFTER))


def recover(jobs: JobQuerySet) -> None:
    """Put back the running ones of `jobs`, whose workers or commands have died or frozen."""
    lost = jobs.filter(status=Status.RUNNING)
    if not lost.exists():
        return
    with transaction.atomic():
        # A locked row is in the middle of a commit, so its worker is there after all.
        for job in lost.select_for_update(skip_locked=True):
            runner = "command" if job.foreground else "worker"
            put_back(job, f"The {runner} stopped before it finished (attempt {job.attempt}).")


def resend_overdue() -> None:
    """Send waiting jobs again, in case a send failed or Redis was emptied. A worker ignores a needless copy.

    A periodic job that is sent again goes ahead of any backlog. Its first message does not: each event asks for a
    webhook delivery, and a stream of them would keep all other jobs waiting. Trainings are long, and keep their turn.
    """
    periodic = [kind.name for kind in KINDS.values() if kind.every and kind.queue == "default"]
    now = timezone.now()
    overdue = Job.objects.due().filter(
        Q(resent=None) | Q(resent__lt=now - RESEND_EVERY), run_after__lt=now - RESEND_AFTER
    )
    for job in overdue.order_by(Case(When(kind__in=periodic, then=0), default=1), "run_after")[:BATCH]:
        if not send(job, ahead=job.kind in periodic):
            return
        Job.objects.filter(pk=job.pk).update(resent=now)


def schedule_periodic() -> None:
    """Queue the periodic jobs that are due. Rows say when each last ran, so a restart skips or repeats none."""
    for kind in KINDS.values():
        if kind.every is None:
            continue
        recent = Job.objects.filter(
            Q(created__gt=timezone.now() - kind.every) | Q(status__in=ACTIVE),
            project=OuterRef("pk"),
            kind=kind.name,
        )
        for project in Project.objects.filter(~Exists(recent), kind.where or Q()):
            enqueue(kind.name, project)


def _prune_finished() -> None:
    """Delete old rows, but each project's last job of a kind stays: the schedule reads it."""
    cutoff = timezone.now() - KEEP_FINISHED
    newer = Job.objects.filter(project=OuterRef("project"), kind=OuterRef("kind"), created__gt=OuterRef("created"))
    old = Job.objects.filter(
        Exists(newer),
        status__in=FINISHED,
        run_after__lt=cutoff,  # Indexed, so a sweep does not read the recent rows.
        finished__lt=cutoff,
    )
    if ids := list(old.order_by().values_list("pk", flat=True)[:BATCH]):
        Job.objects.filter(pk__in=ids).delete()
