"""Selection's part of a refit: how many votes each comparison wants, and which are asked first."""

from typing import Any

import numpy as np
from django.db.models import F

from annotations import budget
from annotations.models import Comparison
from annotations.models.comparisons import resting_priority
from learning.columns import read_table
from learning.loading import LoadedVotes
from learning.selection.pools import draw_from_pools
from learning.selection.scoring import Selector
from learning.selection.settling import settle_comparisons
from learning.stats.selection import REASON_CODES
from learning.stats.trust.assessment import Assessment
from tiebreak import bulk
from tiebreak.jobs.context import JobContext


def refresh_queue(job: JobContext, loaded: LoadedVotes, trust: Assessment) -> int:
    """Returns how many rows were written. The caller holds the project's refit lock."""
    job.progress(0, None, "Choosing what to ask next")
    budget.reconcile(job.project)
    selector = Selector(job, loaded, trust.weights)
    written = settle_comparisons(job, loaded, trust) + draw_from_pools(job, selector)
    return written + _store_batch(job, _choose_batch(job, selector))


def _choose_batch(job: JobContext, selector: Selector) -> dict[int, tuple[float, str]]:
    """The priority and reason of each comparison in it."""
    waiting = Comparison.objects.filter(project=job.project, votes__lt=F("wanted"))
    table = read_table(waiting, dict.fromkeys(("prompt", "response_a", "response_b", "votes"), np.int64))
    known = selector.knows(table)
    if not known.any():
        return {}
    table = {name: column[known] for name, column in table.items()}
    found = selector.prioritise(table, selector.options.batch_size)
    return {int(table["pk"][at]): (float(found.priority[at]), REASON_CODES[found.reason[at]]) for at in found.batch}


def _store_batch(job: JobContext, batch: dict[int, tuple[float, str]]) -> int:
    """Writes only the batch and the rows that leave it, however long the queue is."""
    rows: list[tuple[Any, ...]] = []
    last = Comparison.objects.filter(project=job.project, priority__gt=0)
    for pk, key, priority, reason in last.values_list("pk", "key", "priority", "queue_reason"):
        if (wanted := batch.pop(pk, (resting_priority(key), ""))) != (priority, reason):
            rows.append((*wanted, pk))
    rows += [(*wanted, pk) for pk, wanted in batch.items()]
    # In key order, like every other writer that locks several comparisons.
    for chunk in bulk.chunks(sorted(rows, key=lambda row: row[-1])):
        with bulk.short_write(), job.commit():
            bulk.update(Comparison, ("priority", "queue_reason"), chunk)
    return len(rows)
