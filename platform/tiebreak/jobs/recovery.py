"""Take jobs back from workers and commands that died or froze."""

from contextlib import AbstractContextManager
from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Now

from tiebreak.jobs.models import Job, JobQuerySet, Status
from tiebreak.jobs.running import put_back
from tiebreak.locks import exclusive, is_abandoned

LOST_AFTER = timedelta(seconds=45)


def recover_silent() -> None:
    """Heartbeats use the database's clock, so hosts need not agree on the time."""
    recover(Job.objects.filter(heartbeat__lt=Now() - LOST_AFTER))


def command_alive(job: Job) -> AbstractContextManager[None]:
    """Hold the lock that shows that a job's command lives. Take it before others can see the row."""
    return exclusive(f"command {job.pk}", once=True)


def recover_abandoned(jobs: JobQuerySet) -> None:
    """End the jobs whose commands have died, without waiting for their silence."""
    for pk in jobs.filter(status=Status.RUNNING, foreground=True).values_list("pk", flat=True):
        if is_abandoned(f"command {pk}"):
            recover(Job.objects.filter(pk=pk))


def time_until_lost(jobs: JobQuerySet) -> timedelta | None:
    """Return how much longer the running one of `jobs` may stay silent, or None if none is running."""
    silence = jobs.filter(status=Status.RUNNING).values_list(Now() - F("heartbeat"), flat=True).first()
    return None if silence is None else max(LOST_AFTER - silence, timedelta())


def recover(jobs: JobQuerySet) -> None:
    lost = jobs.filter(status=Status.RUNNING)
    if not lost.exists():
        return
    with transaction.atomic():
        # A locked row is in the middle of a commit, so its worker is there after all.
        for job in lost.select_for_update(skip_locked=True):
            runner = "command" if job.foreground else "worker"
            put_back(job, f"The {runner} stopped before it finished (attempt {job.attempt}).")
