"""Whether jobs get done. An idle worker leaves no trace, so only work that waits shows a missing one."""

from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.db.models import Count, Q
from django.utils import timezone

from tiebreak.jobs import backlog
from tiebreak.jobs.models import Job, Status
from tiebreak.jobs.recovery import LOST_AFTER
from tiebreak.jobs.registry import label_of
from tiebreak.monitoring.doctor.findings import Finding, check, fault, fine, warning
from tiebreak.text import shorten

# Longer than the sweep takes to send a job again, or to take one back.
TOO_LONG = timedelta(minutes=2)
PRIVATE_CA = "For a private CA, add ?ssl_ca_certs=/path/to/ca.pem to it."


@check("redis", seconds=10)
def broker() -> Iterator[Finding]:
    if not settings.REDIS_URL:
        yield fine("Not used: `tiebreak serve` runs the jobs itself.")
        return
    from tiebreak.celery import FAIL_FAST, TRANSPORT, VERIFIED_TLS, app

    try:
        with app.connection_for_write(settings.REDIS_URL, transport_options=TRANSPORT | FAIL_FAST) as connection:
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
def jobs() -> Iterator[Finding]:
    yield from [*_unattended(), *_failures()] or [fine("None is overdue, stuck or failing.")]


def _unattended() -> Iterator[Finding]:
    # Commands leave refits waiting, and need no server. With a broker, workers are meant to be there.
    absent, start = (fault, "tiebreak worker") if settings.REDIS_URL else (warning, "tiebreak serve")
    alive = Job.objects.filter(status=Status.RUNNING, foreground=False, heartbeat__gt=timezone.now() - LOST_AFTER)
    for queue, wait in backlog.longest_waits().items():
        if wait > TOO_LONG:
            message = f"A job has waited {wait // timedelta(minutes=1):,} minutes in the {queue} queue"
            if alive.filter(queue=queue).exists():
                yield warning(f"{message}, behind others.", "Wait, cancel one on the Jobs page, or add a worker.")
            else:
                yield absent(f"{message}, and no worker is on it.", f"Run `{start}` with this environment.")
    if (silence := backlog.longest_silence()) > TOO_LONG:
        message = f"A running job has been silent for {silence // timedelta(minutes=1):,} minutes."
        yield absent(message, f"Its process died or froze. `{start}` takes such jobs back.")


def _failures() -> Iterator[Finding]:
    # Bad input leaves no traceback, and is for the curator to mend.
    crashed = backlog.recent(timedelta(days=1)).filter(~Q(traceback=""), status=Status.FAILED)
    for slug, kind, total in crashed.values_list("project__slug", "kind").annotate(total=Count("pk")):
        message = f"“{label_of(kind)}” jobs of {slug} that failed in the last day: {total:,}."
        yield warning(message, "The admin's Jobs page has their errors.")
