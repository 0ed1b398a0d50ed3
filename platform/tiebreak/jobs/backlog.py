"""How far behind the workers are. Each query keeps to an index, since finished jobs may be very many."""

from datetime import timedelta

from django.db.models import Min, Q
from django.utils import timezone

from tiebreak.jobs.models import ACTIVE, Job, JobQuerySet, Status


def longest_waits() -> dict[str, timedelta]:
    """For each queue, how long its oldest job has been due."""
    oldest = Job.objects.due().order_by().values_list("queue").annotate(since=Min("run_after"))
    return {"default": timedelta(), "training": timedelta()} | {queue: timezone.now() - at for queue, at in oldest}


def longest_silence() -> timedelta:
    """The time since the last heartbeat of the running job that has been quiet longest."""
    beat = Job.objects.filter(status=Status.RUNNING).aggregate(oldest=Min("heartbeat"))["oldest"]
    return max(timezone.now() - beat, timedelta()) if beat else timedelta()


def recent(period: timedelta) -> JobQuerySet:
    """The active jobs, and the finished ones that fell due in the last `period`."""
    finished = [status for status in Status if status not in ACTIVE]
    lately = Q(status__in=finished, run_after__gt=timezone.now() - period)
    return Job.objects.filter(Q(status__in=ACTIVE) | lately).order_by()
