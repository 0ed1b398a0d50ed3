"""The labels that judge models settled, as the reward model reads them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from annotations import ledger
from annotations.models import PreferencePair
from learning.stats.votes import UNKNOWN, Bools, Ints, Votes, positions, sum_by
from learning.tables import read_table
from tiebreak.projects.models import Project

if TYPE_CHECKING:
    from learning.refit.load import LoadedVotes


@dataclass(frozen=True, eq=False)
class JudgeVotes:
    """Judges' votes on the prompts of a data set's examples. Each array is (votes,)."""

    judgment: Ints  # primary keys, as are `judge`
    judge: Ints
    prompt: Ints  # the examples' hash
    settling: Bools  # it is behind a model-labelled example


def settled_labels(project: Project, loaded: "LoadedVotes", by_judges: Bools) -> tuple[Votes, Bools]:
    """Return the votes with one judge's vote on each settled comparison turned into its label, and mark those.

    A label is as strong as its pair's margin. One whose votes have changed since the refit is left out, so that no
    version learns from a vote that is missing from its lineage.
    """
    votes = loaded.votes
    stored = PreferencePair.objects.filter(
        project=project, comparison__in=ledger.settling(project).values("comparison")
    )
    pairs = read_table(stored, {"chosen": np.int64, "margin": np.float64, "votes": np.int64})
    rows = np.flatnonzero(by_judges)
    comparisons, first, place = np.unique(votes.comparison[rows], return_index=True, return_inverse=True)
    pair = positions(pairs["pk"], loaded.comparison_ids[comparisons])
    current = (pair != UNKNOWN) & (np.append(pairs["votes"], 0)[pair] == sum_by(place, votes.count[rows], 0))
    rows, pair = rows[first[current]], pair[current]
    side = np.where(loaded.response_ids[votes.response_a[rows]] == pairs["chosen"][pair], 1, -1)
    preference, is_label = votes.preference.copy(), np.zeros(len(votes), np.bool_)
    preference[rows], is_label[rows] = side * np.ceil(pairs["margin"][pair]), True
    return replace(votes, preference=preference), is_label


def votes_behind(loaded: "LoadedVotes", by_judges: Bools, pooled: Votes, hashes: Ints, settled: Bools) -> JudgeVotes:
    """Find the judges' votes on the prompts of the `pooled` votes. `hashes` and `settled` have an entry for each."""
    votes = loaded.votes
    of_prompt, of_comparison = (np.full(len(ids) + 1, UNKNOWN) for ids in (loaded.prompt_ids, loaded.comparison_ids))
    of_prompt[pooled.prompt], of_comparison[pooled.comparison] = hashes, hashes
    of_prompt[UNKNOWN] = UNKNOWN
    prompt = np.where(
        of_comparison[votes.comparison] == UNKNOWN, of_prompt[votes.prompt], of_comparison[votes.comparison]
    )
    kept = by_judges & (prompt != UNKNOWN)
    settling = np.isin(votes.comparison[kept], pooled.comparison[settled])
    return JudgeVotes(loaded.judgment_ids[kept], loaded.annotator_ids[votes.annotator[kept]], prompt[kept], settling)
