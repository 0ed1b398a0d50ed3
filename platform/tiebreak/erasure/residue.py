"""Where a text outlasts its rows: in the database's files, in scratch files, and in backups."""

import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from django.db import connection
from django.dispatch import Signal

from tiebreak.backups.models import Backup
from tiebreak.erasure.places import all_places
from tiebreak.errors import Conflict
from tiebreak.files.drafts import remove_abandoned
from tiebreak.files.models import RetractedRow, StoredChunk
from tiebreak.progress import Progress, silent

# Sent with `project` and `models`, the tables that held the text, in the transaction that removes it.
text_erased = Signal()
PATIENCE_SECONDS = 120


def backups_since(moment: datetime) -> list[dict[str, Any]]:
    # The time of an older backup is known only to the second.
    found = Backup.objects.filter(created__gte=moment.replace(microsecond=0)).order_by("created")
    return [{"file": one.file, "created": one.created.isoformat()} for one in found]


def compact(progress: Progress) -> None:
    """Rewrite the database's files, since a deleted row stays in them until its space happens to be used again."""
    remove_abandoned(Path(tempfile.gettempdir()))
    if connection.in_atomic_block:
        # Neither database can do it inside a transaction, and the caller's may yet be rolled back.
        return
    progress(0, None, "Rewriting the database's files")
    models = [place.model for place in all_places()] + [RetractedRow, StoredChunk]
    rewrite_files([model._meta.db_table for model in models], progress)


def rewrite_files(tables: list[str], progress: Progress = silent) -> None:
    """Rewrite the files of these tables, which on SQLite is the whole database. Call it outside a transaction."""
    if connection.vendor == "sqlite":
        _compact_sqlite(progress)
        return
    with connection.cursor() as cursor:
        for table in tables:
            # The planner's statistics hold samples of the values.
            cursor.execute(f"VACUUM (FULL, ANALYZE) {connection.ops.quote_name(table)}")


def _compact_sqlite(progress: Progress) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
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
