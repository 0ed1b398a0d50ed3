"""Brings a project's rows of a derived table in line with arrays, in transactions too short to hold up a vote."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from django.db.models import Model

from learning.columns import Table, read_table
from learning.stats.votes import Ints
from tiebreak import bulk
from tiebreak.jobs.context import JobContext


def sync_rows(job: JobContext, model: type[Model], wanted: Table, doing: str, tolerance: float = 0) -> int:
    """Write only the rows with a value that is off by more than `tolerance`, and return how many were written.

    `wanted` has `pk` and a number for each other column. The caller holds the project's refit lock.
    """
    names = [name for name in wanted if name != "pk"]
    stored = read_table(model._default_manager.filter(project=job.project), {n: wanted[n].dtype for n in names})
    _, kept, known = np.intersect1d(stored["pk"], wanted["pk"], assume_unique=True, return_indices=True)
    gone = np.delete(stored["pk"], kept)
    changed = known[np.any([np.abs(stored[name][kept] - wanted[name][known]) > tolerance for name in names], axis=0)]
    new = np.setdiff1d(np.argsort(wanted["pk"]), known, assume_unique=True)
    done, total = 0, len(gone) + len(changed) + len(new)

    def chunks(places: Ints) -> Iterator[list[tuple[Any, ...]]]:
        for start in range(0, len(places), bulk.CHUNK):
            chunk = places[start : start + bulk.CHUNK]
            yield list(zip(*(wanted[name][chunk].tolist() for name in [*names, "pk"]), strict=True))

    @contextmanager
    def writing(rows: int) -> Iterator[None]:
        nonlocal done
        job.progress(done, total, doing)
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
