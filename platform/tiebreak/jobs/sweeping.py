"""The upkeep that the embedded worker or Celery beat runs every few seconds."""

import time
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db.models import Case, Exists, OuterRef, Q, When
from django.utils import timezone

from tiebreak.jobs.broker import send
from tiebreak.jobs.models import ACTIVE, Job, Status
from tiebreak.jobs.queue import enqueue
from tiebreak.jobs.recovery import recover_silent
from tiebreak.jobs.registry import KINDS
from tiebreak.projects.deletion import finish_deletions
from tiebreak.projects.models import Project

RESEND_AFTER = timedelta(seconds=15)
RESEND_EVERY = timedelta(minutes=1)
KEEP_FINISHED = timedelta(days=30)
BATCH = 500
DELETING_SECONDS = 2


def sweep() -> None:
    recover_silent()
    if settings.REDIS_URL:
        resend_overdue()
    schedule_periodic()
    prune_finished()
    continue_deletions()


def continue_deletions() -> None:
    """Go on with the deletions that were stopped, for a moment at a time, so that no job waits long to start."""
    deadline = time.monotonic() + DELETING_SECONDS

    def until_deadline(done: int, total: int | None, message: str) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    with suppress(TimeoutError):
        finish_deletions(until_deadline)


def resend_overdue() -> None:
    """Cover a failed send or an emptied Redis. A worker ignores a copy that it does not need.

    The copy of a periodic job passes a backlog. Its first message does not: each event asks for a webhook delivery,
    and a stream of them would keep all other jobs waiting. Trainings are long, and keep their turn.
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
    """The rows say when a kind last ran, so a restart neither skips nor repeats a period."""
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


def prune_finished() -> None:
    """Delete old rows, but each project's last job of a kind stays: the schedule reads it."""
    cutoff = timezone.now() - KEEP_FINISHED
    newer = Job.objects.filter(project=OuterRef("project"), kind=OuterRef("kind"), created__gt=OuterRef("created"))
    old = Job.objects.filter(
        Exists(newer),
        status__in=[Status.SUCCEEDED, Status.FAILED, Status.CANCELLED],
        run_after__lt=cutoff,  # Indexed, so a sweep does not read the recent rows.
        finished__lt=cutoff,
    )
    if ids := list(old.order_by().values_list("pk", flat=True)[:BATCH]):
        Job.objects.filter(pk__in=ids).delete()
