"""The counters behind primary keys. A restored database must not give a deleted row's key to a new one."""

from django.db import connection
from django.db.models import Model


def last_key(model: type[Model]) -> int:
    if (key := model._meta.auto_field) is None:
        return 0
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [model._meta.db_table])
        else:
            cursor.execute("SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))", [_table(model), key.column])
        return cursor.fetchone()[0] or 0


def continue_after(model: type[Model], last: int) -> None:
    """Have the next key follow both `last` and the table's rows."""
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
