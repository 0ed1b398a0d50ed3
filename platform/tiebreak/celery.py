"""The Celery app. It carries job ids, and its beat runs the sweep; all state is in the Job table."""

import os
from typing import Any

from celery import Celery, beat, signals
from django.conf import settings

from tiebreak.monitoring.logs import log_stray_output
from tiebreak.outages.outlasting import outlasting_the_database

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tiebreak.settings")

SWEEP_SECONDS = 10
TRANSPORT = {"global_keyprefix": "tiebreak:"}
FAIL_FAST = {"socket_timeout": 1, "socket_connect_timeout": 1, "max_retries": 0}
# Left to itself, kombu accepts any certificate. Options such as ?ssl_ca_certs= in the URL replace these, and then
# redis-py's defaults, which are the same, fill in the rest.
VERIFIED_TLS = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
# On Redis, a worker takes the lowest number first.
AHEAD, IN_TURN = 0, 3


class InlineScheduler(beat.Scheduler):
    """Beat runs each scheduled task itself, since a message would wait behind every job in the queue.

    It keeps no history in a file: the sweep reads what is due from the database.
    """

    # Beat would otherwise wait for Redis before its first tick.
    producer: Any = None

    def apply_async(self, entry: beat.ScheduleEntry, *_: Any, **__: Any) -> None:
        self.app.tasks[str(entry.task)]()


app = Celery("tiebreak")
app.conf.update(
    broker_url=settings.REDIS_URL,
    broker_use_ssl=VERIFIED_TLS if settings.REDIS_URL.lower().startswith("rediss:") else False,
    broker_transport_options=TRANSPORT,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue="default",
    task_ignore_result=True,
    # Late acks run a long job twice, and loop forever on one that kills its worker.
    task_acks_late=False,
    worker_prefetch_multiplier=1,
    # A busy worker must not hold on to a job that another could start.
    worker_disable_prefetch=True,
    worker_enable_remote_control=False,
    beat_scheduler="tiebreak.celery:InlineScheduler",
    beat_schedule={"sweep": {"task": "tiebreak.sweep", "schedule": SWEEP_SECONDS}},
)


@signals.setup_logging.connect
def keep_logging(**_: object) -> None:
    """With a receiver here, Celery leaves Django's logging as it is."""
    log_stray_output()  # Celery may be started directly, as compose.yaml does.


# The tasks import inside: `celery -A tiebreak.celery` loads this module before Django's apps.
@app.task(name="tiebreak.run_job")
def run_job(job_id: int) -> None:
    from tiebreak.jobs.running import run

    with outlasting_the_database():
        run(job_id)


@app.task(name="tiebreak.sweep")
def sweep_jobs() -> None:
    from tiebreak.jobs.sweeping import sweep

    with outlasting_the_database():
        sweep()


def publish(job_id: int, queue: str, *, delay: float, ahead: bool) -> None:
    """Send a job's id, or raise within about a second. With Celery's defaults this can hang."""
    options = TRANSPORT | FAIL_FAST
    with app.connection_for_write(settings.REDIS_URL, transport_options=options) as connection:
        app.send_task(
            run_job.name,
            [job_id],
            queue=queue,
            countdown=delay if delay > 0 else None,
            priority=AHEAD if ahead else IN_TURN,
            connection=connection,
            retry=False,
            ignore_result=True,
        )
