"""Moves whole tables between the database and numpy, past Django's conversion of each value, which would be slow."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import FloatField, Func, Model, QuerySet
from numpy.typing import DTypeLike, NDArray

from learning.stats.votes import UNKNOWN, Ints
from tiebreak.db import bulk
from tiebreak.jobs.queue import JobContext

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
    """Numbers the texts of a column in order of appearance, so that a million equal names are kept once."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        super().__init__({"": UNKNOWN, **{label: number for number, label in enumerate(known)}})

    def __missing__(self, label: str) -> int:
        self[label] = len(self) - 1
        return self[label]

    def number(self, labels: Iterable[str]) -> Ints:
        return np.fromiter(map(self.__getitem__, labels), np.int64)

    def in_order(self, numbers: Ints) -> tuple[tuple[str, ...], Ints]:
        """Return the names sorted, and `numbers` changed to match, so that the order of rows cannot affect results."""
        names = sorted(label for label in self if label)
        places = np.full(len(self), UNKNOWN)
        places[self.number(names)] = np.arange(len(names))
        return tuple(names), places[numbers]


def read_table(
    queryset: QuerySet[Any],
    columns: Mapping[str, DTypeLike | Labels],
    report: Callable[[int], None] = lambda rows: None,
) -> Table:
    """Return an array for `pk`, ascending, and one for each column. NULL needs a float column, and becomes NaN.

    No cursor stays open between pages. `report` is told the number of rows so far.
    """
    rows = remaining = queryset.order_by("pk")
    parts: dict[str, list[NDArray[Any]]] = {name: [] for name in ("pk", *columns)}
    while True:
        page = fetch_table(remaining[:PAGE], columns)
        for name, column in page.items():
            parts[name].append(column)
        report(sum(map(len, parts["pk"])))
        if len(page["pk"]) < PAGE:
            return {name: np.concatenate(parts.pop(name)) for name in page}
        remaining = rows.filter(pk__gt=int(page["pk"][-1]))


def fetch_table(queryset: QuerySet[Any], columns: Mapping[str, DTypeLike | Labels]) -> Table:
    """Do as `read_table` does in one query, and leave the order of the rows to the database."""
    kinds: dict[str, DTypeLike | Labels] = {"pk": np.int64, **columns}
    layout = np.dtype([(name, object if isinstance(kind, Labels) else kind) for name, kind in kinds.items()])
    with connection.cursor() as cursor:
        cursor.execute(*queryset.values_list(*kinds).query.sql_with_params())
        rows = np.array(cursor.fetchall(), layout)
    return {
        name: kind.number(rows[name]) if isinstance(kind, Labels) else rows[name].copy() for name, kind in kinds.items()
    }


def sync_rows(job: JobContext, model: type[Model], wanted: Table, message: str, tolerance: float = 0) -> int:
    """Make the project's rows of `model` equal `wanted`, to within `tolerance`, and return how many were written.

    `wanted` has `pk` and a number for each other column. Each transaction is too short to hold up a vote. The caller
    holds the project's refit lock.
    """
    names = [name for name in wanted if name != "pk"]
    stored = read_table(model._default_manager.filter(project=job.project), {n: wanted[n].dtype for n in names})
    _, kept, known = np.intersect1d(stored["pk"], wanted["pk"], assume_unique=True, return_indices=True)
    gone = np.delete(stored["pk"], kept)
    gaps = (np.subtract(stored[name][kept], wanted[name][known], dtype=np.float64) for name in names)
    changed = known[np.any([np.abs(gap) > tolerance for gap in gaps], axis=0)]
    new = np.setdiff1d(np.argsort(wanted["pk"]), known, assume_unique=True)
    done, total = 0, len(gone) + len(changed) + len(new)

    def chunks(places: Ints) -> Iterator[list[tuple[Any, ...]]]:
        for start in range(0, len(places), bulk.CHUNK):
            chunk = places[start : start + bulk.CHUNK]
            yield list(zip(*(wanted[name][chunk].tolist() for name in [*names, "pk"]), strict=True))

    @contextmanager
    def writing(rows: int) -> Iterator[None]:
        nonlocal done
        job.progress(done, total, message)
        with bulk.short_write(), job.commit():
            yield
        done += rows

    # Removals come first: when a row moves to another key, it is never stored twice.
    for keys in bulk.chunks(gone.tolist()):
        with writing(len(keys)):
            model._default_manager.filter(pk__in=keys).delete()
    for rows in chunks(changed):
        with writing(len(rows)):
            bulk.update(model, names, rows)
    for rows in chunks(new):
        with writing(len(rows)):
            bulk.insert(model, [*names, model._meta.pk.name], rows, project=job.project)
    return total
