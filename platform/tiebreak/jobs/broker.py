"""Tell the Celery workers about a job. Without a broker the embedded worker finds it by itself."""

import logging
import threading
from functools import partial

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from tiebreak.jobs.models import Job

logger = logging.getLogger(__name__)


def announce(job: Job) -> None:
    """Send the job once the transaction commits, on a thread, so that no request waits on Redis."""
    if settings.REDIS_URL:
        transaction.on_commit(partial(_send_aside, job), robust=True)


def _send_aside(job: Job) -> None:
    threading.Thread(target=send, args=[job], name=f"send-job-{job.pk}", daemon=False).start()


def send(job: Job, *, ahead: bool = False) -> bool:
    """Send a job, and return whether the broker took it. If not, the sweeper sends it again.

    With `ahead` it goes before the jobs that wait. So does a later attempt, which has had its wait.
    """
    from tiebreak.celery import publish  # The embedded mode never pays for importing Celery.

    delay = (job.run_after - timezone.now()).total_seconds()
    try:
        publish(job.pk, job.queue, delay=delay, ahead=ahead or job.attempt > 0)
    except Exception as error:
        logger.warning("Job %s could not be sent and will be sent again: %s", job.pk, error)
        return False
    return True
