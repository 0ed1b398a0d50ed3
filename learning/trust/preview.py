"""What excluding some annotators would change. It takes the refit's steps with and without them, and writes nothing."""

from collections.abc import Collection
from typing import Any

import numpy as np
from django.db.models import F, OuterRef, Subquery

from annotations import ledger
from annotations.curation import versions_stopped
from annotations.models import Comparison
from learning.refit.fit import assess_project, find_pairs, ranking_weights
from learning.refit.load import LoadedVotes, load_votes
from learning.stats.consensus import Consensus
from learning.stats.ranking.leaderboard import rank_models
from learning.stats.ranking.standings import compare_boards, moved
from learning.stats.votes import Ints
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.text import shorten

EXAMPLES = 3


def preview_exclusion(project: Project, annotators: Collection[int], progress: Progress = silent) -> dict[str, Any]:
    """Compare the pairs and ranks. Trust is fitted again, since the others are judged against those who remain."""
    loaded = load_votes(project, progress)
    votes = loaded.votes
    now, then = (assess_project(project, loaded, progress, excluding=out) for out in ((), annotators))
    progress(0, None, "Comparing pairs and ranks")
    before, after = (find_pairs(loaded, trust.weights) for trust in (now, then))
    models = compare_boards(*(rank_models(votes, ranking_weights(project, loaded, one.weights)) for one in (now, then)))
    return {
        "votes": int(votes.count[now.evidence & ~then.evidence].sum()),
        "pairs_before": len(before),
        "pairs_after": len(after),
        **_pair_changes(loaded, before, after),
        "reopened": _count_reopened(project, annotators),
        "ranks_moved": len(moved(models)),
        "models": models,
        "notes": versions_stopped(project, annotators) if project.versions.exists() else [],
    }


def _pair_changes(loaded: LoadedVotes, before: Consensus, after: Consensus) -> dict[str, Any]:
    """Find the flipped, lost and gained pairs. They are matched by prompt and texts, as their votes are pooled."""
    prompts = np.zeros(len(loaded.comparison_ids), np.int64)
    prompts[loaded.votes.comparison] = loaded.votes.prompt
    texts = loaded.texts
    keys = [
        np.column_stack([prompts[one.comparison], np.sort(texts[np.column_stack([one.chosen, one.rejected])])])
        for one in (before, after)
    ]
    pools = np.unique(np.concatenate(keys), axis=0, return_inverse=True)[1].ravel()
    _, old, new = np.intersect1d(pools[: len(before)], pools[len(before) :], assume_unique=True, return_indices=True)
    return {
        "flipped": _describe(loaded, after, new[texts[before.chosen[old]] != texts[after.chosen[new]]]),
        "lost": _describe(loaded, before, np.setdiff1d(np.arange(len(before)), old)),
        "gained": _describe(loaded, after, np.setdiff1d(np.arange(len(after)), new)),
    }


def _describe(loaded: LoadedVotes, pairs: Consensus, places: Ints) -> dict[str, Any]:
    """Count the pairs at `places`, and give the surest as examples."""
    surest = places[np.argsort(-pairs.probability[places], kind="stable")[:EXAMPLES]]
    keys = loaded.comparison_ids[pairs.comparison[surest]].tolist()
    comparisons = Comparison.objects.select_related("prompt", "response_a", "response_b").in_bulk(keys)
    examples = []
    for pk, winner in zip(keys, loaded.response_ids[pairs.chosen[surest]].tolist(), strict=True):
        one = comparisons[pk]
        sides = [one.response_a, one.response_b]
        chosen, rejected = (side.model or shorten(side, 40) for side in sides[:: 1 if sides[0].pk == winner else -1])
        examples.append({"comparison": pk, "prompt": str(one.prompt), "chosen": chosen, "rejected": rejected})
    return {"count": len(places), "examples": examples}


def _count_reopened(project: Project, annotators: Collection[int]) -> int:
    theirs = ledger.counted(project).filter(annotator__in=annotators)
    on_each = theirs.filter(comparison=OuterRef("pk")).values("comparison")
    lost = on_each.annotate(total=ledger.places_filled()).values("total")
    full = Comparison.objects.filter(pk__in=theirs.values("comparison"), votes__gte=F("wanted"))
    return full.filter(wanted__gt=F("votes") - Subquery(lost)).count()
