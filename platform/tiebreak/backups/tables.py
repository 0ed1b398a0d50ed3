"""The tables in a backup: which exist after a set of migrations, and their rows as JSON that suits either database."""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from typing import Any

import orjson
from django.db import connection, models
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model
from django.db.models.functions import Cast

from tiebreak.db import bulk
from tiebreak.errors import BadInput
from tiebreak.text import shorten

# Stored files travel as files, because only PostgreSQL keeps them in tables.
STORAGE_TABLES = ("files_storedfile", "files_storedchunk")
Convert = Callable[[Any], Any]
# JSON holds these as they are. A JSONField travels as its text, which keeps SQL's NULL and JSON's null apart.
PLAIN = (models.BooleanField, models.CharField, models.IntegerField, models.JSONField, models.TextField)
ROWS_AT_ONCE = 500
# A row with bytes may hold a whole trained model.
BINARY_ROWS_AT_ONCE = 10
BATCH_BYTES = 2**20


def applied_migrations() -> list[str]:
    return sorted(f"{app}.{name}" for app, name in MigrationRecorder(connection).applied_migrations())


class History:
    """The tables as they were after `migrations`, which need not be the newest. `of` names their source in errors."""

    def __init__(self, migrations: Collection[str], *, of: str) -> None:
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


def fields_of(model: type[models.Model]) -> "dict[str, models.Field[Any, Any]]":
    """Return the stored fields, by column name."""
    return {str(field.column): field for field in model._meta.local_concrete_fields if not field.generated}


def dump(model: type[models.Model]) -> Generator[list[bytes], None, None]:
    """Yield the table's rows as batches of JSON lines."""
    fields = list(fields_of(model).values())
    chosen = [
        Cast(one.name, models.TextField()) if isinstance(one, models.JSONField) else one.attname for one in fields
    ]
    size = BINARY_ROWS_AT_ONCE if any(isinstance(one, models.BinaryField) for one in fields) else ROWS_AT_ONCE
    rows = model._base_manager.order_by(model._meta.pk.attname).values_list(*chosen).iterator(size)
    encoders = [_encoder(field) for field in fields]
    for batch in bulk.chunks(_converted(rows, encoders), size):
        yield [orjson.dumps(row, default=str, option=orjson.OPT_APPEND_NEWLINE) for row in batch]


def load(model: type[models.Model], columns: list[str], lines: Iterable[bytes]) -> Iterator[int]:
    """Insert the lines, and yield how many after each batch."""
    fields = fields_of(model)
    decoders = [_decoder(fields[column]) for column in columns]
    for batch in _batches(lines):
        bulk.insert_stored(model._meta.db_table, columns, list(_converted(map(orjson.loads, batch), decoders)))
        yield len(batch)


def _batches(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        if (size := size + len(line)) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _converted(rows: Iterable[Iterable[Any]], converters: list[Convert | None]) -> Iterator[list[Any]]:
    needed = [(index, convert) for index, convert in enumerate(converters) if convert]
    for row in map(list, rows):
        for index, convert in needed:
            if row[index] is not None:
                row[index] = convert(row[index])
        yield row


def _encoder(field: "models.Field[Any, Any]") -> Convert | None:
    if isinstance(field, models.BinaryField):
        return lambda value: b64encode(value).decode()
    if isinstance(field, models.FloatField):
        return lambda value: value if math.isfinite(value) else str(value)
    return None


def _decoder(field: "models.Field[Any, Any]") -> Convert | None:
    if isinstance(field, models.ForeignKey):
        return _decoder(field.target_field)
    if isinstance(field, PLAIN):
        return None
    if isinstance(field, models.BinaryField):
        return b64decode
    if isinstance(field, models.FloatField):
        return float
    return lambda value: field.get_db_prep_save(field.to_python(value), connection)
