"""An app for tests of real processes: jobs that wait for a file, and timers short enough to watch."""

import os
import signal
import time
from dataclasses import replace
from datetime import timedelta

from django.apps import AppConfig
from django.conf import settings


def wait_for_gate(name):
    deadline = time.monotonic() + 900
    while not (settings.TIEBREAK_HOME / name).exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)  # No progress reports: only the heartbeat shows that it lives.


def die_in_swap(**_):
    """Once, in the transaction that has stored a version and made it active."""
    if (wish := settings.TIEBREAK_HOME / "die-in-swap").exists():
        wish.rename(settings.TIEBREAK_HOME / "died-in-swap")
        os.kill(os.getpid(), signal.SIGKILL)


def retrain_when_let(context):
    from routing.router.jobs import run_retraining

    if (settings.TIEBREAK_HOME / "died-in-swap").exists():
        wait_for_gate("train-again")
    return run_retraining(context)


def wait_then_write(context):
    from tiebreak.projects import audit

    name = context.arguments["name"]
    if context.arguments.get("gated"):
        wait_for_gate(name)
    with context.commit():
        audit.record(context.project, "probe", "wrote", name)
    return {"name": name}


class ProbeConfig(AppConfig):
    name = "services.probe"

    def ready(self):
        from learning.versions.swapping import version_swapped
        from routing.router.models import RETRAIN
        from tiebreak import job_processes
        from tiebreak.jobs import worker
        from tiebreak.jobs.models import KINDS
        from tiebreak.jobs.queue import register

        # The product's periodic jobs would only slow these tests.
        KINDS.update({name: replace(kind, every=None) for name, kind in KINDS.items()})
        KINDS[RETRAIN] = replace(KINDS[RETRAIN], function=retrain_when_let)
        version_swapped.connect(die_in_swap)
        register("probe", wait_then_write, label="Probe")
        register("probe-other", wait_then_write, label="Other probe")
        if "PROBE_PERIODIC" in os.environ:
            register("probe-periodic", lambda _: {}, label="Periodic probe", every=timedelta(hours=1))
        worker.HEARTBEAT_SECONDS = 0.3
        worker.LOST_AFTER = timedelta(seconds=6)
        worker.RESEND_AFTER = timedelta(seconds=3)
        worker.RESEND_EVERY = timedelta(seconds=3)
        job_processes.SWEEP_SECONDS = 0.5
        if "PROBE_VECTOR_SIZE" in os.environ:
            from learning.encoder.encoders import LexicalEncoder

            LexicalEncoder.size = int(os.environ["PROBE_VECTOR_SIZE"])
        if settings.REDIS_URL:
            from tiebreak.celery import app

            app.conf.beat_schedule["sweep"]["schedule"] = 0.5
