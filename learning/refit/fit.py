"""The second step of a refit: from loaded votes to trust, preference pairs and ranking weights. It writes nothing.

Leaderboards on demand, previews and the trained models take the same steps, so that all rest on the same votes.
"""

from collections.abc import Collection

import numpy as np

from annotations.ledger import judges, left_out
from annotations.models import Annotator
from learning.options import RankingOptions, TrustOptions
from learning.refit.load import LoadedVotes
from learning.stats.consensus import Consensus, find_consensus
from learning.stats.ranking.incremental import decay
from learning.stats.trust.assessment import Assessment, Decisions, assess
from learning.stats.votes import Floats
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project


def assess_project(
    project: Project, loaded: LoadedVotes, progress: Progress = silent, *, excluding: Collection[int] = ()
) -> Assessment:
    """Run the trust model under the project's settings and its curators' decisions.

    `excluding` holds the ids of further annotators to treat as excluded, to see what would change.
    """
    ids = loaded.annotator_ids
    everyone = Annotator.objects.filter(project=project)
    fixed = dict.fromkeys(everyone.filter(status=Annotator.Status.TRUSTED).values_list("pk", flat=True), 1.0)
    fixed |= {pk: weight for pk, weight in everyone.values_list("pk", "fixed_weight") if weight is not None}
    decisions = Decisions(
        heard=~np.isin(ids, [*left_out(project).values_list("pk", flat=True), *excluding]),
        weight=np.array([fixed.get(pk, np.nan) for pk in ids.tolist()], np.float64),
        judges=np.isin(ids, list(judges(project).values_list("pk", flat=True))),
    )
    rules = TrustOptions.of(project).rules
    return assess(loaded.votes, rules, decisions, lambda done: progress(done, None, f"Fitting trust: round {done + 1}"))


def find_pairs(loaded: LoadedVotes, weights: Floats) -> Consensus:
    """Return the preference pairs that the weighted votes support. Gold comparisons make none."""
    return find_consensus(loaded.votes, loaded.texts, weights * ~loaded.on_gold)


def newest_vote_time(loaded: LoadedVotes, weights: Floats) -> float:
    return float(loaded.decay_start[weights > 0].max(initial=0))


def ranking_weights(project: Project, loaded: LoadedVotes, weights: Floats) -> Floats:
    """Return `weights` with older votes decayed, if the project streams.

    Ages count back from the newest vote that has weight, so that the ranking does not fade while nobody votes.
    """
    newest = newest_vote_time(loaded, weights)
    return weights * decay(np.minimum(loaded.decay_start, newest), newest, RankingOptions.of(project).half_life)
