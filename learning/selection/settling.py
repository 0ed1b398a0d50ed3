"""Adaptive overlap for a whole project, at the weights of the refit under way."""

from collections import defaultdict

import numpy as np

from annotations.models import Comparison
from annotations.options import CollectingOptions
from learning.columns import read_table
from learning.loading import LoadedVotes
from learning.stats.stopping import settle, wants_vote
from learning.stats.trust.assessment import Assessment
from learning.stats.votes import sum_by
from tiebreak import bulk
from tiebreak.jobs.context import JobContext
from tiebreak.projects.models import Project


def settle_comparisons(job: JobContext, loaded: LoadedVotes, trust: Assessment) -> int:
    """Set the votes wanted where they differ, and return on how many comparisons they did."""
    # Read afresh, since a change of settings since the refit began has already been through the rows.
    options = CollectingOptions.of(Project.objects.get(pk=job.project.pk))
    if options.ceiling == options.overlap:
        return _level(job, options.overlap)
    votes, size = loaded.votes, len(loaded.comparison_ids)
    cast = sum_by(votes.comparison, votes.count * trust.counted, size).astype(np.int64)
    heard = np.flatnonzero(trust.counted & (cast[votes.comparison] < options.ceiling))
    each = np.repeat(heard, votes.count[heard])
    settled = settle(
        votes.comparison[each], votes.preference[each], trust.weights[each], size, options.consensus_probability
    ).settled
    wanted = (cast + wants_vote(cast, settled, options.overlap, options.ceiling)).clip(options.overlap, options.ceiling)

    stored = read_table(Comparison.objects.filter(project=job.project, wanted__gt=0), {"wanted": np.int64})
    ids, ours, theirs = np.intersect1d(loaded.comparison_ids, stored["pk"], assume_unique=True, return_indices=True)
    table = np.stack([ids, cast[ours], stored["wanted"][theirs], wanted[ours]], axis=1)
    moves: defaultdict[tuple[int, int, int], list[int]] = defaultdict(list)
    for pk, count, before, after in table[table[:, 2] != table[:, 3]].tolist():
        moves[count, before, after].append(pk)
    changed = 0
    for (count, before, after), keys in moves.items():
        for chunk in bulk.chunks(keys):
            with bulk.short_write(), job.commit():
                # A vote or a ruling since the load has decided on newer facts, and stands.
                unmoved = Comparison.objects.filter(pk__in=chunk, votes=count, wanted=before)
                changed += unmoved.update(wanted=after)
    return changed


def _level(job: JobContext, overlap: int) -> int:
    """A vote or a refit that was under way as the settings changed may have left another number."""
    stray, changed = Comparison.objects.filter(project=job.project).exclude(wanted__in=(0, overlap)), 0
    for page in bulk.pages(stray):
        with bulk.short_write(), job.commit():
            changed += stray.filter(pk__in=[pk for (pk,) in page]).update(wanted=overlap)
    return changed
