"""Querysets that are compiled once. On the voting path, Django takes ten times longer to write SQL than to run it.

@prepared
def _held_by(annotator: int) -> QuerySet[Assignment]:
    return Assignment.objects.filter(annotator=annotator, state="open")

_held_by.first(annotator.pk)
"""

import inspect
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar

from django.db import connection
from django.db.models import Expression, QuerySet
from django.db.models import query as querysets

P = ParamSpec("P")
Row = TypeVar("Row")


class _Slot(Expression):
    """Stands for an argument while the query is compiled."""

    def __init__(self, position: int) -> None:
        super().__init__()
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


class _Statement:
    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        compiler: Any = queryset.query.get_compiler(using=queryset.db)
        self.sql, self.parameters = compiler.as_sql()
        columns = [column for column, *_ in compiler.select[: compiler.col_count]]
        self.converters = compiler.get_converters(columns).items()
        self.shape = _shape(queryset, compiler)

    def run(self, arguments: Sequence[Any], wrapper: str = "{}") -> list[Any]:
        adapt = connection.ops.adapt_datetimefield_value
        given = [adapt(value) if isinstance(value, datetime) else value for value in arguments]
        parameters = [given[each.position] if isinstance(each, _Slot) else each for each in self.parameters]
        with connection.cursor() as cursor:
            cursor.execute(wrapper.format(self.sql), parameters)
            return list(cursor.fetchall())

    def read(self, stored: Sequence[Any]) -> Any:
        row = list(stored)
        for position, (converters, column) in self.converters:
            for convert in converters:
                row[position] = convert(row[position], column, connection)
        return self.shape(row)


def _shape(queryset: Any, compiler: Any) -> Callable[[list[Any]], Any]:
    """Makes of a row what iterating over the queryset would."""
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
    """`build` runs once, on placeholders, so all it may do with an argument is compare a column with it.

    Arguments are positional: numbers, text or times, never None or a model.
    """

    def __init__(self, build: Callable[P, QuerySet[Any, Row]]) -> None:
        self.queryset = build

    @cached_property
    def _statement(self) -> _Statement:
        build: Any = self.queryset
        return _Statement(build(*map(_Slot, range(len(inspect.signature(build).parameters)))))

    def all(self, *arguments: P.args, **_: P.kwargs) -> list[Row]:
        return [self._statement.read(row) for row in self._statement.run(arguments)]

    def first(self, *arguments: P.args, **_: P.kwargs) -> Row | None:
        """Adds no order and no limit: the queryset has its own."""
        return next(iter(self.all(*arguments, **_)), None)

    def get(self, *arguments: P.args, **_: P.kwargs) -> Row:
        (row,) = self.all(*arguments, **_)
        return row

    def count(self, *arguments: P.args, **_: P.kwargs) -> int:
        return int(self._statement.run(arguments, "SELECT COUNT(*) FROM ({}) counted")[0][0])


prepared = Prepared
