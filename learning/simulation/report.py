"""Quality against votes spent, for a strategy and for random selection: averaged over simulated studies, and drawn."""

import math
from dataclasses import asdict, replace
from html import escape
from typing import Any

import numpy as np

from learning.plots.charts import line_chart
from learning.simulation.run import Run
from learning.simulation.study import Study
from learning.stats.votes import Floats
from tiebreak.progress import Progress, silent

NOTE = "Simulated votes. A real crowd differs, so take this as a guide to a study's size."
# Below this tau an order is too poor for reaching it sooner to be a saving.
LEAST_TAU = 0.2
HEIGHT, WIDTH = 12, 60
MARKS = "*o"
TITLES = {
    "tau": "Order of the models (Kendall's tau against the truth)",
    "accuracy": "Share of comparisons whose consensus is right",
}
STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
body { max-width: 52rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; } h2 { font-size: 1rem; margin-top: 2rem; } small, dt { opacity: 0.72; }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(10rem, 1fr)); gap: 0.5rem; font-size: 0.85rem; }
dd { margin: 0; font-weight: 600; }
"""


def simulate(study: Study, progress: Progress = silent) -> dict[str, Any]:
    """Run the study, and return JSON. `curves` has the strategy first, then `random` unless that is the strategy."""
    strategies = list(dict.fromkeys([study.strategy, "random"]))
    marks = np.unique(np.linspace(0, study.votes, study.rounds + 1).round())[1:]
    curves, total = {}, len(strategies) * study.runs * study.votes
    for place, strategy in enumerate(strategies):
        runs = []
        for number in range(study.runs):
            run = Run(replace(study, strategy=strategy), study.seed + number)
            points = [(run.fieldwork.spent, 0.0, 0.5, 0)]
            for spent in run.rounds():
                points.append((spent, run.tau(), run.accuracy(), run.comparisons()))
                done = (place * study.runs + number) * study.votes + spent
                progress(done, total, f"Simulating {strategy}, run {number + 1} of {study.runs}")
            runs.append(np.array(points).T)
        curves[strategy] = _average(runs, marks)
    goal = curves["random"]["tau"][-1]
    own = np.array(curves[study.strategy]["tau"])
    needed = votes_to_reach(goal, marks, own) if _beats_chance(study, goal) else None
    result = {
        "simulated": True,
        "note": NOTE,
        "study": asdict(study),
        "votes": marks.astype(int).tolist(),
        "curves": curves,
        "votes_to_match_random": None if needed is None or len(curves) == 1 else round(needed),
    }
    return {**result, "verdict": _verdict(study, curves, needed)}


def votes_to_reach(goal: float, votes: Floats, quality: Floats) -> float | None:
    """Return the votes at which a curve first reaches the goal, interpolating between its points."""
    if not (quality >= goal).any():
        return None
    at = int((quality >= goal).argmax())
    return float(np.interp(goal, quality[at - 1 : at + 1], votes[at - 1 : at + 1]) if at else votes[0])


def _beats_chance(study: Study, tau: float) -> bool:
    """Tell whether `tau` is two standard errors above the mean tau of orders drawn at random."""
    variance = 2 * (2 * study.models + 5) / (9 * study.models * (study.models - 1))
    return tau >= max(LEAST_TAU, 2 * math.sqrt(variance / study.runs))


def _votes(count: float) -> str:
    return f"{count:,.0f} vote{'s' * (count != 1)}"


def _average(runs: list[Floats], marks: Floats) -> dict[str, Any]:
    tau, accuracy, comparisons = (np.array([np.interp(marks, run[0], run[row]) for run in runs]) for row in (1, 2, 3))
    return {
        "tau": tau.mean(axis=0).round(4).tolist(),
        "tau_worst": tau.min(axis=0).round(4).tolist(),
        "tau_best": tau.max(axis=0).round(4).tolist(),
        "accuracy": accuracy.mean(axis=0).round(4).tolist(),
        "comparisons": comparisons.mean(axis=0).round().astype(int).tolist(),
        "spent": round(float(np.mean([run[0, -1] for run in runs]))),
    }


def _verdict(study: Study, curves: dict[str, Any], needed: float | None) -> str:
    own = curves[study.strategy]
    if not own["comparisons"][-1]:
        return "No comparison got a vote: nobody passed the qualification round, or checks used up the budget."
    tau = own["tau"][-1]
    text = f"With {_votes(own['spent'])}, {study.strategy} puts {(1 + tau) / 2:.0%} of the pairs of models in order."
    if own["spent"] < study.votes:
        return f"{text} The comparisons ran out before the budget did: add prompts or overlap."
    if len(curves) == 1:
        return text
    if not _beats_chance(study, curves["random"]["tau"][-1]):
        return f"{text} Random selection's order is too near chance to measure a saving: add votes or runs."
    if needed is None:
        return f"{text} Random selection did better in these runs; more runs give a steadier answer."
    about = min(round(needed, -1 if needed >= 100 else 0), study.votes)
    return f"{text} It needs about {_votes(about)} to do as well as random does with all of them."


def terminal_curve(result: dict[str, Any]) -> str:
    """Draw tau against votes in ASCII."""
    series = {name: curve["tau"] for name, curve in result["curves"].items()}
    values = [value for taus in series.values() for value in taus]
    high, most = max(values), result["votes"][-1]
    if high == min(values):
        # A flat curve still needs an axis, and tau ends at -1.
        high = max(high, -0.9)
        values.append(high - 0.1)
    span = high - min(values)
    grid = [[" "] * (WIDTH + 1) for _ in range(HEIGHT + 1)]
    for mark, taus in zip(MARKS, series.values(), strict=False):
        for votes, tau in zip(result["votes"], taus, strict=True):
            row, column = grid[round(HEIGHT * (high - tau) / span)], round(WIDTH * votes / most)
            row[column] = mark if row[column] in (" ", mark) else "#"
    lines = [f"{high - span * at / HEIGHT:6.3f} |{''.join(row)}".rstrip() for at, row in enumerate(grid)]
    keys = [f"{mark} {name}" for mark, name in zip(MARKS, series, strict=False)] + ["# both"] * (len(series) - 1)
    axis = [f"{'+':>8}{'-' * (WIDTH + 1)}", f"{0:>9}{f'{most:,} votes':>{WIDTH}}", f"{'':8}{'   '.join(keys)}"]
    return "\n".join([TITLES["tau"], *lines, *axis])


def html_page(result: dict[str, Any]) -> str:
    """Draw the curves as a page that stands alone and loads nothing."""
    labels, charts = [f"{votes:,}" for votes in result["votes"]], ""
    for key, title in TITLES.items():
        chart = line_chart(title, labels, {name: curve[key] for name, curve in result["curves"].items()})
        charts += f"<h2>{escape(title)}, by votes spent</h2>{chart}"
    settings = "".join(
        f"<div><dt>{escape(name)}</dt><dd>{escape(str(value))}</dd></div>" for name, value in result["study"].items()
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Simulated study</title><style>{STYLE}</style><h1>Simulated study</h1>"
        f"<p>{escape(result['verdict'])}</p><small>{escape(result['note'])}</small>"
        f"{charts}<h2>Settings</h2><dl>{settings}</dl></html>"
    )
