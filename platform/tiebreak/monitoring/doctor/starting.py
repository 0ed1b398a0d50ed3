"""Starts Django where a normal start would fail or would create something, and says what was in the way."""

import os
import re
import secrets
import sys
import traceback
import zoneinfo
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from tiebreak.home import KEY_FILE, home_path
from tiebreak.monitoring.doctor.findings import Finding, fault, fine, warning

CONNECT_SECONDS = 5
VARIABLE = re.compile(r"\bTIEBREAK_[A-Z_]+")


def _url(*schemes: str) -> Callable[[str], bool]:
    def valid(text: str) -> bool:
        parts = urlsplit(text)
        # Reading the port checks it.
        return parts.scheme in schemes and parts.port != 0

    return valid


def _site(text: str) -> bool:
    return _url("http", "https")(text) and bool(urlsplit(text).hostname) and urlsplit(text).path in ("", "/")


def _positive(text: str) -> bool:
    return int(text) > 0


# Values that the settings take on trust: how to test each, and what to give. No value is repeated: it may be a secret.
RULES: dict[str, tuple[Callable[[str], object], str]] = {
    "DATABASE_URL": (
        _url("postgres", "postgresql", "psql", "pgsql", "sqlite"),
        "postgres://USER:PASSWORD@HOST:5432/NAME, with any @ : / # or ? in the password percent-encoded",
    ),
    "REDIS_URL": (_url("redis", "rediss", "redis+socket"), "redis://HOST:6379/0"),
    "TIEBREAK_URL": (_site, "a scheme and a host with no path, such as https://tiebreak.example.com"),
    "TIEBREAK_TIME_ZONE": (zoneinfo.ZoneInfo, "a name such as Europe/Paris or UTC"),
    "TIEBREAK_POOL_SIZE": (_positive, "a whole number above 0"),
    "WEB_CONCURRENCY": (_positive, "a whole number above 0"),
}


class Start:
    """`scratch` stands in for a home folder that is missing or closed to us."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        # The checks that would be about a stand-in, and not about the installation.
        self.pointless: set[str] = set()

    def home(self) -> Iterator[Finding]:
        home = home_path()
        nearest = next(folder for folder in (home, *home.parents) if os.path.lexists(folder))
        key, remedy = home / KEY_FILE, "Give this user access to it, or name another folder in TIEBREAK_HOME."
        usable = nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)
        if not usable:
            yield fault(f"The home folder {home} cannot be used: {nearest} is not a writable folder.", remedy)
        elif nearest != home:
            yield warning(f"The home folder {home} does not exist yet.", "`tiebreak serve` makes it.")
        else:
            yield fine(f"{home} is writable.")
        if not usable or nearest != home:
            os.environ["TIEBREAK_HOME"] = str(self.scratch)
            self.pointless |= {"disk"} if os.environ.get("DATABASE_URL") else {"disk", "database"}
        elif not os.environ.get("TIEBREAK_SECRET_KEY") and key.exists():
            if not os.access(key, os.R_OK):
                yield fault(f"{key} cannot be read.", remedy)
            elif not key.read_bytes().strip():
                yield fault(
                    f"{key} is empty.",
                    "Put the key back, or delete the file to have a new one made.",
                )
            else:
                if os.name == "posix" and key.stat().st_mode & 0o077:
                    yield warning(f"Other users may read {key}.", f"Run: chmod 600 {key}")
                return
        if not os.environ.get("TIEBREAK_SECRET_KEY"):
            _lend_key()

    def environment(self) -> Iterator[Finding]:
        """Sets each bad variable aside, so that the rest can still be checked."""
        found = [*self._break_rules(), *self._stop_settings()]
        yield from found or [fine("The variables are valid.")]

    def _break_rules(self) -> Iterator[Finding]:
        for name, (valid, wanted) in RULES.items():
            try:
                if not os.environ.get(name) or valid(os.environ[name]):
                    continue
            except (ValueError, KeyError, OSError):
                pass
            self._set_aside(name)
            yield fault(f"{name} is not valid.", f"Give {wanted}.")

    def _stop_settings(self) -> Iterator[Finding]:
        while True:
            try:
                import_module(os.environ["DJANGO_SETTINGS_MODULE"])
            except (Exception, SystemExit) as error:
                # Our own refusals name the variable. Otherwise the line that read it does.
                clues = [str(error), *(place.line or "" for place in traceback.extract_tb(error.__traceback__))]
                name = next((name for name in VARIABLE.findall(" ".join(clues)) if name in os.environ), None)
                if name is None or name == "TIEBREAK_HOME":
                    raise
                self._set_aside(name)
                yield fault(
                    str(error) if isinstance(error, SystemExit) else f"{name} is not valid.", "Change or unset it."
                )
                for module in [module for module in sys.modules if module.startswith("tiebreak.settings")]:
                    del sys.modules[module]
            else:
                return

    def _set_aside(self, name: str) -> None:
        del os.environ[name]
        if name == "TIEBREAK_SECRET_KEY":
            _lend_key()
        self.pointless |= {"DATABASE_URL": {"database"}, "REDIS_URL": {"redis"}}.get(name, set())


def _lend_key() -> None:
    """Without one the settings would write a key file."""
    os.environ["TIEBREAK_SECRET_KEY"] = secrets.token_urlsafe(50)


def set_up_django() -> None:
    import django
    from django.conf import settings

    database = settings.DATABASES["default"]
    if "sqlite" not in database["ENGINE"]:
        # A pool would go on trying in the background.
        database["OPTIONS"] = {**database["OPTIONS"], "pool": None, "connect_timeout": CONNECT_SECONDS}
    django.setup()
