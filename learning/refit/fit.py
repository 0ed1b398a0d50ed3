"""The second step of a refit: from loaded votes to trust, preference pairs and ranking weights. It writes nothing.

Leaderboards on demand, previews and the trained models take the same steps, so that all rest on the same votes.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from annotations.ledger import judges, left_out
from annotations.models import Annotator
from learning.options import RankingOptions, TrustOptions
from learning.refit.load import LoadedVotes
from learning.stats.consensus import Consensus, find_consensus
from learning.stats.criteria import Weighed, with_trust
from learning.stats.ranking.incremental import decay
from learning.stats.trust.assessment import Assessment, Decisions, assess
from learning.stats.votes import UNKNOWN, Floats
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


def weigh_criterion(project: Project, loaded: LoadedVotes, trust: Assessment, name: str) -> tuple[LoadedVotes, Weighed]:
    """Return the votes as answers to a criterion, or to the overall question if `name` is empty, and their weights."""
    votes, weighed = with_trust(loaded.votes, loaded.answers, name, trust, TrustOptions.of(project).rules)
    return replace(loaded, votes=votes), weighed


def find_criterion_pairs(project: Project, loaded: LoadedVotes, trust: Assessment) -> dict[str, Consensus]:
    """Return each criterion's pairs. Gold answers the overall question and must lift no veto, so it plays no part."""
    if loaded.answers.preferences:
        loaded = replace(loaded, votes=replace(loaded.votes, truth=np.full(len(loaded.votes), UNKNOWN, np.int8)))
    weighed = {name: weigh_criterion(project, loaded, trust, name) for name in loaded.answers.preferences}
    return {name: find_consensus(one.votes, one.texts, found.weights) for name, (one, found) in weighed.items()}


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
