"""Ranks a slice of a project's votes afresh, such as a category or a period. It stores no fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from annotations import ledger
from annotations.models import Response
from annotations.slices import parse_where
from annotations.stored_slices import ProjectSlicer
from learning.ranking.models import Style
from learning.refit.fit import assess_project, ranking_weights, weigh_criterion
from learning.refit.load import LoadedVotes, load_votes
from learning.stats.criteria import on_criterion
from learning.stats.judges.assistance import rank_with_judges
from learning.stats.ranking.games import FEATURES, style_features
from learning.stats.ranking.leaderboard import Ranking, rank_weighed
from learning.stats.ranking.slices import NO_VOTE_PASSES, Slices
from learning.stats.ranking.standings import Leaderboard, empty_board
from learning.stats.votes import VOTE, Bools, Floats, Ints
from learning.tables import read_table
from tiebreak.db import bulk
from tiebreak.db.locks import exclusive
from tiebreak.progress import Progress
from tiebreak.projects.models import Project
from tiebreak.text import shorten

TEXTS_AT_ONCE = 500
# A start and an end in seconds since 1970, both included.
Period = tuple[float, float]


def rank_slice(
    project: Project,
    progress: Progress,
    *,
    criterion: str,
    category: str,
    period: Period | None,
    where: Sequence[str],
    by: Sequence[str],
    versus: Sequence[str],
    plain: bool,
    style_control: bool,
    with_judges: bool,
) -> tuple[Ranking, Leaderboard, list[dict[str, Any]]]:
    """Return the ranking, its board and those of the slices `by`. Trust is fitted on all votes, whatever the slice."""
    loaded = load_votes(project, progress)
    slices = Slices(ProjectSlicer(project, loaded.judgment_ids), loaded.judgment_ids, parse_where(where), by)
    overall = loaded
    if criterion:
        loaded = replace(loaded, votes=on_criterion(loaded.votes, loaded.answers.on(criterion)))
        if not (loaded.votes.purpose == VOTE).any():
            return Ranking(why := f"No vote answers {criterion} yet."), empty_board(why), []
    slices.chosen, why_empty, undated = _choose(project, loaded, slices.chosen, category, period)
    if why_empty:
        return Ranking(why_empty), empty_board(why_empty), []
    votes, (_, trust) = (
        loaded.votes,
        weigh_criterion(project, overall, assess_project(project, overall, progress), criterion),
    )
    style = None
    if style_control:
        needed = np.union1d(votes.response_a[slices.chosen], votes.response_b[slices.chosen])
        style = _load_styles(project, loaded.response_ids, needed, progress)

    def rank_votes(positions: Ints) -> tuple[Ranking, Leaderboard]:
        progress(0, None, "Ranking the models")
        weights = np.zeros(len(votes))
        weights[positions] = (trust.evidence if plain else trust.weights)[positions]
        weights = (weights if plain else ranking_weights(project, loaded, weights))[positions]
        rank = rank_with_judges if with_judges else rank_weighed
        return rank(votes.take(positions), weights, trust.omitted[positions], plain=plain, style=style)

    ranking, board = rank_votes(np.flatnonzero(slices.chosen))
    if undated:
        board["warnings"] = [undated, *board["warnings"]]
    return ranking, board, list(slices.boards(rank_votes, versus))


def _choose(
    project: Project, loaded: LoadedVotes, chosen: Bools, category: str, period: Period | None
) -> tuple[Bools, str, str]:
    """Narrow the `chosen` votes. Returns them, why there are none if so, and a warning about undated votes."""
    votes, undated = loaded.votes, ""
    if category:
        if not (has_it := votes.in_category(category)).any():
            return has_it, f"No vote is in the category {shorten(category)!r} yet.", ""
        chosen = chosen & has_it
    if len(votes) and not chosen.any():
        return chosen, NO_VOTE_PASSES, ""
    if period and len(votes):
        (start, end), times, is_vote = period, _times(project, loaded), votes.purpose == VOTE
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


def _load_styles(project: Project, response_ids: Ints, needed: Ints, progress: Progress) -> Floats:
    """Return (responses, FEATURES) for the ascending `response_ids`, with NaN where a response has no text.

    A text is read only the first time that it is `needed`, and its counts are stored. Until then, its row is NaN too.
    """
    styles = np.full((len(response_ids), len(FEATURES)), np.nan)
    with exclusive(f"styles {project.pk}", lambda: progress(0, None, "Waiting for the styles")):
        known = read_table(Style.objects.filter(project=project), dict.fromkeys(FEATURES, np.float64))
        _, places, rows = np.intersect1d(response_ids, known["pk"], assume_unique=True, return_indices=True)
        styles[places] = np.column_stack([known[name][rows] for name in FEATURES])
        missing = response_ids[np.setdiff1d(needed, places)].tolist()
        for number, keys in enumerate(bulk.chunks(missing, TEXTS_AT_ONCE)):
            progress(number * TEXTS_AT_ONCE, len(missing), "Counting lists, headers and bold")
            texts = dict(Response.objects.filter(pk__in=keys, has_text=True).values_list("pk", "text"))
            if texts:
                counts = style_features(list(texts.values()))
                styles[np.searchsorted(response_ids, list(texts))] = counts
                new = np.column_stack([counts.astype(np.int64), list(texts)]).tolist()
                with bulk.short_write():
                    bulk.insert(Style, [*FEATURES, "response"], new, project=project)
    return styles
