"""What `tiebreak serve` does, from an empty folder to a server that answers."""

import os
import secrets
import signal
from collections.abc import Callable
from contextlib import closing, suppress

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import CommandError, call_command
from django.db import connections

from tiebreak.home import ADDRESS_FILE
from tiebreak.schema import ensure_database
from tiebreak.serving.processes import Child, Shutdown, family, supervise
from tiebreak.serving.web import Listener

Say = Callable[[str], None]


def serve(host: str, port: int, *, demo: bool, say: Say) -> None:
    listener = Listener(host, port)
    # The printed links must work, whichever address was chosen.
    hosts = os.environ.get("TIEBREAK_HOSTS")
    os.environ["TIEBREAK_HOSTS"] = f"{hosts},{listener.name}" if hosts else listener.name
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(listener.socket), suppress(KeyboardInterrupt):
        ensure_database(migrate_shared=True)
        (settings.TIEBREAK_HOME / ADDRESS_FILE).write_text(listener.url)
        if demo:
            call_command("demo", "--base-url", settings.TIEBREAK_URL or listener.url)
        _run(listener, say)


def create_first_admin() -> tuple[str, str] | None:
    """The name and password of a new admin, or None if there is one already."""
    users = get_user_model().objects
    if users.filter(is_superuser=True).exists():
        return None
    name = "admin"
    if users.filter(username=name).exists():
        name = f"admin-{secrets.token_hex(2)}"  # Never promote whoever took the name.
    password = secrets.token_urlsafe(15)
    users.create_superuser(name, password=password)
    return name, password


def _run(listener: Listener, say: Say) -> None:
    shutdown = Shutdown()
    with family() as children:
        web = listener.start_server()
        children.append(web)
        if not settings.REDIS_URL:
            children.append(Child("jobs"))
        for _ in shutdown.ticks(0.1):
            if not web.alive:
                raise CommandError("The web server did not start. Its error is above.")
            if listener.answers():
                _greet(listener, say)
                break
        connections.close_all()
        supervise(children, shutdown)


def _greet(listener: Listener, say: Say) -> None:
    url = settings.TIEBREAK_URL or listener.url
    # The admin is made last, so that a start that fails cannot swallow the password.
    lines = ["", "Tiebreak is running. Ctrl-C stops it.", f"  Admin:     {url}/admin/"]
    if admin := create_first_admin():
        name, password = admin
        lines += [f"  Username:  {name}", f"  Password:  {password}"]
        lines += [f"  The password is shown only once. To change it: tiebreak changepassword {name}"]
    if listener.host != listener.local_host:
        lines += [f"  It answers to {', '.join(settings.ALLOWED_HOSTS)}. Add other names with TIEBREAK_HOSTS."]
    if settings.REDIS_URL:
        lines += ["  Jobs go to Celery. To run them: tiebreak worker"]
    say("\n".join(lines))
