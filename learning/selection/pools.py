"""Draws further comparisons from prompts that came as pools, as their earlier ones are finished."""

from contextlib import suppress

import numpy as np

from annotations.formats.rows import comparison_key
from annotations.models import Comparison, Prompt, Response
from annotations.models.comparisons import resting_priority
from annotations.options import CollectingOptions
from learning.columns import Table, read_table
from learning.selection.scoring import Selector
from learning.stats.selection.drawing import draw_pairs
from learning.stats.votes import Ints
from tiebreak import bulk
from tiebreak.files.provenance import sole_importer
from tiebreak.jobs.context import JobContext
from tiebreak.projects.models import Project

# Candidates scored for each one that is stored.
CHOICE = 4
SIDES = ("response_a", "response_b")


class _ImportUnderWay(Exception):
    pass


def draw_from_pools(job: JobContext, selector: Selector) -> int:
    """Returns how many were stored. It draws none during an import, whose hidden rows may have the same keys."""
    if not Prompt.objects.filter(project=job.project, is_pool=True).exists():
        return 0
    chosen = _choose(job, selector)
    if len(chosen):
        with suppress(_ImportUnderWay), sole_importer(job.project, _give_way):
            return sum(_store(job, chunk) for chunk in bulk.chunks(chosen.tolist(), bulk.CHUNK // 2))
    return 0


def _give_way(done: int, total: int | None, message: str) -> None:
    raise _ImportUnderWay


def _choose(job: JobContext, selector: Selector) -> Ints:
    """Rows of prompt and two responses that top each pool up to one open comparison for every two responses."""
    # A response without an import stays only for the votes that it has.
    scope = {"project": job.project, "prompt__is_pool": True}
    members = read_table(Response.objects.filter(**scope, has_text=True).exclude(batch=None), {"prompt": np.int64})
    known = np.isin(members["pk"], selector.loaded.response_ids)
    ids = members["pk"][known]
    prompts, pool, size = np.unique(members["prompt"][known], return_inverse=True, return_counts=True)
    columns = dict.fromkeys((*SIDES, "votes", "wanted"), np.int64)
    stored = read_table(Comparison.objects.filter(**scope, askable=True), columns)
    inside = np.isin(stored["response_a"], ids) & np.isin(stored["response_b"], ids)
    old_a, old_b = (np.searchsorted(ids, stored[side][inside]) for side in SIDES)
    short = (stored["votes"] < stored["wanted"])[inside]
    total, waiting = (np.bincount(pool[rows], minlength=len(prompts)) for rows in (old_a, old_a[short]))
    bound = np.minimum(selector.options.pool_depth * size, size * (size - 1) // 2)
    need = np.minimum(size // 2 - waiting, bound - total).clip(0)
    if not need.any():
        return np.zeros((0, 3), np.int64)

    a, b = draw_pairs(pool, CHOICE * need, selector.seed, (old_a, old_b))
    table: Table = {"prompt": prompts[pool[a]], "response_a": ids[a], "response_b": ids[b], "votes": np.zeros_like(a)}
    order = np.lexsort((-selector.prioritise(table, batch=0).priority, pool[a]))
    grouped = pool[a][order]
    best = order[np.arange(len(order)) - np.searchsorted(grouped, grouped) < need[grouped]]
    return np.stack([table[name][best] for name in ("prompt", *SIDES)], axis=1)


def _store(job: JobContext, rows: list[list[int]]) -> int:
    responses = Response.objects.filter(pk__in={pk for row in rows for pk in row[1:]})
    keys, new = dict(responses.values_list("pk", "key")), {}
    for prompt, *sides in rows:
        # In the order of the hashes, so that the file's first rows are no likelier to be A.
        a, b = sorted(sides, key=keys.__getitem__)
        key = comparison_key(keys[a], keys[b])
        new[key] = (key, prompt, a, b, resting_priority(key))
    for key in Comparison.objects.filter(project=job.project, key__in=list(new)).values_list("key", flat=True):
        del new[key]
    with bulk.short_write(), job.commit():
        # Read afresh: a change of overlap since the refit began has already been through the stored rows.
        overlap = CollectingOptions.of(Project.objects.get(pk=job.project.pk)).overlap
        columns = ("key", "prompt", *SIDES, "priority")
        bulk.insert(Comparison, columns, list(new.values()), project=job.project, wanted=overlap)
    return len(new)
