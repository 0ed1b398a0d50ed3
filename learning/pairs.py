"""Brings a project's stored preference pairs in line with the consensus."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from annotations.models import PreferencePair
from learning.columns import Table, read_table
from learning.loading import LoadedVotes
from learning.stats.consensus import Consensus
from learning.stats.votes import Ints
from tiebreak import bulk
from tiebreak.jobs.context import JobContext

COLUMNS = {"chosen": np.int64, "rejected": np.int64, "margin": np.float64, "probability": np.float64, "votes": np.int64}
# So that the order of a sum never makes a row count as changed.
DECIMALS = 9


def store_pairs(job: JobContext, loaded: LoadedVotes, consensus: Consensus) -> int:
    """Write only the rows that differ, and return how many did. The caller holds the project's refit lock."""
    wanted: Table = {
        "pk": loaded.comparison_ids[consensus.comparison],
        "chosen": loaded.response_ids[consensus.chosen],
        "rejected": loaded.response_ids[consensus.rejected],
        "margin": consensus.margin.round(DECIMALS),
        "probability": consensus.probability.round(DECIMALS),
        "votes": consensus.votes,
    }
    stored = read_table(PreferencePair.objects.filter(project=job.project), COLUMNS)
    _, kept, known = np.intersect1d(stored["pk"], wanted["pk"], assume_unique=True, return_indices=True)
    gone = np.delete(stored["pk"], kept)
    changed = known[np.any([stored[name][kept] != wanted[name][known] for name in COLUMNS], axis=0)]
    new = np.setdiff1d(np.argsort(wanted["pk"]), known, assume_unique=True)
    done, total = 0, len(gone) + len(changed) + len(new)

    @contextmanager
    def writing(rows: int) -> Iterator[None]:
        nonlocal done
        job.progress(done, total, "Storing pairs")
        with bulk.short_write(), job.commit():
            yield
        done += rows

    # Removals come first: when a pool moves to another comparison, it is never stored twice.
    for keys in bulk.chunks(gone.tolist()):
        with writing(len(keys)):
            PreferencePair.objects.filter(pk__in=keys).delete()
    for rows in _rows(wanted, changed):
        with writing(len(rows)):
            bulk.update(PreferencePair, list(COLUMNS), rows)
    for rows in _rows(wanted, new):
        with writing(len(rows)):
            bulk.insert(PreferencePair, [*COLUMNS, "comparison"], rows, project=job.project)
    return total


def _rows(table: Table, places: Ints) -> Iterator[list[tuple[Any, ...]]]:
    for start in range(0, len(places), bulk.CHUNK):
        chunk = places[start : start + bulk.CHUNK]
        yield list(zip(*(table[name][chunk].tolist() for name in [*COLUMNS, "pk"]), strict=True))
