import sys
import threading
import warnings

from celery import signals

import tiebreak.celery  # noqa: F401
from tiebreak.monitoring.logs import JSONLines


def test_a_celery_that_was_started_directly_redacts_an_uncaught_error(monkeypatch, caplog):
    for module, hook in ((sys, "excepthook"), (threading, "excepthook"), (warnings, "showwarning")):
        monkeypatch.setattr(module, hook, getattr(module, hook))  # So that it is put back.
    signals.setup_logging.send(sender=None)
    sys.excepthook(ValueError, ValueError("a user's prompt"), None)
    (line,) = map(JSONLines().format, caplog.records)
    assert "ValueError" in line
    assert "prompt" not in line
