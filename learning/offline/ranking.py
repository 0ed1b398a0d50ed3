"""`learning.rank`: from a vote log to a leaderboard and its annotators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from annotations.slices import parse_where
from learning.offline.log import USED, open_log
from learning.offline.rich_log import LogSlicer, Study
from learning.stats.criteria import with_trust
from learning.stats.ranking.games import FEATURES, style_features
from learning.stats.ranking.leaderboard import Ranking, add_omissions, fit_ranking, rank_weighed
from learning.stats.ranking.slices import NO_VOTE_PASSES, Slices
from learning.stats.ranking.standings import Leaderboard, empty_board
from learning.stats.trust.rules import Rules
from learning.stats.votes import Floats, Ints
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Hints
from tiebreak.progress import Progress, silent

if TYPE_CHECKING:
    from learning.stats.trust.assessment import Assessment

COLUMNS = (*USED, "category", "metadata")


@dataclass(frozen=True)
class RankedLog:
    ranking: Ranking
    board: Leaderboard
    annotators: list[dict[str, Any]]
    # The column that each field was read from.
    columns: dict[str, str]
    notes: list[str]
    # None unless they were asked for.
    slices: list[dict[str, Any]] | None = None
    criterion: str = ""

    def report(self) -> dict[str, Any]:
        slices: dict[str, Any] = {} if self.slices is None else {"slices": self.slices}
        slices |= {"criterion": self.criterion} if self.criterion else {}
        return {**self.board, **slices, "annotators": self.annotators, "columns": self.columns, "notes": self.notes}


def rank(
    data: Any = None,
    /,
    *,
    plain: bool = False,
    style_control: bool = False,
    with_judges: bool = False,
    criterion: str = "",
    where: str | Sequence[str] | Mapping[str, Any] = (),
    by: str | Sequence[str] = (),
    mapping: Mapping[str, str] | None = None,
    winners: str = "",
    scale: str = "",
    vouch: str = "",
    min_seconds: float = Rules.min_seconds,
    **columns: Any,
) -> dict[str, Any]:
    """Rank the models in a vote log with 95% intervals, weighing each annotator by how far they can be trusted.

        rank("votes.csv")
        rank(frame, mapping={"winner": "better"})
        rank("votes.csv", where={"category": ["code", "maths"]}, by="metadata.language")
        rank(model_a=["x", "y"], model_b=["y", "z"], winner=["a", "tie"], plain=True)

    Args:
        data: A path to a file or folder, an Arrow table, a data frame, a dict of columns or a list of rows.
        plain: Count every vote alike, and ties as half wins.
        style_control: Take the effects of length, lists, headers and bold out of the scores. It needs the texts.
        with_judges: Let judge models' votes narrow the intervals of people's. The result gets `judges`.
        criterion: Rank by the answers to this one of the rows' `criteria`, in place of the overall vote.
        where: Rank only the votes with these values: "FIELD=VALUE", a list of those, or a dict of values or lists.
            A field is category, annotator, turns, length or metadata.KEY. Trust is still fitted on all the votes.
        by: A field, or a list of them. The result gets `slices`, each a leaderboard with its `by` and `value`.
        mapping: The column that holds a field, where its name does not say.
        winners: What unusual winners mean, such as "0=a,1=b,2=tie"; or "names" or "sides".
        scale: The numbers that most favour the first and the second response, such as "a=-3,b=3".
        vouch: What an Argilla export leaves unsaid: "submitted", "order" or "all".
        min_seconds: The least time in which a vote on long responses counts, unless its voter has a good record.
        columns: Instead of `data`, equally long lists or arrays: `model_a`, `model_b`, and `winner` or `preference`;
            optionally `prompt`, `annotator`, `count`, `confidence`, `seconds`, `response_a`, `response_b`,
            `category` and `metadata`.

    Returns:
        What `tiebreak rank --json` prints: `models`, best first, each with `name`, `score`, `low`, `high`, `rating`,
        `rank` and `votes`; `annotators`, riskiest first, each with `name`, `votes`, `weight`, `flags` and `reasons`;
        and `votes`, `left_out`, `verdict`, `method`, `warnings` and `notes`, which names the columns that were ignored.

    Raises:
        BadInput: A `ValueError` that names the row and the cause.
    """
    if unknown := [name for name in columns if name not in COLUMNS]:
        raise TypeError(f"rank() has no column or option {unknown[0]!r}. The columns are: {', '.join(COLUMNS)}.")
    columns = {name: column for name, column in columns.items() if column is not None}
    if (data is None) != bool(columns):
        raise TypeError("rank() takes either a path or a table, or columns such as model_a, model_b and winner")
    settings: dict[str, Any] = {"plain": plain, "style_control": style_control, "min_seconds": min_seconds}
    settings["criterion"] = criterion
    settings |= {"with_judges": with_judges, "where": _filters(where), "by": [by] if isinstance(by, str) else by}
    return rank_log(columns or data, Hints(mapping or {}, winners, scale=scale, vouch=vouch), **settings).report()


def _filters(where: str | Sequence[str] | Mapping[str, Any]) -> Sequence[str]:
    if not isinstance(where, Mapping):
        return [where] if isinstance(where, str) else where
    listed = {name: given if isinstance(given, list | tuple | set) else [given] for name, given in where.items()}
    # An empty list is refused, as an empty value is.
    return [f"{name}={value}" for name, given in listed.items() for value in given or [""]]


def rank_log(
    data: Any,
    hints: Hints,
    *,
    plain: bool,
    style_control: bool,
    min_seconds: float,
    with_judges: bool = False,
    criterion: str = "",
    where: Sequence[str] = (),
    by: Sequence[str] = (),
    progress: Progress = silent,
) -> RankedLog:
    """Rank a log as a refit would rank a project into which it was imported."""
    filters = parse_where(where)
    log = open_log(data, hints, progress, fields=[*filters, *by, *["criteria"] * bool(criterion)])
    study = log.study
    slices = Slices(LogSlicer(study), np.arange(len(study.votes)), filters, by)
    criterion = study.find_criterion(criterion)
    trust, annotators = weigh_log(study, min_seconds, progress)
    asked, weighed = study.votes, None
    if trust or with_judges or criterion:
        asked, weighed = with_trust(asked, study.answers, criterion, trust, Rules(min_seconds=min_seconds))
    style = _styles(study) if style_control else None

    def rank_votes(positions: Ints) -> tuple[Ranking, Leaderboard]:
        progress(0, None, "Ranking the models")
        votes = asked if len(positions) == len(asked) else asked.take(positions)
        if weighed is None:
            ranking = fit_ranking(votes, plain=plain, style=style)
            return ranking, add_omissions(ranking.board(), votes, plain=plain)
        from learning.stats.judges.assistance import rank_with_judges

        weights, evidence, omitted = weighed.take(positions)
        # A log of nothing but judges' votes is there to be ranked.
        rank = rank_with_judges if with_judges or study.has_only_judges else rank_weighed
        return rank(votes, evidence.astype(np.float64) if plain else weights, omitted, plain=plain, style=style)

    if filters and not slices.chosen.any():
        ranking, board = Ranking(NO_VOTE_PASSES), empty_board(NO_VOTE_PASSES)
    else:
        ranking, board = rank_votes(np.flatnonzero(slices.chosen))
    boards = list(slices.boards(rank_votes)) if by else None
    return RankedLog(ranking, board, annotators, log.columns, log.notes, boards, criterion)


def weigh_log(study: Study, min_seconds: float, progress: Progress) -> tuple["Assessment | None", list[dict[str, Any]]]:
    """Return the trust in the votes, or None if all count alike, and the annotators, riskiest first."""
    if not min_seconds >= 0:
        raise BadInput("The least time for a vote is 0 seconds or more.", field="min_seconds")
    if not study.needs_trust:
        return None, []
    # Logs without annotators do not wait for these to load.
    from learning.stats.trust.assessment import Decisions, assess
    from learning.stats.trust.findings import find_faults, json_number

    votes, judges, rules = study.votes, study.judges, Rules(min_seconds=min_seconds)
    decisions = Decisions(~judges, np.full(len(judges), np.nan), judges)
    trust = assess(votes, rules, decisions, lambda done: progress(done, None, f"Fitting trust: round {done + 1}"))
    findings, judges_alone = find_faults(votes, trust), study.has_only_judges
    annotators = [
        {
            "name": name,
            "kind": "model" if judges[who] else "person",
            "votes": int(trust.records.votes[who]),
            "weight": 1.0 if judges_alone else float(trust.weight[who]),
            "agreement": json_number(trust.records.agreement[who]),
            **vars(findings[who]),
        }
        for who, name in enumerate(votes.annotators)
    ]
    return trust, sorted(annotators, key=lambda one: (-one["risk"], one["name"]))


def _styles(study: Study) -> Floats:
    if not any(one.text for one in study.responses):
        return np.empty((0, len(FEATURES)))
    styles = style_features([one.text for one in study.responses])
    styles[[not one.has_text for one in study.responses]] = np.nan
    return styles
