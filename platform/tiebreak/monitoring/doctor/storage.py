"""Checks of the database and the disk."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil
from django.conf import settings
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor

from tiebreak.monitoring.doctor.findings import Finding, check, fault, fine, warning
from tiebreak.text import shorten

MEGABYTE = 10**6
TOO_LITTLE, LITTLE = 100 * MEGABYTE, 1000 * MEGABYTE
# As Linux and macOS name them, without the "fuse." that some have in front.
NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "webdav", "davfs", "sshfs"),
    *("ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2", "juicefs"),
    *("s3fs", "gcsfuse", "rclone"),
}


@check("database")
def database() -> Iterator[Finding]:
    if connection.vendor == "sqlite":
        file = Path(connection.settings_dict["NAME"])
        yield _sqlite(file)
        yield from _network_storage(file.resolve())
    else:
        yield _postgresql()


def _network_storage(file: Path) -> Iterator[Finding]:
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
    yield fault(message, remedy) if free < TOO_LITTLE else warning(message, remedy) if free < LITTLE else fine(message)
