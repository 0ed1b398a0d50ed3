"""The web server: gunicorn, or waitress on Windows."""

import errno
import http.client
import os
import socket
import sys
from importlib import import_module

from django.conf import settings

from tiebreak.errors import BadInput
from tiebreak.monitoring.logs import adopt
from tiebreak.monitoring.sharing import share_counters
from tiebreak.serving.processes import GRACE_SECONDS, Child

THREADS = 8


class Listener:
    """The port, taken before any slow work so that a clash is reported at once."""

    def __init__(self, host: str, port: int) -> None:
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if not 0 <= port <= 65535:
            raise BadInput(f"--port must be between 0 and 65535, not {port}.")
        try:
            self.socket = socket.create_server((host, port), family=address_family)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise BadInput(
                    f"Port {port} on {host} is in use. Stop what is using it, or choose another with --port."
                ) from None
            raise BadInput(f"Cannot listen on {host}, port {port}: {error.strerror}") from None
        self.host = host
        self.port: int = self.socket.getsockname()[1]
        self.local_host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
        self.name = _bracketed(self.local_host)
        self.url = f"http://{self.name}:{self.port}"

    def start_server(self) -> Child:
        if sys.platform == "win32":
            self.socket.close()  # A child cannot inherit it there.
            return Child("web", f"{_bracketed(self.host)}:{self.port}")
        return Child("web", f"fd://{self.socket.fileno()}", keep_fds=[self.socket.fileno()])

    def answers(self) -> bool:
        """Any status will do: behind a proxy, a direct request may well be refused."""
        connection = http.client.HTTPConnection(self.local_host, self.port, timeout=1)
        try:
            connection.request("GET", "/healthz")
            connection.getresponse().read()
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
        return True


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def serve_web(address: str) -> None:
    remove_counters = share_counters()
    from tiebreak.wsgi import application

    # Loaded before the fork, so that the workers share it and the first request is quick.
    import_module(settings.ROOT_URLCONF)
    if sys.platform == "win32":
        import_module("waitress").serve(application, listen=address, threads=THREADS)
        return

    from gunicorn.app.base import BaseApplication

    options = {
        "bind": address,
        "worker_class": "gthread",
        "workers": os.environ.get("WEB_CONCURRENCY") or min(4, os.cpu_count() or 1),
        "threads": THREADS,
        "keepalive": settings.KEEP_ALIVE_SECONDS,
        # Idle connections add up, and a process is often allowed only 1,024 open files.
        "worker_connections": 900,
        "graceful_timeout": int(GRACE_SECONDS / 2),
        "loglevel": "warning",
        "control_socket_disable": True,
        "on_starting": lambda _: adopt("gunicorn.error"),
        "on_exit": lambda _: remove_counters(),
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                if name in self.cfg.settings:  # Older releases have no control socket.
                    self.cfg.set(name, value)

        def load(self) -> object:
            return application

    Server().run()
