"""Lets any of the web server's processes report the counts of them all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial

from django.conf import settings

VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
# The files are mapped into memory, where a write to a full disk would kill the process.
IN_MEMORY = "/dev/shm"


def share_counters() -> Callable[[], None]:
    """Call it before prometheus_client is imported. Returns what removes the counters' files."""
    # On Windows the server is one process.
    if sys.platform == "win32" or not settings.METRICS_TOKEN or os.environ.get(VARIABLE):
        return lambda: None
    parent = IN_MEMORY if os.access(IN_MEMORY, os.W_OK) else None
    os.environ[VARIABLE] = tempfile.mkdtemp(prefix="tiebreak-metrics-", dir=parent)
    return partial(shutil.rmtree, os.environ[VARIABLE], ignore_errors=True)
