"""The entry point of a child process: `python -m tiebreak.serving.child ROLE [ARGUMENT]...`."""

import os
import signal
import sys
import threading
import time

import django
from django.utils.module_loading import import_string

from tiebreak.monitoring.logs import log_stray_output
from tiebreak.serving.processes import GRACE_SECONDS, kill_group

ROLES = {
    "web": "tiebreak.serving.web.serve_web",
    "jobs": "tiebreak.serving.embedded.dispatch",
    "lane": "tiebreak.serving.embedded.work_lane",
    "celery-worker": "tiebreak.serving.workers.celery_worker",
    "celery-beat": "tiebreak.serving.workers.celery_beat",
}


def follow_parent(lifeline: int) -> None:
    """End this process when the parent closes the pipe or dies."""
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    kill_group(os.getpid())


def main(role: str, *arguments: str) -> None:
    # A copy, because Celery and gunicorn may close or replace standard input.
    threading.Thread(target=follow_parent, args=[os.dup(0)], daemon=True).start()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tiebreak.settings")
    django.setup()
    log_stray_output()
    import_string(ROLES[role])(*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
