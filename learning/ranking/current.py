"""A leaderboard on all the votes so far, however long that takes."""

from typing import Any

import numpy as np

from annotations import ledger
from annotations.vocabulary import CATEGORIES
from learning.loading import LoadedVotes, load_votes
from learning.plots.heatmap import MAX_MODELS
from learning.ranking.fading import ranking_weights
from learning.ranking.history import current_fit
from learning.ranking.query import Query
from learning.ranking.reports import stored_report
from learning.ranking.styles import load_styles
from learning.stats.leaderboard import fit_ranking
from learning.stats.omissions import account_for
from learning.stats.standings import empty_board
from learning.stats.votes import VOTE, Bools, Floats
from learning.trust.assessing import assess_project
from tiebreak.errors import BadInput
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.text import shorten

NAMES_LISTED = 20


def current_report(project: Project, query: Query, progress: Progress = silent) -> dict[str, Any]:
    """A `Leaderboard` with `stale`, and `matchup` and `win_rates` if asked for. Never stale, and stores no fit."""
    CATEGORIES.check(project, query.category, field="category")
    if query.is_stored and (fit := current_fit(project)) and (report := stored_report(fit, query, stale=False)):
        return report
    loaded = load_votes(project, progress)
    votes, trust = loaded.votes, assess_project(project, loaded, progress)
    chosen, note, undated = _choose(project, loaded, query)
    if note:
        return {**empty_board(note), "stale": False}
    asked, omitted = votes.take(chosen), trust.omitted[chosen]
    if query.plain:
        chosen = chosen & trust.evidence
    weights, votes = ranking_weights(project, loaded, trust.weights * chosen)[chosen], votes.take(chosen)
    style = None
    if query.style_control:
        style = load_styles(project, loaded.response_ids, np.union1d(votes.response_a, votes.response_b), progress)
    progress(0, None, "Ranking the models")
    ranking = fit_ranking(votes, weights, plain=query.plain, style=style)
    board = account_for(ranking.board(), asked, omitted, plain=query.plain)
    report = {**board, "stale": False}
    if undated:
        report["warnings"] = [undated, *board["warnings"]]
    if query.a and board["models"]:
        names = tuple(model["name"] for model in board["models"])
        for field, name in (("a", query.a), ("b", query.b)):
            if name not in names:
                raise BadInput(f"No model {shorten(name)!r} is on this leaderboard: {_listed(names)}.", field=field)
        report["matchup"] = ranking.matchup(query.a, query.b)
    if query.win_rates and board["models"]:
        report["win_rates"] = ranking.win_rates(MAX_MODELS)
    return report


def _choose(project: Project, loaded: LoadedVotes, query: Query) -> tuple[Bools, str, str]:
    """Return the votes that the query is about, why there are none if so, and a warning about undated votes."""
    votes = loaded.votes
    chosen, undated = np.ones(len(votes), np.bool_), ""
    if query.category:
        chosen = votes.in_category(query.category)
        if not chosen.any():
            return chosen, f"No vote is in the category {shorten(query.category)!r} yet.", ""
    if (query.since or query.until) and len(votes):
        (start, end), times, is_vote = query.period, _times(project, loaded), votes.purpose == VOTE
        if count := int(votes.count[chosen & is_vote & np.isnan(times)].sum()):
            undated = f"Votes that were imported without a time are in no period, and are left out: {count:,}."
        chosen = chosen & (times >= start) & (times <= end)
        if not (chosen & is_vote).any():
            return chosen, f"No vote was cast in that period. {undated}".strip(), ""
    return chosen, "", undated


def _times(project: Project, loaded: LoadedVotes) -> Floats:
    """Return the time that places each answer in a period, or NaN if it is in none."""
    times, ruled = loaded.votes.time.copy(), ledger.ruling_times(project, by="pk")
    for at in np.flatnonzero(np.isin(loaded.judgment_ids, list(ruled))):
        moment = ruled[int(loaded.judgment_ids[at])]
        times[at] = moment.timestamp() if moment else np.nan
    return times


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names[:NAMES_LISTED]) + (", …" if names[NAMES_LISTED:] else "")
