"""The part of a refit that lets judges settle the easy comparisons, and leaves the rest to people."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from annotations import demand, ledger
from annotations.models import Comparison
from annotations.models.comparisons import REQUESTED, default_priority
from annotations.votes import STRONGEST
from learning.options import JudgeOptions, SelectionOptions
from learning.refit.load import LoadedVotes
from learning.stats.consensus import Consensus, find_consensus, in_voted_pool
from learning.stats.judges.panel import Panel, judge_votes
from learning.stats.judges.settling import Rule, find_rule
from learning.stats.trust.assessment import Assessment
from learning.stats.votes import Floats, Ints, sum_by
from tiebreak.db import bulk
from tiebreak.jobs.queue import JobContext

SETTLED, UNSURE, RELEASED = Comparison.Triage.values
# Whatever the setting `random_share`, this share of the comparisons is left to people, to keep the judges tested.
LEAST_SAMPLE = 0.05


def judges_rule(loaded: LoadedVotes, trust: Assessment, agreement: float) -> tuple[Panel, Rule | None]:
    votes = loaded.votes
    weight = votes.trusted_counts(trust.weights) * ~loaded.on_gold
    panel = Panel.of(votes, votes.hard_labels(), weight, trust.omitted * ~loaded.on_gold)
    # By content, so that the order of the imports cannot matter. Twins, which share their texts, stay together.
    hashes = loaded.texts[votes.response_a[panel.row]] + loaded.texts[votes.response_b[panel.row]]
    textless = np.isnan(votes.length_a[panel.row])
    return panel, find_rule(votes, panel, np.where(textless, panel.cluster, hashes), agreement)


def settle_by_judges(job: JobContext, loaded: LoadedVotes, trust: Assessment) -> Consensus | None:
    """Store what becomes of each judged comparison, and return the model-labelled pairs. It needs the refit lock."""
    agreement = JudgeOptions.of(job.project).settle_agreement
    panel, rule = judges_rule(loaded, trust, agreement) if agreement else (None, None)
    if panel is None or rule is None:
        _store_triage(job, {})
        return None
    job.progress(0, None, "Letting judges settle the easy comparisons")
    ids = loaded.comparison_ids[loaded.votes.comparison[panel.row]]
    states = np.where(rule.settled, SETTLED, UNSURE)
    settled = _store_triage(job, dict(zip(ids[rule.covered].tolist(), states[rule.covered].tolist(), strict=True)))
    entries = np.flatnonzero(np.isin(ids, settled))
    return _pairs(loaded, trust, panel.row[entries], rule.lead[entries], agreement)


def _store_triage(job: JobContext, proposed: dict[int, str]) -> list[int]:
    """Give the comparisons that wait for a first vote their proposed states, and return those that are settled."""
    project, moves, settled = job.project, defaultdict[tuple[int, str], list[int]](list), []
    share = max(SelectionOptions.of(project).random_share, LEAST_SAMPLE)
    comparisons = Comparison.objects.filter(project=project)
    rows = (comparisons if proposed else comparisons.exclude(triage="")).annotate(ruled=ledger.has_ruling("pk"))
    for page in bulk.pages(rows, "key", "votes", "ruled", "queue_reason", "triage"):
        for pk, key, votes, ruled, queue_reason, before in page:
            is_open = not (votes or ruled or queue_reason == REQUESTED or -default_priority(key) < share)
            if is_open and pk in proposed:
                after = proposed[pk]
            else:
                # The rest of an escalated comparison's votes come for the same reason as its first.
                after = UNSURE if votes and before == UNSURE else before and RELEASED
            settled += [pk] * (after == SETTLED)
            if after != before:
                moves[votes, after].append(pk)
    for (votes, after), keys in moves.items():
        for chunk in bulk.chunks(keys, 500):
            with bulk.short_write(), job.commit():
                # A vote since they were read has queued another refit.
                comparisons.filter(pk__in=chunk, votes=votes).update(triage=after)
                demand.reset_wanted(project, comparisons.filter(pk__in=chunk))
    return settled


def _pairs(loaded: LoadedVotes, trust: Assessment, rows: Ints, lead: Floats, agreement: float) -> Consensus:
    """Make a pair of the comparison of each of these judges' votes, unless people have voted on the same two texts."""
    votes = loaded.votes
    free = ~in_voted_pool(votes, loaded.texts, trust.weights > 0)[rows]
    strength = np.sign(lead) * np.ceil(STRONGEST * np.abs(lead))
    labels = replace(votes.take(rows), preference=strength.astype(np.int8), confidence=np.full(len(rows), np.nan))
    found = find_consensus(labels.take(free), loaded.texts)
    cast = sum_by(votes.comparison, votes.count * judge_votes(votes, trust.omitted), 0).astype(np.int64)
    return replace(found, probability=np.full(len(found), agreement), votes=cast[found.comparison])
