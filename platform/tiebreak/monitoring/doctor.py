"""`tiebreak doctor`: what is misconfigured, and how to mend it. It changes nothing.

The settings may be what is broken, so it checks the home folder and the variables before it sets Django up.
"""

import json
import os
import re
import secrets
import sys
import tempfile
import traceback
import zoneinfo
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from tiebreak.home import KEY_FILE, home_path
from tiebreak.monitoring.checks import FAULT, WARNING, Finding, examine, fault, fine, warning
from tiebreak.text import printable, shorten

HELP = "Say what is misconfigured, and how to mend it. It changes nothing, and exits 1 on a fault."
CONNECT_SECONDS = 5
VARIABLE = re.compile(r"\bTIEBREAK_[A-Z_]+")


def _is_url_with(*schemes: str) -> Callable[[str], bool]:
    def valid(text: str) -> bool:
        parts = urlsplit(text)
        # Reading the port checks it.
        return parts.scheme in schemes and parts.port != 0

    return valid


def _is_site(text: str) -> bool:
    return _is_url_with("http", "https")(text) and bool(urlsplit(text).hostname) and urlsplit(text).path in ("", "/")


def _is_positive(text: str) -> bool:
    return int(text) > 0


# Values that the settings take on trust: how to test each, and what to give. No value is repeated: it may be a secret.
FORMATS: dict[str, tuple[Callable[[str], object], str]] = {
    "DATABASE_URL": (
        _is_url_with("postgres", "postgresql", "psql", "pgsql", "sqlite"),
        "postgres://USER:PASSWORD@HOST:5432/NAME, with any @ : / # or ? in the password percent-encoded",
    ),
    "REDIS_URL": (_is_url_with("redis", "rediss", "redis+socket"), "redis://HOST:6379/0"),
    "TIEBREAK_URL": (_is_site, "a scheme and a host with no path, such as https://tiebreak.example.com"),
    "TIEBREAK_TIME_ZONE": (zoneinfo.ZoneInfo, "a name such as Europe/Paris or UTC"),
    "TIEBREAK_POOL_SIZE": (_is_positive, "a whole number above 0"),
    "WEB_CONCURRENCY": (_is_positive, "a whole number above 0"),
}


class Startup:
    """Checks what could stop Django from starting. `scratch` stands in for a home folder that cannot be used."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        # The checks that would be about a stand-in, and not about the installation.
        self.skipped: set[str] = set()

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
            self.skipped |= {"disk"} if os.environ.get("DATABASE_URL") else {"disk", "database"}
        elif not os.environ.get("TIEBREAK_SECRET_KEY") and key.exists():
            if not os.access(key, os.R_OK):
                yield fault(f"{key} cannot be read.", remedy)
            elif not key.read_bytes().strip():
                yield fault(f"{key} is empty.", "Put the key back, or delete the file to have a new one made.")
            else:
                if os.name == "posix" and key.stat().st_mode & 0o077:
                    yield warning(f"Other users may read {key}.", f"Run: chmod 600 {key}")
                return
        if not os.environ.get("TIEBREAK_SECRET_KEY"):
            _use_temporary_key()

    def environment(self) -> Iterator[Finding]:
        """Check the variables. Each bad one is unset, so that the rest can still be checked."""
        found = [*self._check_formats(), *self._load_settings()]
        yield from found or [fine("The variables are valid.")]

    def _check_formats(self) -> Iterator[Finding]:
        for name, (valid, wanted) in FORMATS.items():
            try:
                if not os.environ.get(name) or valid(os.environ[name]):
                    continue
            except (ValueError, KeyError, OSError):
                pass
            self._unset(name)
            yield fault(f"{name} is not valid.", f"Give {wanted}.")

    def _load_settings(self) -> Iterator[Finding]:
        while True:
            try:
                import_module(os.environ["DJANGO_SETTINGS_MODULE"])
            except (Exception, SystemExit) as error:
                # Our own refusals name the variable. Otherwise the line that read it does.
                clues = [str(error), *(place.line or "" for place in traceback.extract_tb(error.__traceback__))]
                name = next((name for name in VARIABLE.findall(" ".join(clues)) if name in os.environ), None)
                if name is None or name == "TIEBREAK_HOME":
                    raise
                self._unset(name)
                message = str(error) if isinstance(error, SystemExit) else f"{name} is not valid."
                yield fault(message, "Change or unset it.")
                for module in [module for module in sys.modules if module.startswith("tiebreak.settings")]:
                    del sys.modules[module]
            else:
                return

    def _unset(self, name: str) -> None:
        del os.environ[name]
        if name == "TIEBREAK_SECRET_KEY":
            _use_temporary_key()
        self.skipped |= {"DATABASE_URL": {"database"}, "REDIS_URL": {"redis"}}.get(name, set())


def _use_temporary_key() -> None:
    """Set a throwaway secret key, because without one the settings would write a key file."""
    os.environ["TIEBREAK_SECRET_KEY"] = secrets.token_urlsafe(50)


def _set_up_django() -> None:
    import django
    from django.conf import settings

    database = settings.DATABASES["default"]
    if "sqlite" not in database["ENGINE"]:
        # A pool would go on trying in the background.
        database["OPTIONS"] = {**database["OPTIONS"], "pool": None, "connect_timeout": CONNECT_SECONDS}
    django.setup()


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON document.")


def main(arguments: Sequence[str]) -> None:
    parser = ArgumentParser(prog="tiebreak doctor", description=HELP)
    add_arguments(parser)
    as_json = parser.parse_args(arguments).json
    with tempfile.TemporaryDirectory(prefix="tiebreak-doctor-") as scratch:
        healthy = report(
            _start_and_examine(Startup(Path(scratch))), lambda text: print(text, flush=True), as_json=as_json
        )
    sys.exit(0 if healthy else 1)


def _start_and_examine(start: Startup) -> Iterator[tuple[str, Finding]]:
    try:
        yield from (("home", finding) for finding in start.home())
        yield from (("environment", finding) for finding in start.environment())
        _set_up_django()
    except (Exception, SystemExit) as error:
        message = f"Tiebreak cannot start. {type(error).__name__}: {shorten(error, 300)}"
        yield "environment", fault(message, "Mend the variable or folder that it names, or install Tiebreak again.")
        return

    yield from examine(start.skipped)


def report(findings: Iterable[tuple[str, Finding]], say: Callable[[str], None], *, as_json: bool) -> bool:
    """Print the findings, and return whether there is no fault. Without `as_json`, each is printed as it comes."""
    rows = []
    for name, finding in findings:
        rows.append({"check": name, **asdict(finding)})
        if not as_json:
            remedy = f"\n{'':<22}{finding.remedy}" if finding.remedy else ""
            status = finding.status.upper() if finding.status == FAULT else finding.status
            say(printable(f"{status:<9}{name:<13}{finding.message}{remedy}"))
    counts = Counter(row["status"] for row in rows)
    if as_json:
        say(json.dumps({"ok": not counts[FAULT], "checks": rows}, indent=2))
    else:
        say(f"\nFaults: {counts[FAULT]}. Warnings: {counts[WARNING]}.")
    return not counts[FAULT]
