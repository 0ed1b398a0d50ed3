"""Runs the proxy under uvicorn, as `tiebreak proxy` or as a child of `serve`."""

import asyncio
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from django.conf import settings

from routing.proxy.app import Proxy
from tiebreak.cli.processes import GRACE_SECONDS
from tiebreak.cli.serve import Listener
from tiebreak.monitoring.logs import adopt

# How long open streams may go on after a signal to stop.
DRAIN_SECONDS = 15
# Each stream has two sockets.
OPEN_FILES = 65_536


class Server(uvicorn.Server):
    def __init__(self, listening: socket.socket, drain: int, when_ready: Callable[[], None] = lambda: None) -> None:
        self.proxy, self.listening, self.when_ready = Proxy(), listening, when_ready
        quiet = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
        timeouts = {"timeout_graceful_shutdown": drain, "timeout_keep_alive": settings.KEEP_ALIVE_SECONDS}
        super().__init__(uvicorn.Config(self.proxy, lifespan="off", ws="none", **quiet, **timeouts))  # type: ignore[arg-type]

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        async with self.proxy.running():
            self.when_ready()
            await super().serve([self.listening])
            # The requests that were cut short log themselves as they end.
            if self.server_state.tasks:
                await asyncio.wait(self.server_state.tasks, timeout=1)


def serve(listening: socket.socket, drain: int = DRAIN_SECONDS, when_ready: Callable[[], None] = lambda: None) -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    adopt("uvicorn.error")
    server = Server(listening, drain, when_ready)
    # uvicorn raises the signal again once it has stopped, and the log must still be written after that.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    server.run()


def serve_inherited(address: str) -> None:
    """Serve on the socket or at the address that `serve` chose. This is the body of the child process "proxy"."""
    host, _, port = address.rpartition(":")
    if host == "fd":
        listening = socket.socket(fileno=int(port.removeprefix("//")))
    else:
        listening = Listener(host.strip("[]"), int(port)).socket
    serve(listening, int(GRACE_SECONDS / 2))
