"""`tiebreak serve`, from an empty folder to a web server that answers: gunicorn, or waitress on Windows."""

import errno
import gc
import http.client
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from importlib import import_module

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import CommandError, call_command
from django.db import connections

from tiebreak.cli.processes import GRACE_SECONDS, Child, Shutdown, family, supervise
from tiebreak.db.schema import ensure_database
from tiebreak.errors import BadInput
from tiebreak.home import ADDRESS_FILE
from tiebreak.monitoring.logs import adopt

THREADS = 8
BACKLOG = 2048
PROMETHEUS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
# The counters' files are mapped into memory, where a write to a full disk would kill the process.
IN_MEMORY = "/dev/shm"


class Listener:
    """The listening socket, opened before any slow work so that a port in use is reported at once."""

    def __init__(self, host: str, port: int, flag: str = "--port") -> None:
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if not 0 <= port <= 65535:
            raise BadInput(f"{flag} must be between 0 and 65535, not {port}.")
        try:
            self.socket = socket.create_server((host, port), family=address_family, backlog=BACKLOG)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise BadInput(
                    f"Port {port} on {host} is in use. Stop what is using it, or choose another with {flag}."
                ) from None
            raise BadInput(f"Cannot listen on {host}, port {port}: {error.strerror}") from None
        self.host = host
        self.port: int = self.socket.getsockname()[1]
        self.local_host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
        self.name = _bracketed(self.local_host)
        self.url = f"http://{self.name}:{self.port}"

    def start_server(self, role: str) -> Child:
        if sys.platform == "win32":
            self.socket.close()  # A child cannot inherit it there.
            return Child(role, f"{_bracketed(self.host)}:{self.port}")
        return Child(role, f"fd://{self.socket.fileno()}", keep_fds=[self.socket.fileno()])

    def answers(self) -> bool:
        """Return whether the server answers. Any status will do: behind a proxy, a direct request may be refused."""
        with closing(http.client.HTTPConnection(self.local_host, self.port, timeout=1)) as connection:
            try:
                connection.request("GET", "/healthz")
                connection.getresponse().read()
            except (OSError, http.client.HTTPException):
                return False
        return True


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def serve(host: str, port: int, *, demo: bool, say: Callable[[str], None], proxy_port: int | None = None) -> None:
    listener = Listener(host, port)
    servers = {"web": listener} | ({} if proxy_port is None else {"proxy": Listener(host, proxy_port, "--proxy-port")})
    # The printed links must work, whichever address was chosen.
    hosts = os.environ.get("TIEBREAK_HOSTS")
    os.environ["TIEBREAK_HOSTS"] = f"{hosts},{listener.name}" if hosts else listener.name
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(listener.socket), suppress(KeyboardInterrupt):
        ensure_database(migrate_shared=True)
        (settings.TIEBREAK_HOME / ADDRESS_FILE).write_text(listener.url)
        if demo:
            call_command("demo", "--base-url", settings.TIEBREAK_URL or listener.url)
        _run(servers, say)


def _run(servers: dict[str, Listener], say: Callable[[str], None]) -> None:
    shutdown = Shutdown()
    with family() as children:
        children += [listener.start_server(role) for role, listener in servers.items()]
        if not settings.REDIS_URL:
            children.append(Child("jobs"))
        for _ in shutdown.ticks(0.1):
            for role, child in zip(servers, children, strict=False):
                if not child.alive:
                    raise CommandError(f"The {role} server did not start. Its error is above.")
            if all(listener.answers() for listener in servers.values()):
                _print_welcome(servers["web"], servers.get("proxy"), say)
                break
        connections.close_all()
        supervise(children, shutdown)


def _print_welcome(listener: Listener, proxy: Listener | None, say: Callable[[str], None]) -> None:
    url = settings.TIEBREAK_URL or listener.url
    # The admin is made last, so that a start that fails cannot swallow the password.
    lines = ["", "Tiebreak is running. Ctrl-C stops it.", f"  Admin:     {url}/admin/"]
    if proxy:
        lines += [f"  Proxy:     {proxy.url}/v1"]
    if admin := create_first_admin():
        name, password = admin
        lines += [f"  Username:  {name}", f"  Password:  {password}"]
        lines += [f"  The password is shown only once. To change it: tiebreak changepassword {name}"]
    if listener.host != listener.local_host:
        lines += [f"  It answers to {', '.join(settings.ALLOWED_HOSTS)}. Add other names with TIEBREAK_HOSTS."]
    if settings.REDIS_URL:
        lines += ["  Jobs go to Celery. To run them: tiebreak worker"]
    say("\n".join(lines))


def create_first_admin() -> tuple[str, str] | None:
    """Create a superuser and return its name and password, or None if there is one already."""
    users = get_user_model().objects
    if users.filter(is_superuser=True).exists():
        return None
    name = "admin"
    if users.filter(username=name).exists():
        name = f"admin-{secrets.token_hex(2)}"  # Never promote whoever took the name.
    password = secrets.token_urlsafe(15)
    users.create_superuser(name, password=password)
    return name, password


def serve_web(address: str) -> None:
    """Run the web server. This is the body of the child process "web"."""
    remove_counters = _share_counters()
    from tiebreak.wsgi import application

    # Loaded before the fork, so that the workers share it and the first request is quick.
    import_module(settings.ROOT_URLCONF)
    # The modules never die, so the garbage collector need not scan them.
    gc.freeze()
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


def _share_counters() -> Callable[[], None]:
    """Let any web process report the metrics of them all. Return a function that removes the counters' files.

    prometheus_client reads the variable when it is imported, so call this before Django is set up.
    """
    # On Windows the server is one process.
    if sys.platform == "win32" or not settings.METRICS_TOKEN or os.environ.get(PROMETHEUS_VARIABLE):
        return lambda: None
    parent = IN_MEMORY if os.access(IN_MEMORY, os.W_OK) else None
    os.environ[PROMETHEUS_VARIABLE] = tempfile.mkdtemp(prefix="tiebreak-metrics-", dir=parent)
    return partial(shutil.rmtree, os.environ[PROMETHEUS_VARIABLE], ignore_errors=True)
