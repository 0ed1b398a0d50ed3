"""Works out the report on a project's criteria from all its votes."""

from typing import Any

import numpy as np

from annotations.criteria import OVERALL
from annotations.options import TaskOptions
from annotations.questions import criterion_names
from learning.refit.fit import assess_project, ranking_weights, weigh_criterion
from learning.refit.load import load_votes
from learning.stats.criteria import agreement, explained_shares
from learning.stats.ranking.leaderboard import rank_weighed
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

DECIMALS = 6


def work_out_report(project: Project, progress: Progress) -> dict[str, Any]:
    loaded, listed = load_votes(project, progress), {one.name: one for one in TaskOptions.of(project).asked}
    trust, names = assess_project(project, loaded, progress), criterion_names(project)
    weighed = {name: weigh_criterion(project, loaded, trust, name) for name in ("", *names)}
    overall, rows = loaded.votes, list[dict[str, Any]]()
    for done, (name, (answers, (weights, evidence, omitted))) in enumerate(weighed.items()):
        progress(done, len(weighed), "Ranking the models on each criterion")
        votes = answers.votes
        board = rank_weighed(votes, ranking_weights(project, loaded, weights), omitted, plain=False, style=None)[1]
        # The votes under a ruling stay in, or the contested comparisons would not show.
        agreed, alpha, compared = agreement(votes, evidence & ((weights > 0) | trust.ruled))
        sides = np.sign(votes.preference) * np.sign(overall.preference) * (weights > 0) * trust.evidence
        sided = votes.count[sides != 0].sum()
        figures = {"agreement": agreed, "alpha": alpha}
        figures["with_overall"] = votes.count[sides > 0].sum() / sided if name and sided else None
        rows.append(
            {
                "name": name or OVERALL,
                "question": listed[name].question if name in listed else "",
                "veto": name in listed and listed[name].veto,
                "votes": int(votes.count[evidence].sum()),
                "leaders": [model["name"] for model in board["models"] if model["rank_low"] == 1],
                "compared": compared,
                **{figure: _rounded(value) for figure, value in figures.items()},
            }
        )
    answered = {name: weighed[name][0].votes for name in names}
    weight = overall.trusted_counts(np.max([one.weights for _, one in weighed.values()], axis=0) * trust.evidence)
    shares = explained_shares(overall, weight, answered)
    whole, *criteria = ({**row, "explains": _rounded(shares.get(row["name"]))} for row in rows)
    explained = _rounded(sum(shares.values())) if shares else None
    return {"overall": whole, "criteria": criteria, "explained": explained, "summary": _summary(shares), "stale": False}


def _summary(shares: dict[str, float]) -> str:
    if not shares:
        return "Too few votes answer both the criteria and the overall question to say which explain it."
    first = max(shares, key=shares.__getitem__)
    total = sum(shares.values())
    return f"The criteria explain {total:.0%} of the overall vote, and {first} the most ({shares[first]:.0%})."


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), DECIMALS)
