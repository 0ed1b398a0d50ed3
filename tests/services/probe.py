"""An app for tests of real processes: jobs that wait for a file, and timers short enough to watch."""

import time
from dataclasses import replace
from datetime import timedelta

from django.apps import AppConfig
from django.conf import settings


def wait_then_write(context):
    from tiebreak.projects import audit

    name = context.arguments["name"]
    deadline = time.monotonic() + 120
    while context.arguments.get("gated") and not (settings.TIEBREAK_HOME / name).exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)  # No progress reports: only the heartbeat shows that it lives.
    with context.commit():
        audit.record(context.project, "probe", "wrote", name)
    return {"name": name}


class ProbeConfig(AppConfig):
    name = "services.probe"

    def ready(self):
        from tiebreak.jobs import recovery, running, sweeping
        from tiebreak.jobs.registry import KINDS, register
        from tiebreak.serving import embedded

        # The product's periodic jobs would only slow these tests.
        KINDS.update({name: replace(kind, every=None) for name, kind in KINDS.items()})
        register("probe", wait_then_write, label="Probe")
        register("probe-other", wait_then_write, label="Other probe")
        register("probe-training", wait_then_write, label="Training probe", queue="training")
        running.HEARTBEAT_SECONDS = 0.3
        recovery.LOST_AFTER = timedelta(seconds=6)
        sweeping.RESEND_AFTER = timedelta(seconds=3)
        embedded.SWEEP_SECONDS = 0.5
        if settings.REDIS_URL:
            from tiebreak.celery import app

            app.conf.beat_schedule["sweep"]["schedule"] = 0.5
