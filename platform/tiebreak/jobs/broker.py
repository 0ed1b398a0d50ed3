"""The Celery app and its connection to Redis. Messages carry only job ids; `tiebreak.celery` adds the tasks."""

import os
from typing import Any

from celery import Celery
from django.conf import settings

# `celery -A tiebreak.celery` gets here before Django is set up.
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tiebreak.settings")

RUN_JOB = "tiebreak.run_job"
TRANSPORT = {"global_keyprefix": "tiebreak:"}
FAIL_FAST = {"socket_timeout": 1, "socket_connect_timeout": 1, "max_retries": 0}
# Left to itself, kombu accepts any certificate. Options such as ?ssl_ca_certs= in the URL replace these, and then
# redis-py's defaults, which are the same, fill in the rest.
VERIFIED_TLS = {"ssl_cert_reqs": "required", "ssl_check_hostname": True}
# On Redis, a worker takes the lowest number first.
AHEAD, IN_TURN = 0, 3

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
)


def connect() -> Any:
    """Return a connection that raises within about a second where one with Celery's defaults could hang."""
    return app.connection_for_write(settings.REDIS_URL, transport_options=TRANSPORT | FAIL_FAST)


def publish(job_id: int, queue: str, *, delay: float, ahead: bool) -> None:
    with connect() as connection:
        app.send_task(
            RUN_JOB,
            [job_id],
            queue=queue,
            countdown=delay if delay > 0 else None,
            priority=AHEAD if ahead else IN_TURN,
            connection=connection,
            retry=False,
            ignore_result=True,
        )
