"""Adaptive overlap: a comparison wants more votes until they settle it.

This is decided after each vote, and again at each refit, when trust has moved.
"""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from django.dispatch import receiver

from annotations import ledger
from annotations.changes import vote_cast
from annotations.models import Comparison, Judgment
from annotations.options import CollectingOptions
from annotations.votes import Purpose
from learning.options import TrustOptions
from learning.stats.consensus import is_settled, settle, wants_vote
from learning.stats.votes import sum_by
from learning.tables import read_table
from tiebreak.db import bulk
from tiebreak.jobs.queue import JobContext
from tiebreak.projects.models import Project

if TYPE_CHECKING:
    from learning.refit.load import LoadedVotes
    from learning.stats.trust.assessment import Assessment


@receiver(vote_cast)
def decide_after_vote(project: Project, judgment: Judgment, **signal: Any) -> None:
    """Set how many votes the comparison wants. It runs in the vote's transaction, which holds its lock."""
    options = CollectingOptions.of(project)
    if options.ceiling == options.overlap or judgment.purpose != Purpose.VOTE:
        return
    if judgment.annotator is None or not ledger.is_heard(judgment.annotator):
        return
    row = Comparison.with_hidden.filter(pk=judgment.comparison_id)
    votes, before = row.values_list("votes", "wanted").get()
    # Gold and ruled comparisons want none, and stay so.
    if not before or votes < options.overlap:
        return
    enough = votes >= options.ceiling or _is_settled(project, judgment.comparison_id, options.consensus_probability)
    wanted = min(votes, options.ceiling) if enough else votes + 1
    if wanted != before:
        row.update(wanted=wanted)


def _is_settled(project: Project, comparison: int, probability: float) -> bool:
    """Tell whether a comparison's votes settle it, at the weights of the last refit."""
    classes = ledger.training_classes(project)
    unknown = None if TrustOptions.of(project).trust_model else 1.0
    votes = ledger.counted(project).filter(comparison=comparison)
    columns = ("preference", "count", "quality", "annotator", "annotator__profile__weight")
    preferences: list[int] = []
    weights: list[Any] = []
    for preference, count, quality, voter, weight in votes.values_list(*columns):
        # As in the refit, an anonymous vote counts in full.
        known = 1.0 if voter is None else unknown if weight is None else weight
        preferences += [preference] * count
        weights += [known if quality in classes else 0.0] * count
    return is_settled(preferences, weights, probability)


def settle_comparisons(job: JobContext, loaded: "LoadedVotes", trust: "Assessment") -> None:
    """Set how many votes each comparison wants, at the weights of the refit under way."""
    # Read afresh, since a change of settings since the refit began has already been through the rows.
    options = CollectingOptions.of(Project.objects.get(pk=job.project.pk))
    if options.ceiling == options.overlap:
        _reset_to_fixed(job, options.overlap)
        return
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
    for (count, before, after), keys in moves.items():
        for chunk in bulk.chunks(keys):
            with bulk.short_write(), job.commit():
                # A vote or a ruling since the load has decided on newer facts, and stands.
                Comparison.objects.filter(pk__in=chunk, votes=count, wanted=before).update(wanted=after)


def _reset_to_fixed(job: JobContext, overlap: int) -> None:
    """Mend the rows that a vote or a refit left at another number, because it was under way as settings changed."""
    stray = Comparison.objects.filter(project=job.project).exclude(wanted__in=(0, overlap))
    for page in bulk.pages(stray):
        with bulk.short_write(), job.commit():
            stray.filter(pk__in=[pk for (pk,) in page]).update(wanted=overlap)
