"""`learning.rank`: from a vote log to a leaderboard and its annotators."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from learning.logs.log import USED, open_log
from learning.logs.study import Study
from learning.stats.leaderboard import Ranking, fit_ranking
from learning.stats.style import FEATURES, style_features
from learning.stats.votes import Floats
from tiebreak.files.shapes import Hints
from tiebreak.progress import Progress, silent

DECIMALS = 6


@dataclass(frozen=True)
class RankedLog:
    ranking: Ranking
    annotators: list[dict[str, Any]]
    # The column that each field was read from.
    columns: dict[str, str]
    notes: list[str]

    def report(self) -> dict[str, Any]:
        return {**self.ranking.board(), "annotators": self.annotators, "columns": self.columns, "notes": self.notes}


def rank(
    data: Any = None,
    /,
    *,
    plain: bool = False,
    style_control: bool = False,
    mapping: Mapping[str, str] | None = None,
    winners: str = "",
    **columns: Any,
) -> dict[str, Any]:
    """Rank the models in a vote log with 95% intervals, weighing each annotator by how far they can be trusted.

        rank("votes.csv")
        rank(frame, mapping={"winner": "better"})
        rank(model_a=["x", "y"], model_b=["y", "z"], winner=["a", "tie"], plain=True)

    Args:
        data: A path to a file or folder, an Arrow table, a data frame, a dict of columns or a list of rows.
        plain: Count every vote alike, and ties as half wins.
        style_control: Take the effects of length, lists, headers and bold out of the scores. It needs the texts.
        mapping: The column that holds a field, where its name does not say.
        winners: What unusual winners mean, such as "0=a,1=b,2=tie"; or "names" or "sides".
        columns: Instead of `data`, equally long lists or arrays: `model_a`, `model_b`, and `winner` or `preference`;
            optionally `prompt`, `annotator`, `count`, `confidence`, `seconds`, `response_a` and `response_b`.

    Returns:
        What `tiebreak rank --json` prints: `models`, best first, each with `name`, `score`, `low`, `high`, `rating`,
        `rank` and `votes`; `annotators`, riskiest first, each with `name`, `votes`, `weight`, `flags` and `reasons`;
        and `votes`, `verdict`, `method`, `warnings` and `notes`, which names the columns that were ignored.

    Raises:
        BadInput: A `ValueError` that names the row and the cause.
    """
    if unknown := [name for name in columns if name not in USED]:
        raise TypeError(f"rank() has no column or option {unknown[0]!r}. The columns are: {', '.join(USED)}.")
    columns = {name: column for name, column in columns.items() if column is not None}
    if (data is None) != bool(columns):
        raise TypeError("rank() takes either a path or a table, or columns such as model_a, model_b and winner")
    given = columns or data
    return rank_log(given, plain=plain, style_control=style_control, mapping=mapping, winners=winners).report()


def rank_log(
    data: Any,
    *,
    plain: bool,
    style_control: bool,
    mapping: Mapping[str, str] | None,
    winners: str,
    progress: Progress = silent,
) -> RankedLog:
    log = open_log(data, Hints(mapping or {}, winners), progress)
    study = log.study
    votes, weights = study.votes, None
    annotators: list[dict[str, Any]] = []
    if study.needs_trust:
        evidence, weights, annotators = _vet(study, progress)
        if plain:
            votes, weights = votes.take(evidence), None
    progress(0, None, "Ranking the models")
    ranking = fit_ranking(votes, weights, plain=plain, style=_styles(study) if style_control else None)
    return RankedLog(ranking, annotators, log.columns, log.notes)


def _vet(study: Study, progress: Progress) -> tuple[Any, Floats | None, list[dict[str, Any]]]:
    """Return which votes a plain ranking counts, all their weights, and the annotators, riskiest first."""
    # Logs without annotators do not wait for these to load.
    from learning.stats.trust.assessment import Decisions, assess
    from learning.stats.trust.findings import find_faults
    from learning.stats.trust.rules import Rules

    votes, rules, judges = study.votes, Rules(), study.judges
    # As in a project, judge models do not outvote people. A log of nothing else is there to be ranked.
    people = np.append(~judges, True)[votes.annotator].any()
    decisions = Decisions(~(judges & people), np.full(len(judges), np.nan))
    trust = assess(votes, rules, decisions, lambda done: progress(done, None, f"Fitting trust: round {done + 1}"))
    lengths = np.array([len(one.text) + len(one.tool_calls) for one in study.responses], np.float64)
    findings = find_faults(votes, trust, rules, lengths)
    annotators = [
        {
            "name": name,
            "kind": "model" if judges[who] else "person",
            "votes": int(trust.records.votes[who]),
            "weight": float(trust.weight[who]),
            "agreement": None if math.isnan(rate := float(trust.records.agreement[who])) else round(rate, DECIMALS),
            **vars(findings[who]),
        }
        for who, name in enumerate(votes.annotators)
    ]
    return trust.evidence, trust.weights, sorted(annotators, key=lambda one: (-one["risk"], one["name"]))


def _styles(study: Study) -> Floats:
    if not any(one.text for one in study.responses):
        return np.empty((0, len(FEATURES)))
    styles = style_features([one.text for one in study.responses])
    styles[[not one.has_text for one in study.responses]] = np.nan
    return styles
