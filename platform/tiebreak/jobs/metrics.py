from collections.abc import Iterable
from datetime import timedelta

from django.db.models import Count

from tiebreak.jobs import backlog
from tiebreak.jobs.models import Job, Status
from tiebreak.monitoring.gauges import gauge


@gauge("jobs", "Jobs that wait or run, and finished ones that fell due in the last hour.", "kind", "status")
def jobs() -> Iterable[tuple[str, str, int]]:
    return backlog.recent(timedelta(hours=1)).values_list("kind", "status").annotate(total=Count("pk"))


@gauge("job_wait_seconds", "How long the oldest waiting job has been due.", "queue")
def waits() -> Iterable[tuple[str, float]]:
    return [(queue, wait.total_seconds()) for queue, wait in backlog.longest_waits().items()]


@gauge("job_silence_seconds", "The longest that a running job has gone without a heartbeat.")
def silence() -> Iterable[tuple[float]]:
    return [(backlog.longest_silence().total_seconds(),)]


@gauge("job_heartbeat_timestamp_seconds", "The last heartbeat of a running or recent job.")
def last_heartbeat() -> Iterable[tuple[float]]:
    beats = Job.objects.values_list("heartbeat", flat=True)
    times = [beat.timestamp() for beat in (*beats.filter(status=Status.RUNNING).order_by(), *beats[:100]) if beat]
    return [(max(times),)] if times else []
