"""Restoring a backup, in one transaction: all of it, or no change."""

from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management.sql import emit_post_migrate_signal, emit_pre_migrate_signal
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models.functions import Now

from tiebreak.backups import archive, models
from tiebreak.backups import tables as rows
from tiebreak.backups.tables import History, applied_migrations
from tiebreak.db import schema
from tiebreak.db.locks import exclusive
from tiebreak.encryption import count_secrets
from tiebreak.errors import BadInput, Conflict
from tiebreak.jobs.models import ACTIVE, Job, Status
from tiebreak.progress import Progress, silent
from tiebreak.text import shorten
from tiebreak.webhooks.subscriptions import pause_webhooks

# With no row in these, nobody has used the database.
SIGNS_OF_USE = ("auth_user", "projects_project")
PAUSED = "It was paused when a backup was restored, so that a copy does not post to the original's receiver."


def restore(path: Path, *, replace: bool = False, progress: Progress = silent) -> dict[str, Any]:
    """Build the tables as they were at the backup, fill them, and then migrate them to this version."""
    with archive.reading(path) as reader:
        history = History(reader.manifest.migrations, of=str(path))
        _check_tables(reader, history)
        _check_unused(replace)
        reader.verify(progress)
        # SQLite can change tables in a transaction only if its foreign keys were turned off before it.
        with exclusive("migrate"), connection.constraint_checks_disabled(), transaction.atomic():
            _check_unused(replace)
            # The files outlive the database that is replaced.
            earlier = models.read_records()
            _drop_tables()
            _migrate(history.nodes, progress)
            _fill(reader, history, progress)
            migrated = _migrate(None, progress)
            emit_post_migrate_signal(verbosity=0, interactive=False, db=connection.alias)
            models.merge_records(earlier)
            models.record_backup(path, reader.manifest.created)
            paused = pause_webhooks(actor="restore", reason=PAUSED)
            # A copy must not go on spending the original's money.
            Job.objects.filter(queue="calls", status__in=ACTIVE).update(status=Status.CANCELLED, finished=Now())
            _put_files(reader, progress)
            if connection.vendor == "postgresql":
                # Until then the planner takes the new tables for empty.
                _for_each("ANALYZE {}", _own_tables())
    return {
        "file": str(path),
        **reader.manifest.summary(),
        "migrated": migrated,
        "paused_webhooks": [{"project": webhook.project.slug, "id": webhook.pk} for webhook in paused],
        "unreadable_secrets": count_secrets().unreadable,
    }


def _check_tables(reader: archive.Reader, history: History) -> None:
    wanted = {name: sorted(rows.fields_of(model)) for name, model in history.tables.items()}
    found = {name: sorted(table.columns) for name, table in reader.manifest.tables.items()}
    odd = [name for name in {*SIGNS_OF_USE, *wanted, *found} if name not in found or wanted.get(name) != found[name]]
    if odd:
        problem = f"the table {shorten(min(odd))} is not as its migrations describe it"
        raise BadInput(f"{reader.path} is damaged: {problem}. Nothing was changed.")


def _check_unused(replace: bool) -> None:
    if replace:
        return
    with connection.cursor() as cursor:
        for table in set(SIGNS_OF_USE) & set(connection.introspection.table_names()):
            cursor.execute(f"SELECT 1 FROM {table} LIMIT 1")
            if cursor.fetchone():
                raise Conflict(
                    "The database already has users or projects. Nothing was changed. "
                    "To delete all that it holds and restore over it, add --replace."
                )


def _own_tables() -> list[str]:
    """List the tables by the apps that made them, so that a newer version's count and another program's do not."""
    prefixes = ("django_", *{f"{migration.partition('.')[0]}_" for migration in applied_migrations()})
    return [name for name in connection.introspection.table_names() if name.startswith(prefixes)]


def _drop_tables() -> None:
    _for_each(connection.SchemaEditorClass.sql_delete_table.replace("%(table)s", "{}"), _own_tables())


def _for_each(statement: str, tables: list[str]) -> None:
    with connection.cursor() as cursor:
        for table in tables:
            cursor.execute(statement.format(connection.ops.quote_name(table)))


def _migrate(nodes: list[tuple[str, str]] | None, progress: Progress) -> list[str]:
    """Apply `nodes`, or all that are missing, and name them."""
    done: list[str] = []

    def note(action: str, migration: object = None, fake: bool | None = False) -> None:
        if action == "apply_success":
            done.append(str(migration))
            progress(len(done), len(plan), "Migrating")
            # PostgreSQL will not alter a table while checks of its rows are pending.
            connection.check_constraints()

    executor = MigrationExecutor(connection, note)
    graph = executor.loader.graph
    # Not `migration_plan(nodes)`, which takes a target that it has already passed as a request to go back.
    plan = [
        (migration, False)
        for migration, _ in executor.migration_plan(graph.leaf_nodes())
        if nodes is None or (migration.app_label, migration.name) in nodes
    ]
    if plan:
        # So that a renamed model keeps its content type, and with it its permissions.
        emit_pre_migrate_signal(verbosity=0, interactive=False, db=connection.alias, plan=plan)
        executor.migrate(None, plan)
    return done


def _fill(reader: archive.Reader, history: History, progress: Progress) -> None:
    # A migration may have made rows, which the backup has too.
    _for_each("DELETE FROM {}", list(history.tables))
    done, total, place = 0, reader.manifest.rows, ""
    try:
        for name, table in reader.manifest.tables.items():
            place = f"A row of {name}"
            with reader.open(archive.table_member(name)) as lines:
                for count in rows.load(history.tables[name], table.columns, lines):
                    progress(done := done + count, total, f"Restoring {name}")
            schema.continue_after(history.tables[name], table.sequence)
        place = "A reference between rows"
        progress(total, total, "Checking references")
        connection.check_constraints()
    except (DataError, IntegrityError, IndexError, TypeError, ValueError) as error:
        problem = f"{place} does not fit this database ({shorten(error, 300)})"
        raise BadInput(f"{reader.path}: {problem}. Nothing was changed.") from error


def _put_files(reader: archive.Reader, progress: Progress) -> None:
    """Store the backup's files. A folder cannot roll back, so no other is removed: names are random, and expire."""
    for number, name in enumerate(reader.manifest.files):
        progress(number, len(reader.manifest.files), "Restoring stored files")
        member = archive.file_member(name)
        if default_storage.exists(name) and default_storage.size(name) == reader.size(member):
            continue
        default_storage.delete(name)
        with reader.open(member) as stream:
            default_storage.save(name, File(stream))
