"""Start, watch and stop child processes, so that none outlives its parent."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

logger = logging.getLogger(__name__)

GRACE_SECONDS = 10.0
RESTART_SECONDS = 2.0


class Child:
    """A process in one of the roles of `tiebreak.serving.child`.

    It leads a process group of its own, so Ctrl-C reaches only the parent, which stops things in
    order. Its standard input is a pipe that closes when the parent ends, however that happens.
    """

    def __init__(self, role: str, *arguments: str, keep_fds: Sequence[int] = ()) -> None:
        self.name = " ".join([role, *arguments])
        # -P: a folder called `annotations` in the working directory must not shadow the app.
        self._command = [sys.executable, "-P", "-m", "tiebreak.serving.child", role, *arguments]
        self._keep_fds = keep_fds
        self._start()

    def _start(self) -> None:
        self._started = time.monotonic()
        self._reaped = False
        self.process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            pass_fds=self._keep_fds,
            start_new_session=True,
            # The parent may have found the code through manage.py's path alone.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def revive(self) -> None:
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
            kill_group(self.process.pid)
        self.process.wait()


def kill_group(leader: int) -> None:
    if sys.platform == "win32":
        with suppress(OSError):
            os.kill(leader, signal.SIGTERM)
    else:
        os.killpg(leader, signal.SIGKILL)


def stop_all(children: Iterable[Child]) -> None:
    stopping = list(children)
    for child in stopping:
        child.ask_to_stop()
    for child in stopping:
        child.reap()


class Shutdown:
    """Notes Ctrl-C and SIGTERM, so that a loop can end at a clean point."""

    def __init__(self) -> None:
        self.requested = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.requested = True

    def ticks(self, seconds: float) -> Iterator[None]:
        while not self.requested:
            yield
            time.sleep(seconds)


@contextmanager
def family() -> Iterator[list[Child]]:
    """A list of children, which are all stopped on the way out."""
    children: list[Child] = []
    try:
        yield children
    finally:
        stop_all(children)


def supervise(children: Iterable[Child], shutdown: Shutdown) -> None:
    for _ in shutdown.ticks(0.2):
        for child in children:
            child.revive()
