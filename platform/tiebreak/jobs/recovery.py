"""Take jobs back from workers that died or froze."""

from datetime import timedelta

from django.db import transaction
from django.db.models.functions import Now

from tiebreak.jobs.models import Job, JobQuerySet, Status
from tiebreak.jobs.running import put_back

LOST_AFTER = timedelta(seconds=45)


def recover_silent() -> None:
    """Heartbeats use the database's clock, so hosts need not agree on the time."""
    recover(Job.objects.filter(heartbeat__lt=Now() - LOST_AFTER))


def recover(jobs: JobQuerySet) -> None:
    lost = jobs.filter(status=Status.RUNNING)
    if not lost.exists():
        return
    with transaction.atomic():
        # A locked row is in the middle of a commit, so its worker is there after all.
        for job in lost.select_for_update(skip_locked=True):
            runner = "command" if job.foreground else "worker"
            put_back(job, f"The {runner} stopped before it finished (attempt {job.attempt}).")
