"""Brings the database's tables up to date before a command uses them."""

from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from tiebreak.errors import BadInput
from tiebreak.locks import exclusive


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
