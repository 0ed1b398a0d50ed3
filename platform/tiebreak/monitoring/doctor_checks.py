"""Doctor's checks of the database, the disk, and what the site shows to whom. They run in this order."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.core.checks import run_checks
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor

from tiebreak.encryption import RECOVERY, count_secrets
from tiebreak.home import stored_keys
from tiebreak.monitoring.checks import Finding, check, fault, fine, warning
from tiebreak.text import shorten

MEGABYTE = 10**6
DISK_FAULT_BYTES, DISK_WARNING_BYTES = 100 * MEGABYTE, 1000 * MEGABYTE
# As Linux and macOS name them, without the "fuse." that some have in front.
NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "webdav", "davfs", "sshfs"),
    *("ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2", "juicefs"),
    *("s3fs", "gcsfuse", "rclone"),
}
LOOPBACK = {"localhost", "127.0.0.1", "[::1]"}
MIN_TOKEN_LENGTH = 20
# Django's warnings about debugging and TLS, which `_exposure` puts in terms of our variables.
REPLACED_WARNINGS = {f"security.W{number:03}" for number in (4, 8, 12, 16, 18)}
USE_TLS = "Put it behind a proxy with TLS, and set TIEBREAK_URL=https://YOUR-HOST."


@check("database")
def database() -> Iterator[Finding]:
    if connection.vendor == "sqlite":
        file = Path(connection.settings_dict["NAME"])
        yield _sqlite(file)
        yield from _network_storage(file.resolve())
    else:
        yield _postgresql()


def _network_storage(file: Path) -> Iterator[Finding]:
    import psutil  # Every process loads this module, and only doctor needs that one.

    # Of two mounts at one place, the later hides the earlier.
    mounts = {Path(mount.mountpoint): mount for mount in psutil.disk_partitions(all=True)}
    mount = next((mounts[place] for place in (file, *file.parents) if place in mounts), None)
    # Windows marks a network drive in its options.
    if mount and (mount.fstype.removeprefix("fuse.") in NETWORK_FILE_SYSTEMS or "remote" in mount.opts.split(",")):
        message = f"{file} is on a network file system ({mount.fstype}), where SQLite's write-ahead log can corrupt it."
        yield fault(message, "Move TIEBREAK_HOME to a local disk, or use PostgreSQL.")


def _sqlite(file: Path) -> Finding:
    # Connecting would create it.
    if not file.exists() or not file.stat().st_size:
        return warning(f"There is no database yet at {file}.", "`tiebreak serve` makes it.")
    if not os.access(file, os.R_OK | os.W_OK):
        return fault(f"{file} is not writable.", "Give this user access to it.")
    try:
        connection.introspection.table_names()
    except Error as error:
        return fault(f"{file} cannot be opened: {error}.", "If it is damaged, bring it back with `tiebreak restore`.")
    return fine(f"SQLite, {file.stat().st_size / MEGABYTE:,.1f} MB.")


def _postgresql() -> Finding:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT current_setting('server_version'), current_setting('transaction_read_only')")
            version, read_only = cursor.fetchone()
    except Error as error:
        remedy = "Start the server, or correct the host, name, user or password in DATABASE_URL."
        return fault(f"PostgreSQL cannot be reached: {shorten(error, 300)}", remedy)
    if read_only == "on":
        return fault("PostgreSQL takes no writes.", "Point DATABASE_URL at the primary server.")
    return fine(f"PostgreSQL {version.split()[0]} answers.")


@check("migrations", needs="database")
def migrations() -> Iterator[Finding]:
    executor = MigrationExecutor(connection)
    known, applied = executor.loader.graph, executor.loader.applied_migrations
    replaced = {old for migration in executor.loader.replacements.values() for old in migration.replaces}
    behind = len(executor.migration_plan(known.leaf_nodes()))
    if ahead := sorted(set(applied) - set(known.nodes) - replaced):
        message = f"The database has a migration that this version lacks: {'.'.join(ahead[-1])}."
        yield fault(message, "Install the version of Tiebreak that last migrated it.")
    elif not behind:
        yield fine("The tables are up to date.")
    elif applied and connection.vendor != "sqlite":
        yield fault(f"Migrations not yet applied: {behind}.", "Stop the workers and run `tiebreak migrate`.")
    else:
        yield warning(f"Migrations not yet applied: {behind}.", "`tiebreak serve`, or any other command, applies them.")


@check("disk")
def disk() -> Iterator[Finding]:
    free = shutil.disk_usage(settings.TIEBREAK_HOME).free
    message = f"{free / MEGABYTE:,.0f} MB are free in the home folder."
    remedy = "Free some space, or move TIEBREAK_HOME."
    problem = fault if free < DISK_FAULT_BYTES else warning
    yield problem(message, remedy) if free < DISK_WARNING_BYTES else fine(message)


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
    if 0 < len(settings.METRICS_TOKEN) < MIN_TOKEN_LENGTH:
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
    """Run Django's system checks. With a public address, these include those of `check --deploy`."""
    for message in run_checks(include_deployment_checks=bool(settings.TIEBREAK_URL)):
        if not message.is_silenced() and message.id not in REPLACED_WARNINGS:
            serious = message.is_serious() or str(message.id).startswith("security.")
            yield (fault if serious else warning)(f"{message.id}: {message.msg}", message.hint or "")
