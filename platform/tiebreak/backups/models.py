"""The list of backup files, kept so that whoever erases a text can be told which may still hold it."""

from datetime import datetime
from pathlib import Path

from django.db import connection, models

from tiebreak.text import storable


class Backup(models.Model):
    """A backup file was written or restored here. It may have been moved, copied or deleted since."""

    file = models.TextField(unique=True, help_text="Its absolute path, on the host that ran the command.")
    created = models.DateTimeField(help_text="The moment of its snapshot. It holds nothing newer.")

    def __str__(self) -> str:
        return self.file


def record_backup(path: Path, created: datetime) -> None:
    """Record what the file holds now, in place of any earlier record of that path."""
    Backup.objects.update_or_create(file=storable(str(path.resolve())), defaults={"created": created})


def read_records() -> dict[str, datetime]:
    """Return the time of each file. A database that is empty, or older than the table, has none."""
    if Backup._meta.db_table not in connection.introspection.table_names():
        return {}
    return dict(Backup.objects.values_list("file", "created"))


def merge_records(records: dict[str, datetime]) -> None:
    """Add `records`. Of two with the same path the later counts, since its backup replaced the other."""
    known = read_records()
    for file, created in records.items():
        if file not in known or known[file] < created:
            Backup.objects.update_or_create(file=file, defaults={"created": created})
