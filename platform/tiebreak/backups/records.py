"""Keeps the list of backup files, so that whoever erases a text can be told which may still hold it."""

from datetime import datetime
from pathlib import Path

from django.db import connection

from tiebreak.backups.models import Backup
from tiebreak.text import storable


def record_backup(path: Path, created: datetime) -> None:
    """Record what the file holds now, in place of any earlier record of that path."""
    Backup.objects.update_or_create(file=storable(str(path.resolve())), defaults={"created": created})


def read_records() -> dict[str, datetime]:
    """Return each file's moment. A database that is empty, or older than the table, has none."""
    if Backup._meta.db_table not in connection.introspection.table_names():
        return {}
    return dict(Backup.objects.values_list("file", "created"))


def merge_records(records: dict[str, datetime]) -> None:
    """Add `records`. Of two with the same path the later counts, since its backup replaced the other."""
    known = read_records()
    for file, created in records.items():
        if file not in known or known[file] < created:
            Backup.objects.update_or_create(file=file, defaults={"created": created})
