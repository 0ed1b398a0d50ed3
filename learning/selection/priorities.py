"""Selection's part of a refit: draw new comparisons from pools of responses, and choose which to ask first."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from django.db.models.functions import Left

from annotations import budget
from annotations.inherited_metadata import COMPARISON_COLUMNS, comparison_rows
from annotations.keys import comparison_key
from annotations.models import Comparison, Prompt, Response
from annotations.models.comparisons import REQUESTED, default_priority
from annotations.options import CollectingOptions
from learning.encoder.encoders import LEXICAL, Vectors, load_encoder, pin
from learning.options import SelectionOptions
from learning.refit.load import LoadedVotes
from learning.selection.overlap import settle_comparisons
from learning.selection.queue import prior_rewards, waiting
from learning.stats.selection.candidates import Candidates, draw_pairs
from learning.stats.selection.priorities import Priorities, prioritise
from learning.stats.selection.strategies import REASON_CODES
from learning.stats.trust.assessment import Assessment
from learning.stats.votes import Bools, Floats, Ints
from learning.tables import Table, read_table
from tiebreak.db import bulk
from tiebreak.db.locks import Busy, give_way
from tiebreak.files.provenance import sole_importer
from tiebreak.jobs.queue import JobContext
from tiebreak.projects.models import Project

# The most prompts that a strategy encodes at each refit. Past that, all prompts count as unlike.
MAX_ENCODED = {"diversity": 200_000, "hybrid": 5_000}
CHARACTERS, DIMENSIONS = 1000, 256
# Candidates scored for each one that is stored.
CANDIDATES_PER_PLACE = 4
SIDES = ("response_a", "response_b")


class _Selector:
    """Applies the mathematics of selection to tables with the ids prompt, response_a and response_b, and votes."""

    def __init__(self, job: JobContext, loaded: LoadedVotes, weights: Floats) -> None:
        self.job, self.loaded, self.weights = job, loaded, weights
        self.options = SelectionOptions.of(job.project)
        # New with each vote, so that ties are broken afresh, yet the same for the same data.
        self.seed = len(loaded.votes)

    def is_loaded(self, table: Table) -> Bools:
        """Tell which rows were there when the votes were loaded. A later import has booked another refit."""
        responses = self.loaded.response_ids
        return np.isin(table["response_a"], responses) & np.isin(table["response_b"], responses)

    def prioritise(self, table: Table, batch: int) -> Priorities:
        loaded, options = self.loaded, self.options
        a, b = (np.searchsorted(loaded.response_ids, table[side]) for side in SIDES)
        candidates = Candidates(
            prompt=np.searchsorted(loaded.prompt_ids, table["prompt"]),
            response_a=a,
            response_b=b,
            model_a=loaded.response_models[a],
            model_b=loaded.response_models[b],
            votes=table["votes"],
            prior_log_odds=None if options.strategy == "random" else self._prior_log_odds(table),
        )
        return prioritise(
            loaded.votes,
            self.weights,
            candidates,
            strategy=options.strategy,
            random_share=options.random_share,
            seed=self.seed,
            batch=batch,
            vectors=self.vectors,
            draw=table.get("draw"),
        )

    def _prior_log_odds(self, table: Table) -> Floats | None:
        ids, places = np.unique(np.concatenate([table["response_a"], table["response_b"]]), return_inverse=True)
        rewards = prior_rewards(self.job.project, ids)
        if rewards is None:
            return None
        a, b = np.split(np.asarray(rewards, np.float64)[places], 2)
        return a - b

    @cached_property
    def vectors(self) -> Vectors | None:
        """Encode the prompts, always lexically, so that a refit never waits for a download."""
        ids = self.loaded.prompt_ids
        if not 1 < len(ids) <= MAX_ENCODED.get(self.options.strategy, 0):
            return None
        vectors, encoder = np.zeros((len(ids), DIMENSIONS), np.float32), load_encoder(pin(LEXICAL))
        for start in range(0, len(ids), bulk.CHUNK):
            self.job.progress(start, len(ids), "Encoding the prompts")
            chunk = Prompt.objects.filter(pk__in=ids[start : start + bulk.CHUNK].tolist()).order_by("pk")
            full = encoder.encode(list(chunk.values_list(Left("text", CHARACTERS), flat=True)))
            # Folding a hashed vector is hashing into fewer buckets.
            vectors[start : start + len(full)] = full.reshape(len(full), -1, DIMENSIONS).sum(axis=1)
        return vectors


def refresh_queue(job: JobContext, loaded: LoadedVotes, trust: Assessment) -> None:
    """Set how many votes each comparison wants, and the order of asking. The caller holds the refit lock."""
    job.progress(0, None, "Choosing what to ask next")
    budget.reconcile(job.project)
    selector = _Selector(job, loaded, trust.weights)
    settle_comparisons(job, loaded, trust)
    _draw_from_pools(job, selector)
    _store_batch(job, _choose_batch(job, selector))


def _choose_batch(job: JobContext, selector: _Selector) -> dict[int, tuple[float, str]]:
    """Return the priority and the reason of each comparison in the next batch, by id."""
    columns = {**dict.fromkeys(("prompt", *SIDES, "votes"), np.int64), "priority": np.float64}
    table = read_table(waiting(job.project).exclude(triage=Comparison.Triage.RELEASED), columns)
    # Those with the fewest votes first, and then in the order of the keys: see `learning.judges.sample`.
    raised = dict(waiting(job.project).filter(priority__gt=0).values_list("pk", "key"))
    for at in np.flatnonzero(table["priority"] > 0):
        table["priority"][at] = default_priority(raised.get(table["pk"][at], "f" * 8))
    table["draw"] = table["votes"] - table.pop("priority")
    known = selector.is_loaded(table)
    if not known.any():
        return {}
    table = {name: column[known] for name, column in table.items()}
    found = selector.prioritise(table, selector.options.batch_size)
    return {int(table["pk"][at]): (float(found.priority[at]), REASON_CODES[found.reason[at]]) for at in found.batch}


def _store_batch(job: JobContext, batch: dict[int, tuple[float, str]]) -> None:
    """Write only the batch and the rows that leave it, however long the queue is."""
    rows: list[tuple[Any, ...]] = []
    last = Comparison.objects.filter(project=job.project, priority__gt=0)
    for pk, key, priority, reason in last.values_list("pk", "key", "priority", "queue_reason"):
        if reason == REQUESTED:
            batch.pop(pk, None)
        elif (wanted := batch.pop(pk, (default_priority(key), ""))) != (priority, reason):
            rows.append((*wanted, pk))
    rows += [(*wanted, pk) for pk, wanted in batch.items()]
    # In key order, like every other writer that locks several comparisons.
    for chunk in bulk.chunks(sorted(rows, key=lambda row: row[-1])):
        with bulk.short_write(), job.commit():
            bulk.update(Comparison, ("priority", "queue_reason"), chunk)


def _draw_from_pools(job: JobContext, selector: _Selector) -> None:
    """Store new comparisons from pools, but not during an import, whose hidden rows may have the same keys."""
    if not Prompt.objects.filter(project=job.project, is_pool=True).exists():
        return
    if chosen := _choose_from_pools(job, selector).tolist():
        with suppress(Busy), sole_importer(job.project, give_way):
            for chunk in bulk.chunks(chosen, bulk.CHUNK // 2):
                _store_drawn(job, chunk)


def _choose_from_pools(job: JobContext, selector: _Selector) -> Ints:
    """Return rows (prompt, response, response) that top each pool up to one open comparison per two responses."""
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
    total, open_count = (np.bincount(pool[rows], minlength=len(prompts)) for rows in (old_a, old_a[short]))
    bound = np.minimum(selector.options.pool_depth * size, size * (size - 1) // 2)
    need = np.minimum(size // 2 - open_count, bound - total).clip(0)
    if not need.any():
        return np.zeros((0, 3), np.int64)

    a, b = draw_pairs(pool, CANDIDATES_PER_PLACE * need, selector.seed, (old_a, old_b))
    table: Table = {"prompt": prompts[pool[a]], "response_a": ids[a], "response_b": ids[b], "votes": np.zeros_like(a)}
    order = np.lexsort((-selector.prioritise(table, batch=0).priority, pool[a]))
    grouped = pool[a][order]
    best = order[np.arange(len(order)) - np.searchsorted(grouped, grouped) < need[grouped]]
    return np.stack([table[name][best] for name in ("prompt", *SIDES)], axis=1)


def _store_drawn(job: JobContext, rows: list[list[int]]) -> None:
    responses = Response.objects.filter(pk__in={pk for row in rows for pk in row[1:]})
    keys, new = dict(responses.values_list("pk", "key")), {}
    for prompt, *sides in rows:
        # In the order of the hashes, so that the file's first rows are no likelier to be A.
        a, b = sorted(sides, key=keys.__getitem__)
        key = comparison_key(keys[a], keys[b])
        new[key] = (prompt, a, b)
    for key in Comparison.objects.filter(project=job.project, key__in=list(new)).values_list("key", flat=True):
        del new[key]
    drawn = comparison_rows(new)
    with bulk.short_write(), job.commit():
        # Read afresh: a change of overlap since the refit began has already been through the stored rows.
        overlap = CollectingOptions.of(Project.objects.get(pk=job.project.pk)).overlap
        bulk.insert(Comparison, COMPARISON_COLUMNS, drawn, project=job.project, wanted=overlap)
