"""Prepared queries, and subqueries that Django lacks.

On the voting path, Django takes ten times longer to write SQL than to run it. A prepared queryset is compiled once,
and the database plans it once for each connection:

    @prepared
    def _held_by(annotator: int) -> QuerySet[Assignment]:
        return Assignment.objects.filter(annotator=annotator, state="open")

    _held_by.first(annotator.pk)

`insert`, `update` and `add_one` do the same for that path's writes.
"""

import inspect
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import Any, Generic, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import Expression, Func, IntegerField, Model, Q, QuerySet, Subquery, Value
from django.db.models import query as querysets
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact

P = ParamSpec("P")
Row = TypeVar("Row")


class _Placeholder(Expression):
    """Stands for an argument while the query is compiled."""

    def __init__(self, position: int) -> None:
        super().__init__()
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return f"${self.position + 1}", []


class _Statement:
    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        compiler: Any = queryset.query.get_compiler(using=queryset.db)
        # With the constants written in, one plan serves every call and can still use a partial index.
        self.sql = connection.ops.compose_sql(*compiler.as_sql())  # type: ignore[attr-defined]
        columns = [column for column, *_ in compiler.select[: compiler.col_count]]
        self.converters = compiler.get_converters(columns).items()
        self.make_row = _row_factory(queryset, compiler)

    def run(self, arguments: Sequence[Any], wrapper: str = "{}") -> list[Any]:
        database: Any = connections[DEFAULT_DB_ALIAS]
        adapt = database.ops.adapt_datetimefield_value
        parameters = [adapt(value) if isinstance(value, datetime) else value for value in arguments]
        with database.preparing_cursor() as cursor:
            cursor.execute(wrapper.format(self.sql), parameters)
            return list(cursor.fetchall())

    def read(self, stored: Sequence[Any]) -> Any:
        row, database = list(stored), connections[DEFAULT_DB_ALIAS]
        for position, (converters, column) in self.converters:
            for convert in converters:
                row[position] = convert(row[position], column, database)
        return self.make_row(row)


def _row_factory(queryset: Any, compiler: Any) -> Callable[[list[Any]], Any]:
    """Return a function that turns a row of values into what iterating over the queryset would give."""
    if queryset._iterable_class is querysets.FlatValuesListIterable:
        return lambda row: row[0]
    if queryset._iterable_class is querysets.ValuesListIterable:
        return tuple
    if queryset._iterable_class is not querysets.ModelIterable or compiler.annotation_col_map:
        raise TypeError("A prepared query gives a `values_list`, or models without annotations.")
    own = compiler.klass_info["select_fields"]
    names = [compiler.select[position][0].target.attname for position in own]
    related = querysets.get_related_populators(compiler.klass_info, compiler.select, queryset.db)  # type: ignore[attr-defined]

    def instance(row: list[Any]) -> Any:
        model = queryset.model.from_db(queryset.db, names, row[own[0] : own[-1] + 1])
        for populator in related:
            populator.populate(row, model)
        return model

    return instance


class Prepared(Generic[P, Row]):
    """A function that builds a queryset, which is compiled on first use. The methods take that function's arguments.

    It runs once, on placeholders, so all it may do with an argument is compare a column with it.
    Arguments are numbers, text or times, never None or a model.
    """

    def __init__(self, build: Callable[P, QuerySet[Any, Row]]) -> None:
        self.queryset = build
        self._signature = inspect.signature(build)

    @cached_property
    def _statement(self) -> _Statement:
        placeholders = {name: _Placeholder(position) for position, name in enumerate(self._signature.parameters)}
        build: Any = self.queryset
        return _Statement(build(**placeholders))

    def all(self, *args: P.args, **kwargs: P.kwargs) -> list[Row]:
        return [self._statement.read(row) for row in self._statement.run(self._in_order(args, kwargs))]

    def first(self, *args: P.args, **kwargs: P.kwargs) -> Row | None:
        """Return the first row, or None. Unlike `QuerySet.first`, it adds no ordering and no limit."""
        return next(iter(self.all(*args, **kwargs)), None)

    def get(self, *args: P.args, **kwargs: P.kwargs) -> Row:
        (row,) = self.all(*args, **kwargs)
        return row

    def count(self, *args: P.args, **kwargs: P.kwargs) -> int:
        return int(self._statement.run(self._in_order(args, kwargs), "SELECT COUNT(*) FROM ({}) counted")[0][0])

    def _in_order(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
        if not kwargs and len(args) == len(self._signature.parameters):
            return args  # Binding is slow, and the voting path never needs it.
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return list(bound.arguments.values())


prepared = Prepared


def insert(row: Model) -> None:
    """Save a new row as `save` would, and give it its key. No signal is sent."""
    fields, sql = _insertion(type(row))
    ((row.pk,),) = _write(sql, row, fields)
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Model, *names: str) -> None:
    """Store these fields of a row, as `save` would with `update_fields`."""
    fields, sql = _change(type(row), names)
    _write(sql, row, fields)


def add_one(row: Model, name: str) -> None:
    """Add 1 to a stored count, whatever the instance holds."""
    column = _column(row._meta.get_field(name))
    _write(
        f"UPDATE {_table(type(row))} SET {column} = {column} + 1 WHERE {_equal(row._meta.pk, 1)}", row, [row._meta.pk]
    )


@cache
def _insertion(model: type[Model]) -> tuple[list[Any], str]:
    fields = [field for field in model._meta.concrete_fields if not field.primary_key]
    columns, marks = ", ".join(map(_column, fields)), ", ".join(f"${at + 1}" for at in range(len(fields)))
    return fields, f"INSERT INTO {_table(model)} ({columns}) VALUES ({marks}) RETURNING {_column(model._meta.pk)}"


@cache
def _change(model: type[Model], names: tuple[str, ...]) -> tuple[list[Any], str]:
    fields = [*map(model._meta.get_field, names), model._meta.pk]
    *changes, key = (_equal(field, number) for number, field in enumerate(fields, 1))
    return fields, f"UPDATE {_table(model)} SET {', '.join(changes)} WHERE {key}"


def _write(sql: str, row: Model, fields: Sequence[Any]) -> list[Any]:
    database: Any = connections[DEFAULT_DB_ALIAS]
    # It takes the keys of related rows that were saved after they were assigned.
    row._prepare_related_fields_for_save("save")  # type: ignore[attr-defined]
    values = [field.get_db_prep_save(getattr(row, field.attname), database) for field in fields]
    with transaction.mark_for_rollback_on_error(), database.preparing_cursor() as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchall()) if cursor.description else []


def _table(model: type[Model]) -> str:
    return f'"{model._meta.db_table}"'


def _column(field: Any) -> str:
    return f'"{field.column}"'


def _equal(field: Any, number: int) -> str:
    return f"{_column(field)} = ${number}"


def count_of(rows: QuerySet[Any]) -> Subquery:
    """Return a subquery that counts `rows`. Unlike `Count` it groups by nothing, so no rows give 0."""
    return Subquery(rows.values(total=Func(template="COUNT(*)", output_field=IntegerField())))


def none_of(rows: QuerySet[Any]) -> Q:
    """Match as `~Exists(rows)` does, but always by one look-up for each row of the outer query.

    PostgreSQL makes a join of NOT EXISTS, which is quadratic where it expects few `rows` and finds many. And it would
    take "= 0" to be so rare that it sorted the whole table, where an index gives the first match at once.
    """
    found = Coalesce(Subquery(rows.order_by().values(found=Value(1))[:1]), 0)
    return ~Q(Exact(found, 1))
