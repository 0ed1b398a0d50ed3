"""Metrics and doctor's checks for jobs. Each query keeps to an index, since finished jobs may be very many.

An idle worker leaves no trace, so only work that waits shows that one is missing.
"""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import get_args

from django.conf import settings
from django.db.models import Count, Min, Q
from django.utils import timezone

from tiebreak.jobs.models import ACTIVE, FINISHED, Job, JobQuerySet, Queue, Status, label_of
from tiebreak.jobs.worker import LOST_AFTER
from tiebreak.monitoring.checks import Finding, check, fault, fine, warning
from tiebreak.monitoring.metrics import gauge
from tiebreak.text import shorten

# Longer than the sweep takes to send a job again, or to take one back.
TOO_LONG = timedelta(minutes=2)
PRIVATE_CA = "For a private CA, add ?ssl_ca_certs=/path/to/ca.pem to it."


def _longest_waits() -> dict[str, timedelta]:
    """Return for each queue how long its oldest job has been due."""
    oldest = Job.objects.due().order_by().values_list("queue").annotate(since=Min("run_after"))
    return dict.fromkeys(get_args(Queue), timedelta()) | {queue: timezone.now() - at for queue, at in oldest}


def _longest_silence() -> timedelta:
    """Return the longest time that any running job has gone without a heartbeat."""
    beat = Job.objects.filter(status=Status.RUNNING).aggregate(oldest=Min("heartbeat"))["oldest"]
    return max(timezone.now() - beat, timedelta()) if beat else timedelta()


def _recent(period: timedelta) -> JobQuerySet:
    """Return the active jobs, and the finished ones that fell due in the last `period`."""
    lately = Q(status__in=FINISHED, run_after__gt=timezone.now() - period)
    return Job.objects.filter(Q(status__in=ACTIVE) | lately).order_by()


@gauge("jobs", "Jobs that wait or run, and finished ones that fell due in the last hour.", "kind", "status")
def jobs() -> Iterable[tuple[str, str, int]]:
    return _recent(timedelta(hours=1)).values_list("kind", "status").annotate(total=Count("pk"))


@gauge("job_wait_seconds", "How long the oldest waiting job has been due.", "queue")
def waits() -> Iterable[tuple[str, float]]:
    return [(queue, wait.total_seconds()) for queue, wait in _longest_waits().items()]


@gauge("job_silence_seconds", "The longest that a running job has gone without a heartbeat.")
def silence() -> Iterable[tuple[float]]:
    return [(_longest_silence().total_seconds(),)]


@gauge("job_heartbeat_timestamp_seconds", "The last heartbeat of a running or recent job.")
def last_heartbeat() -> Iterable[tuple[float]]:
    beats = Job.objects.values_list("heartbeat", flat=True)
    times = [beat.timestamp() for beat in (*beats.filter(status=Status.RUNNING).order_by(), *beats[:100]) if beat]
    return [(max(times),)] if times else []


@check("redis", seconds=10)
def check_redis() -> Iterator[Finding]:
    if not settings.REDIS_URL:
        yield fine("Not used: `tiebreak serve` runs the jobs itself.")
        return
    from tiebreak.jobs.broker import VERIFIED_TLS, connect

    try:
        with connect() as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:  # The transport and the client each have their own kinds.
        remedy = "Start it, or correct REDIS_URL. Votes go on meanwhile, and jobs wait."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            remedy = f"In REDIS_URL, give the host name that its certificate has. {PRIVATE_CA}"
        yield fault(f"Redis cannot be reached: {shorten(error, 300)}", remedy)
        return
    tls = VERIFIED_TLS | (connection.info()["ssl"] or {})
    # kombu reads a misspelt ssl_cert_reqs as None, which verifies nothing.
    if tls["ssl_cert_reqs"] and tls["ssl_check_hostname"]:
        yield fine("Redis answers.")
    else:
        remedy = f"Take ssl_cert_reqs and ssl_check_hostname out of REDIS_URL. {PRIVATE_CA}"
        yield warning("Redis answers, but its certificate is not verified, so another server could pose as it.", remedy)


@check("jobs", needs="migrations")
def check_jobs() -> Iterator[Finding]:
    yield from [*_overdue(), *_crashes()] or [fine("None is overdue, stuck or failing.")]


def _overdue() -> Iterator[Finding]:
    # Commands leave refits waiting, and need no server. With a broker, workers are meant to be there.
    no_worker, start = (fault, "tiebreak worker") if settings.REDIS_URL else (warning, "tiebreak serve")
    alive = Job.objects.filter(status=Status.RUNNING, foreground=False, heartbeat__gt=timezone.now() - LOST_AFTER)
    for queue, wait in _longest_waits().items():
        if wait > TOO_LONG:
            message = f"A job has waited {wait // timedelta(minutes=1):,} minutes in the {queue} queue"
            if alive.filter(queue=queue).exists():
                yield warning(f"{message}, behind others.", "Wait, cancel one on the Jobs page, or add a worker.")
            else:
                yield no_worker(f"{message}, and no worker is on it.", f"Run `{start}` with this environment.")
    if (silence := _longest_silence()) > TOO_LONG:
        message = f"A running job has been silent for {silence // timedelta(minutes=1):,} minutes."
        yield no_worker(message, f"Its process died or froze. `{start}` takes such jobs back.")


def _crashes() -> Iterator[Finding]:
    # Bad input leaves no traceback, and is for the curator to mend.
    crashed = _recent(timedelta(days=1)).filter(~Q(traceback=""), status=Status.FAILED)
    for slug, kind, total in crashed.values_list("project__slug", "kind").annotate(total=Count("pk")):
        message = f"“{label_of(kind)}” jobs of {slug} that failed in the last day: {total:,}."
        yield warning(message, "The admin's Jobs page has their errors.")
