"""Reads a table into numpy, past Django's conversion of each value, which would take most of the time."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import FloatField, Func, QuerySet
from numpy.typing import DTypeLike, NDArray

from learning.stats.votes import UNKNOWN, Ints

PAGE = 20_000
Table = dict[str, NDArray[Any]]


class Epoch(Func):
    """A time as seconds since 1970."""

    template = "EXTRACT(EPOCH FROM %(expressions)s)::float8"
    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        template = "ROUND((julianday(%(expressions)s) - 2440587.5) * 86400, 3)"
        return self.as_sql(compiler, connection, template=template, **extra)


class Labels(dict[str, int]):
    """Numbers the texts of a column as they come, so that a million equal names are kept once."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        super().__init__({"": UNKNOWN, **{label: number for number, label in enumerate(known)}})

    def __missing__(self, label: str) -> int:
        self[label] = len(self) - 1
        return self[label]

    def number(self, labels: Iterable[str]) -> Ints:
        return np.fromiter(map(self.__getitem__, labels), np.int64)

    def in_order(self, numbers: Ints) -> tuple[tuple[str, ...], Ints]:
        """The names, sorted, and `numbers` changed to match. The order of rows then has no bearing on results."""
        names = sorted(label for label in self if label)
        places = np.full(len(self), UNKNOWN)
        places[self.number(names)] = np.arange(len(names))
        return tuple(names), places[numbers]


def read_table(
    queryset: QuerySet[Any],
    columns: Mapping[str, DTypeLike | Labels],
    report: Callable[[int], None] = lambda rows: None,
) -> Table:
    """An array for `pk`, ascending, and for each column. NULL needs a float column, where it becomes NaN.

    No cursor stays open between pages. `report` is told the number of rows so far.
    """
    kinds: dict[str, DTypeLike | Labels] = {"pk": np.int64, **columns}
    layout = np.dtype([(name, object if isinstance(kind, Labels) else kind) for name, kind in kinds.items()])
    rows = remaining = queryset.order_by("pk").values_list(*kinds)
    parts: dict[str, list[NDArray[Any]]] = {name: [] for name in kinds}
    while True:
        with connection.cursor() as cursor:
            cursor.execute(*remaining[:PAGE].query.sql_with_params())
            page = np.array(cursor.fetchall(), layout)
        for name, kind in kinds.items():
            parts[name].append(kind.number(page[name]) if isinstance(kind, Labels) else page[name].copy())
        report(sum(map(len, parts["pk"])))
        if len(page) < PAGE:
            return {name: np.concatenate(parts.pop(name)) for name in kinds}
        remaining = rows.filter(pk__gt=int(page["pk"][-1]))
