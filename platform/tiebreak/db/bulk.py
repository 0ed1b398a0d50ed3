"""Reading and writing many rows without a model instance for each, which costs ten times the SQL."""

import gc
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, groupby, islice
from typing import Any, TypeVar

from django.db import connection, transaction
from django.db.models import SET_NULL, DateTimeField, Field, ForeignKey, ManyToOneRel, Model, QuerySet
from django.db.models.expressions import RawSQL

T = TypeVar("T")
# Well under SQLite's limit on the size of an IN list, and short enough a write not to keep voters waiting.
CHUNK = 2000
# For rows that are slow to write, while voters are waiting for SQLite's lock.
SMALL_CHUNK = 200
ROWS_PER_INSERT = 50
USUAL_GC_THRESHOLD = gc.get_threshold()


def chunks(items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


@contextmanager
def short_write() -> Iterator[None]:
    """One transaction of many in a row.

    Other processes poll for SQLite's lock, so back-to-back transactions would starve the voters.
    """
    started = time.monotonic()
    with transaction.atomic():
        yield
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        _let_others_write(time.monotonic() - started)


def _let_others_write(held: float) -> None:
    """Pause after a write of `held` seconds, and go on for up to twice as long while others use the pause."""
    database: Any = connection
    deadline = time.monotonic() + min(2 * held, 2)
    database.others_wrote()
    while time.monotonic() < deadline:
        time.sleep(min(held / 3, 0.1))
        if not database.others_wrote():
            return


def turns(rows: Sequence[T]) -> Iterator[Sequence[T]]:
    """Yield a chunk's rows for one `short_write` each: all at once, or a few at a time while others write to SQLite."""
    database: Any = connection
    while rows:
        size = SMALL_CHUNK if database.vendor == "sqlite" and database.is_busy() else len(rows)
        yield rows[:size]
        rows = rows[size:]


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Let a chunk's objects come and go between two runs of the garbage collector, which would scan them in vain."""
    gc.set_threshold(50 * CHUNK)
    try:
        yield
    finally:
        gc.set_threshold(*USUAL_GC_THRESHOLD)


def insert(model: type[Model], names: Sequence[str], rows: Sequence[Sequence[Any]], **shared: Any) -> None:
    """Insert `rows`, which hold the fields `names`. Other fields take their value in `shared`, or their default."""
    if not rows:
        return
    given = _fields(model, names)
    rest = [field for field in model._meta.concrete_fields if field not in given and field != model._meta.auto_field]
    template = model(**shared)
    tail = tuple(field.get_db_prep_save(getattr(template, field.attname), connection) for field in rest)
    values = [(*row, *tail) for row in _adapted(given, rows)]
    insert_stored(model._meta.db_table, [str(field.column) for field in [*given, *rest]], values)


def insert_stored(table: str, columns: Sequence[str], values: Sequence[Sequence[Any]]) -> None:
    """Insert rows whose values are already as the database stores them."""
    target = f"{_quote(table)} ({', '.join(map(_quote, columns))})"
    with transaction.atomic(savepoint=False), connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        else:
            # A statement opens the table and all its indexes, which costs as much as a row. With OR FAIL it keeps no
            # journal of its own, and leaves the undoing to the transaction.
            marks = f"({', '.join(['%s'] * len(columns))})"
            for size, groups in groupby(chunks(values, ROWS_PER_INSERT), len):
                statement = f"INSERT OR FAIL INTO {target} VALUES {', '.join([marks] * size)}"
                cursor.executemany(statement, [[*chain.from_iterable(group)] for group in groups])


def update(model: type[Model], names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Each row holds the new values of the fields `names`, then the primary key."""
    if not rows:
        return
    given = _fields(model, names)
    changes = ", ".join(f"{_quote(field.column)} = %s" for field in given)
    statement = f"UPDATE {_quote(model._meta.db_table)} SET {changes} WHERE {_quote(model._meta.pk.column)} = %s"
    with connection.cursor() as cursor:
        cursor.executemany(statement, _adapted(given, rows))


def repoint(model: type[Model], name: str, moves: Mapping[int, int]) -> None:
    """Have the rows whose foreign key `name` is among the keys of `moves` point at the matching value."""
    column = _quote(_fields(model, [name])[0].column)
    with connection.cursor() as cursor:
        statement = f"UPDATE {_quote(model._meta.db_table)} SET {column} = %s WHERE {column} = %s"
        cursor.executemany(statement, [(new, old) for old, new in moves.items()])


def references(model: type[Model]) -> list["ForeignKey[Any, Any]"]:
    """Return every foreign key that points at `model`."""
    relations = model._meta.get_fields(include_hidden=True)
    return [one.field for one in relations if isinstance(one, ManyToOneRel)]


def delete(rows: QuerySet[Any]) -> None:
    """Delete `rows` and all that depends on them, protected or not. The caller is in a transaction."""
    keys = rows.order_by().values("pk")
    if not keys.exists():
        return
    for field in references(rows.model):
        dependants = field.model._base_manager.filter(**{f"{field.name}__in": keys})
        if field.remote_field.on_delete is SET_NULL:
            dependants.update(**{field.name: None})
        else:
            delete(dependants)
    chosen, values = keys.query.sql_with_params()
    table, key = _quote(rows.model._meta.db_table), _quote(rows.model._meta.pk.column)
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {table} WHERE {key} IN ({chosen})", values)


def slices(rows: QuerySet[Any]) -> Iterator[QuerySet[Any]]:
    """Yield `rows` a chunk at a time, each fixed by its keys. The caller removes a chunk before it takes the next."""
    while keys := list(rows.order_by().values_list("pk", flat=True)[:CHUNK]):
        yield rows.model._base_manager.filter(pk__in=listed(keys))


def listed(keys: Iterable[int]) -> RawSQL:
    """Make a list for `__in`. The ORM would take longer to prepare each key than the database takes to find it."""
    return RawSQL(", ".join(str(int(key)) for key in keys) or "NULL", ())


def pages(queryset: QuerySet[Any], *names: str, size: int = CHUNK) -> Iterator[list[tuple[Any, ...]]]:
    """Lists of (pk, *names) in key order. No cursor stays open between them."""
    rows = queryset.order_by("pk").values_list("pk", *names)
    page = list(rows[:size])
    while page:
        yield page
        page = list(rows.filter(pk__gt=page[-1][0])[:size]) if len(page) == size else []


def _fields(model: type[Model], names: Sequence[str]) -> list["Field[Any, Any]"]:
    by_name = {name: field for field in model._meta.concrete_fields for name in (field.name, field.attname)}
    return [by_name[name] for name in names]


def _adapted(fields: Sequence["Field[Any, Any]"], rows: Sequence[Sequence[Any]]) -> Sequence[Sequence[Any]]:
    """Numbers and text go as they are; times need the database's own spelling."""
    times = [index for index, field in enumerate(fields) if isinstance(field, DateTimeField)]
    if not times:
        return rows
    adapted = [list(row) for row in rows]
    for row in adapted:
        for index in times:
            if row[index] is not None:
                row[index] = connection.ops.adapt_datetimefield_value(row[index])
    return adapted


def _quote(name: str | None) -> str:
    assert name is not None
    return connection.ops.quote_name(name)
