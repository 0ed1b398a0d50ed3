"""Writing a backup: every table as it was at one moment, and the stored files."""

import posixpath
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from django.core.files.storage import default_storage
from django.db import DatabaseError, connection, transaction
from django.db.models import Model
from django.utils import timezone

from tiebreak.backups import archive
from tiebreak.backups import tables as rows
from tiebreak.backups.models import record_backup
from tiebreak.backups.tables import History, applied_migrations
from tiebreak.db import schema
from tiebreak.encryption import EncryptedField
from tiebreak.errors import BadInput
from tiebreak.files.storage import DatabaseStorage
from tiebreak.progress import Progress, silent


def back_up(path: Path, progress: Progress = silent) -> dict[str, Any]:
    """Write a backup and record it. Votes go on, and a database that is behind the code is saved as it is."""
    with _snapshot():
        if not (migrations := applied_migrations()):
            raise BadInput("The database is empty, so there is nothing to back up. See DATABASE_URL and TIEBREAK_HOME.")
        # That first read fixed the snapshot, so no row in it is newer than this.
        manifest = archive.Manifest(timezone.now(), connection.vendor, migrations)
        history = History(migrations, of="The database")
        with archive.writing(path, manifest) as writer:
            # First, because files in a folder are not held by the snapshot.
            if history.has_storage_tables or not isinstance(default_storage, DatabaseStorage):
                _add_files(writer, progress)
            _add_tables(writer, history.tables, progress)
    encrypted = any(
        manifest.tables[name].rows and any(isinstance(field, EncryptedField) for field in model._meta.local_fields)
        for name, model in history.tables.items()
    )
    recorded = True
    try:
        record_backup(path, manifest.created)
    except DatabaseError:
        # The file is whole, and a database that is old, read-only or full needs its backup most.
        recorded = False
    facts = {"recorded": recorded, "secrets_encrypted": encrypted}
    return {"file": str(path), "bytes": path.stat().st_size, **manifest.summary(), **facts}


@contextmanager
def _snapshot() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
        return
    # Not `atomic`, which takes SQLite's one write lock.
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.rollback()


def _add_files(writer: archive.Writer, progress: Progress) -> None:
    names = list(_stored_names())
    for number, name in enumerate(names):
        progress(number, len(names), "Saving stored files")
        # An import that ends meanwhile deletes its upload.
        with suppress(FileNotFoundError), default_storage.open(name) as file:
            writer.add(archive.file_member(name), file.chunks(archive.BLOCK_BYTES))
            writer.manifest.files.append(name)


def _stored_names(folder: str = "") -> Iterator[str]:
    with suppress(FileNotFoundError):
        folders, files = default_storage.listdir(folder)
        yield from (posixpath.join(folder, name) for name in sorted(files))
        for name in sorted(folders):
            yield from _stored_names(posixpath.join(folder, name))


def _add_tables(writer: archive.Writer, tables: dict[str, type[Model]], progress: Progress) -> None:
    for name, model in tables.items():
        columns, count = list(rows.fields_of(model)), model._base_manager.count()
        writer.manifest.tables[name] = archive.Table(columns, count, schema.last_key(model))
    done, total = 0, writer.manifest.rows

    def blocks(name: str, batches: Iterator[list[bytes]]) -> Iterator[bytes]:
        nonlocal done
        for lines in batches:
            yield b"".join(lines)
            progress(done := done + len(lines), total, f"Saving {name}")

    for name, model in tables.items():
        # After an error, its cursor must not outlive the connection.
        with closing(rows.dump(model)) as batches:
            writer.add(archive.table_member(name), blocks(name, batches))
