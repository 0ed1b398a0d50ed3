"""The tables as they were after a set of migrations, which need not be the newest."""

from collections.abc import Collection

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model

from tiebreak.errors import BadInput
from tiebreak.text import shorten

# Stored files travel as files, because only PostgreSQL keeps them in tables.
STORAGE_TABLES = ("files_storedfile", "files_storedchunk")


def applied_migrations() -> list[str]:
    return sorted(f"{app}.{name}" for app, name in MigrationRecorder(connection).applied_migrations())


class History:
    def __init__(self, migrations: Collection[str], *, of: str) -> None:
        """`of` names the database or the file, for an error."""
        loader = MigrationLoader(None)
        known = {f"{app}.{name}": (app, name) for app, name in loader.disk_migrations}
        if unknown := sorted(set(migrations) - set(known)):
            raise BadInput(
                f"{of} is from a newer Tiebreak: this one lacks the migration {shorten(unknown[0], 100)}. "
                "Upgrade first. Nothing was changed."
            )
        self.nodes = [known[name] for name in migrations if known[name] in loader.graph.nodes]
        models = loader.project_state(self.nodes).apps.get_models(include_auto_created=True)
        every = {model._meta.db_table: model for model in models if model._meta.managed and not model._meta.proxy}
        self.has_storage_tables = set(STORAGE_TABLES) <= every.keys()
        self.tables: dict[str, type[Model]] = {name: every[name] for name in sorted(every.keys() - STORAGE_TABLES)}
