"""Quality against votes for a strategy and for random selection, averaged over simulated studies."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from learning.simulation.running import Run
from learning.simulation.study import Study
from learning.stats.votes import Floats
from tiebreak.progress import Progress, silent

NOTE = "Simulated votes. A real crowd differs, so take this as a guide to a study's size."
# Below this tau an order is too poor for reaching it sooner to be a saving.
LEAST_TAU = 0.2


def simulate(study: Study, progress: Progress = silent) -> dict[str, Any]:
    """A JSON document. `curves` has the strategy first, and then `random` unless that is the strategy."""
    strategies = list(dict.fromkeys([study.strategy, "random"]))
    marks = np.unique(np.linspace(0, study.votes, study.rounds + 1).round())[1:]
    curves, total = {}, len(strategies) * study.runs * study.votes
    for place, strategy in enumerate(strategies):
        runs = []
        for number in range(study.runs):
            run = Run(replace(study, strategy=strategy), study.seed + number)
            points = [(run.ledger.spent, 0.0, 0.5, 0)]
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
    """Where a curve first reaches the goal, by a straight line between its points."""
    if not (quality >= goal).any():
        return None
    at = int((quality >= goal).argmax())
    return float(np.interp(goal, quality[at - 1 : at + 1], votes[at - 1 : at + 1]) if at else votes[0])


def _beats_chance(study: Study, tau: float) -> bool:
    """By two standard errors of the mean tau of orders drawn at random."""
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
