"""The leaderboard that the command and the API give."""

import numpy as np

from learning.loading import load_votes
from learning.ranking.history import current_fit
from learning.stats.leaderboard import rank_models
from learning.stats.standings import Leaderboard
from learning.trust.assessing import assess_project
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.text import shorten

CATEGORIES_NAMED = 20


def current_leaderboard(
    project: Project, *, plain: bool = False, category: str = "", progress: Progress = silent
) -> Leaderboard:
    """Never stale: what the last fit cannot answer is worked out from the votes. Writes nothing."""
    if not category and (fit := current_fit(project)):
        stored: Leaderboard = fit.plain_leaderboard if plain else fit.leaderboard
        return stored
    loaded = load_votes(project, progress)
    votes, trust = loaded.votes, assess_project(project, loaded, progress)
    chosen = trust.counted if plain else np.ones(len(votes), np.bool_)
    if category and len(votes):
        if category not in votes.categories:
            return Leaderboard(votes=0, models=[], note=_no_such_category(category, votes.categories))
        chosen = chosen & votes.in_category(category)
    return rank_models(votes.take(chosen), trust.weights[chosen], plain=plain)


def _no_such_category(category: str, known: tuple[str, ...]) -> str:
    names = ", ".join(known[:CATEGORIES_NAMED]) + (", …" if known[CATEGORIES_NAMED:] else "")
    others = f"The categories are: {names}." if known else "No vote has a category."
    return f"No vote is in the category {shorten(category)!r}. {others}"
