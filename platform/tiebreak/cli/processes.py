"""The child processes of `serve` and `worker`: starting, restarting and stopping them. None outlives its parent.

A child runs as `python -m tiebreak.cli.processes ROLE [ARGUMENT]...`.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import django
from django.utils.module_loading import import_string

from tiebreak.monitoring.logs import log_stray_output

logger = logging.getLogger(__name__)

GRACE_SECONDS = 10.0
RESTART_SECONDS = 2.0
ROLES = {
    "web": "tiebreak.cli.serve.serve_web",
    "proxy": "routing.proxy.server.serve_inherited",
    "jobs": "tiebreak.job_processes.dispatch",
    "lane": "tiebreak.job_processes.work_lane",
    "celery-worker": "tiebreak.celery.celery_worker",
    "celery-beat": "tiebreak.celery.celery_beat",
}


class Child:
    """A child process in one of the `ROLES`.

    It leads a process group of its own, so Ctrl-C reaches only the parent, which stops things in order. Its standard
    input is a pipe that closes when the parent ends, however that happens.
    """

    def __init__(self, role: str, *arguments: str, keep_fds: Sequence[int] = ()) -> None:
        self.name = " ".join([role, *arguments])
        # -P: a folder called `annotations` in the working directory must not shadow the app.
        self._command = [sys.executable, "-P", "-m", "tiebreak.cli.processes", role, *arguments]
        self._keep_fds = keep_fds
        self._start()

    def _start(self) -> None:
        self._started = time.monotonic()
        self._reaped = False
        self.process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            pass_fds=self._keep_fds,
            # Not a new session: Linux shares the processor out between sessions first, whatever their priorities.
            process_group=0,
            # The parent may have found the code through manage.py's path alone.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def restart_if_dead(self) -> None:
        """Start the process again if it has died, pausing if it keeps doing so."""
        if self.alive or time.monotonic() - self._started < RESTART_SECONDS:
            return
        logger.warning("Restarting %s, which exited with %s.", self.name, self.process.returncode)
        self.reap()
        self._start()

    def ask_to_stop(self) -> None:
        if self.process.stdin is not None:
            self.process.stdin.close()

    def reap(self) -> None:
        """Wait for the process to end, then end whatever it left in its group."""
        if self._reaped:
            return
        self._reaped = True
        self.ask_to_stop()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            _kill_group(self.process.pid)
        self.process.wait()


def _kill_group(leader: int) -> None:
    if sys.platform == "win32":
        with suppress(OSError):
            os.kill(leader, signal.SIGTERM)
    else:
        os.killpg(leader, signal.SIGKILL)


def stop_all(children: Collection[Child]) -> None:
    for child in children:
        child.ask_to_stop()
    for child in children:
        child.reap()


class Shutdown:
    """Records Ctrl-C and SIGTERM, so that a loop over `ticks` ends at a clean point."""

    def __init__(self) -> None:
        self.requested = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._request)

    def _request(self, *_: object) -> None:
        self.requested = True

    def ticks(self, seconds: float) -> Iterator[None]:
        while not self.requested:
            yield
            time.sleep(seconds)


@contextmanager
def family() -> Iterator[list[Child]]:
    """Yield an empty list for children, and stop all that it holds on the way out."""
    children: list[Child] = []
    try:
        yield children
    finally:
        stop_all(children)


def supervise(children: Iterable[Child], shutdown: Shutdown) -> None:
    for _ in shutdown.ticks(0.2):
        for child in children:
            child.restart_if_dead()


def _exit_with_parent(pipe: int) -> None:
    """End this process when the parent closes the pipe or dies."""
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    _kill_group(os.getpid())


def main(role: str, *arguments: str) -> None:
    # A copy, because Celery and gunicorn may close or replace standard input.
    threading.Thread(target=_exit_with_parent, args=[os.dup(0)], daemon=True).start()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tiebreak.settings")
    # The web server sets Django up itself, after it has prepared the metrics.
    if role != "web":
        django.setup()
    log_stray_output()
    import_string(ROLES[role])(*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
