"""Checks of what the site shows, and to whom."""

import os
from collections.abc import Iterator

from django.conf import settings
from django.core.checks import run_checks

from tiebreak.encryption import RECOVERY, count_secrets
from tiebreak.home import stored_keys
from tiebreak.monitoring.doctor.findings import Finding, check, fault, fine, warning

LOOPBACK = {"localhost", "127.0.0.1", "[::1]"}
SHORTEST_TOKEN = 20
# Django's warnings about debugging and TLS, which `_exposure` puts in terms of our variables.
SAID_ALREADY = {f"security.W{number:03}" for number in (4, 8, 12, 16, 18)}
USE_TLS = "Put it behind a proxy with TLS, and set TIEBREAK_URL=https://YOUR-HOST."


@check("security", seconds=60)
def security() -> Iterator[Finding]:
    found = [*_exposure(), *_database_tls(), *_django_checks()]
    where = f"It is set up for {settings.TIEBREAK_URL}" if settings.TIEBREAK_URL else "It answers on this machine only"
    yield from found or [fine(f"{where}.")]


@check("secrets", needs="migrations")
def secrets() -> Iterator[Finding]:
    counts, found = count_secrets(), []
    if counts.unreadable:
        found.append(fault(f"Secrets encrypted under a key that this host lacks: {counts.unreadable:,}.", RECOVERY))
    if counts.old:
        remedy = "Once every host has the new key, run `tiebreak reencrypt`."
        found.append(warning(f"Secrets that still need an old key: {counts.old:,}.", remedy))
    if counts.current and settings.REDIS_URL and settings.SECRET_KEY in stored_keys(settings.TIEBREAK_HOME):
        message = "The key of the stored secrets is a file on this host, so workers on others cannot read them."
        found.append(warning(message, "Give every process the file's content as TIEBREAK_SECRET_KEY."))
    yield from found or [fine(f"Stored secrets, all under the present key: {counts.current:,}.")]


def _exposure() -> Iterator[Finding]:
    names = sorted(set(settings.ALLOWED_HOSTS) - LOOPBACK)
    if settings.DEBUG:
        yield (fault if names else warning)("Error pages show code and data.", "Unset TIEBREAK_DEBUG.")
    if names and not settings.SECURE_SSL_REDIRECT:
        yield warning(f"It answers to {', '.join(names)} over plain HTTP, passwords and tokens too.", USE_TLS)
    if "*" in names:
        yield warning("It answers to any host name.", "List the names in TIEBREAK_HOSTS, in place of *.")
    for name in names:
        if "/" in name or name != name.strip() or ":" in name.rpartition("]")[2]:
            yield fault(f"No request can match the host {name!r}.", "In TIEBREAK_HOSTS, give no scheme, port or space.")
    if settings.SECURE_SSL_REDIRECT and not settings.PROXIES:
        message = "Behind the proxy every visitor has one address, so they all share its rate limits."
        yield warning(message, "Set TIEBREAK_PROXIES to the number of your proxies.")
    if 0 < len(settings.METRICS_TOKEN) < SHORTEST_TOKEN:
        yield warning("The metrics token is short.", "Set TIEBREAK_METRICS_TOKEN from `openssl rand -hex 32`.")
    if settings.LOG_UNREDACTED:
        yield warning("The logs may hold prompts and link secrets.", "Unset TIEBREAK_LOG_UNREDACTED.")


def _database_tls() -> Iterator[Finding]:
    """Warn of libpq's modes that insist on TLS and yet accept a server of another name."""
    database = settings.DATABASES["default"]
    mode = database["OPTIONS"].get("sslmode") or os.environ.get("PGSSLMODE")
    if "sqlite" not in database["ENGINE"] and mode in ("require", "verify-ca"):
        message = f"With sslmode={mode}, PostgreSQL's host name is not verified, so another server could pose as it."
        yield warning(message, "In DATABASE_URL, give ?sslmode=verify-full&sslrootcert=/path/to/ca.pem.")


def _django_checks() -> Iterator[Finding]:
    """With a public address, these are those of `check --deploy`."""
    for message in run_checks(include_deployment_checks=bool(settings.TIEBREAK_URL)):
        if not message.is_silenced() and message.id not in SAID_ALREADY:
            grave = message.is_serious() or str(message.id).startswith("security.")
            yield (fault if grave else warning)(f"{message.id}: {message.msg}", message.hint or "")
