"""Upkeep of whole tables: migrating, SQLite's planner statistics, key sequences, and vacuuming."""

import time
from typing import Any

from django.apps import AppConfig
from django.core.management import call_command
from django.db import OperationalError, connection, connections
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model
from django.db.models.signals import post_migrate
from django.dispatch import receiver

from tiebreak.db.locks import exclusive
from tiebreak.errors import BadInput, Conflict
from tiebreak.progress import Progress, silent

TABLE_ROWS, PROJECT_ROWS = 1_000_000, 50_000
# A partial index is taken to hold one row in this many, and any other column to narrow a search to this many.
FEW = 10
INDEXES_BY_PROJECT = """
    SELECT t.name, i.name, i.partial, i."unique", (SELECT COUNT(*) FROM pragma_index_info(i.name))
    FROM sqlite_master t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
    WHERE t.type = 'table' AND c.seqno = 0 AND c.name = 'project_id'
"""
READER_WAIT_SECONDS = 120


def ensure_database(*, migrate_shared: bool = False) -> None:
    """Migrate SQLite, or an empty PostgreSQL database.

    A PostgreSQL database that is in use is only migrated on request, since other hosts may run older code on it.
    """
    try:
        if not is_behind():
            return
    except OperationalError as error:
        raise BadInput(f"Cannot open the database (see DATABASE_URL and TIEBREAK_HOME): {error}") from error
    with exclusive("migrate"):
        if not is_behind():
            return
        in_use = "projects_project" in connection.introspection.table_names()
        if connection.vendor != "sqlite" and in_use and not migrate_shared:
            raise BadInput("The database is older than this version of Tiebreak. Run `tiebreak migrate`.")
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def is_behind() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


@receiver(post_migrate)
def set_planner_statistics(sender: AppConfig, using: str, **signal: Any) -> None:
    """Tell SQLite's query planner that a project has many rows.

    Otherwise it expects ten for any value of any index, and may read a whole project to find one comparison's votes.
    The figures are fixed and not measured: those of a new, empty study would mislead it for as long as a server runs.
    """
    connection = connections[using]
    # The signal comes once for each app.
    if connection.vendor != "sqlite" or sender.label != "projects":
        return
    with connection.cursor() as cursor:
        statistics = []
        for table, index, partial, unique, columns in cursor.execute(INDEXES_BY_PROJECT).fetchall():
            share = FEW if partial else 1
            rows = [TABLE_ROWS // share, PROJECT_ROWS // share, *[FEW] * (columns - 1)]
            if unique:
                rows[-1] = 1
            statistics.append((table, index, " ".join(map(str, rows))))
        # ANALYZE creates the table of statistics if need be, and has the connection read it.
        cursor.execute("ANALYZE sqlite_master")
        cursor.execute("DELETE FROM sqlite_stat1")
        cursor.executemany("INSERT INTO sqlite_stat1 VALUES (%s, %s, %s)", statistics)
        cursor.execute("ANALYZE sqlite_master")


def rewrite_files(tables: list[str], progress: Progress = silent) -> None:
    """Vacuum these tables (on SQLite, all), so that no deleted row stays on disk. Call it outside a transaction."""
    if connection.vendor == "sqlite":
        _vacuum_sqlite(progress)
        return
    with connection.cursor() as cursor:
        for table in tables:
            # The planner's statistics hold samples of the values.
            cursor.execute(f"VACUUM (FULL, ANALYZE) {connection.ops.quote_name(table)}")


def _vacuum_sqlite(progress: Progress) -> None:
    deadline = time.monotonic() + READER_WAIT_SECONDS
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        # The log keeps old pages for as long as any reader, such as a backup, may need them.
        while cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                raise Conflict(
                    "The text is gone from every row, but a long reader, such as a backup, keeps it in the database's "
                    "log. Erase it again once that has finished."
                )
            progress(0, None, "Waiting for the database's readers")


def last_key(model: type[Model]) -> int:
    """Return the last primary key that was given out, which is above every row's if the newest were deleted."""
    if (key := model._meta.auto_field) is None:
        return 0
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [model._meta.db_table])
        else:
            cursor.execute("SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))", [_table(model), key.column])
        return cursor.fetchone()[0] or 0


def continue_after(model: type[Model], last: int) -> None:
    """Have the next primary key follow both `last` and the table's rows, so that no key is used twice."""
    if (key := model._meta.auto_field) is None:
        return
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT max({connection.ops.quote_name(str(key.column))}) FROM {_table(model)}")
        if not (last := max(last, cursor.fetchone()[0] or 0)):
            return
        if connection.vendor == "sqlite":
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [model._meta.db_table])
            cursor.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [model._meta.db_table, last])
        else:
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [_table(model), key.column, last])


def _table(model: type[Model]) -> str:
    return connection.ops.quote_name(model._meta.db_table)
