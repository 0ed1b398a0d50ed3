"""What votes weigh in a ranking where older ones fade."""

import numpy as np

from learning.loading import LoadedVotes
from learning.ranking.options import RankingOptions
from learning.stats.incremental import decay
from learning.stats.votes import Floats
from tiebreak.projects.models import Project


def newest_vote(loaded: LoadedVotes, weights: Floats) -> float:
    return float(loaded.born[weights > 0].max(initial=0))


def ranking_weights(project: Project, loaded: LoadedVotes, weights: Floats) -> Floats:
    """Ages count back from the newest vote that has weight, so that the ranking does not fade while nobody votes."""
    newest = newest_vote(loaded, weights)
    return weights * decay(np.minimum(loaded.born, newest), newest, RankingOptions.of(project).half_life)
