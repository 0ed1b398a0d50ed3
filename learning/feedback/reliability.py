"""The reliability report, and its course over time."""

from datetime import timedelta
from typing import Any

import numpy as np

from learning.feedback.jobs import DEFAULT_BETA
from learning.feedback.loading import Log, Thumbs, load_log
from learning.feedback.models import Policy
from learning.stats.feedback import posteriors, recency
from learning.stats.feedback.decay import DAY
from learning.stats.feedback.posteriors import PRIOR, Estimate
from learning.stats.votes import UNKNOWN, Bools, Floats
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

WEAK_BELOW, WEAK_SAMPLES = 0.5, 3
HISTORY_POINTS, HISTORY_DAYS, HISTORY_CATEGORIES = 29, 84, 12


def current_beta(project: Project) -> float:
    return Policy.objects.filter(project=project).values_list("beta", flat=True).first() or DEFAULT_BETA


def current_reliability(project: Project, progress: Progress = silent) -> dict[str, Any]:
    """From the events themselves, so it is never stale."""
    return report_on(load_log(project, progress), current_beta(project))


def sample(project: Project, progress: Progress = silent, seed: int | None = None) -> dict[str, Any]:
    """One draw from every posterior."""
    categories, chance = current_reliability(project, progress)["categories"], np.random.default_rng(seed)

    def draw(estimates: dict[str, Any]) -> dict[str, float]:
        return {name: float(chance.beta(one["alpha"], one["beta"])) for name, one in estimates.items()}

    return {"samples": draw(categories), "models": {name: draw(one["models"]) for name, one in categories.items()}}


def report_on(log: Log, beta: float) -> dict[str, Any]:
    categories: dict[str, dict[str, Any]] = {}
    for name, thumbs in log.categories.items():
        raw = _estimate(thumbs.up, thumbs.weight)
        categories[name] = {**raw, "recency_adjusted": _adjusted(raw, thumbs, beta), "models": by_model(log, thumbs)}
    judged = {name: one["reliability"] for name, one in categories.items() if one["samples"] >= WEAK_SAMPLES}
    return {
        "total_entries": log.entries,
        "decay": log.decay.kind,
        "half_life_days": log.decay.half_life_days,
        "dpo_beta": beta,
        "overall": {**_estimate(log.overall.up, log.overall.weight), "models": by_model(log, log.overall)},
        "categories": categories,
        "weak": [name for name, mean in judged.items() if mean < WEAK_BELOW],
    }


def by_model(log: Log, thumbs: Thumbs) -> dict[str, Estimate]:
    present, group, counts = np.unique(thumbs.model, return_inverse=True, return_counts=True)
    alpha, beta = posteriors.tally(thumbs.up, thumbs.weight, group, len(present))
    return {
        log.models[model]: posteriors.estimate(alpha[at], beta[at], counts[at])
        for at, model in enumerate(present.tolist())
        if model != UNKNOWN
    }


def history_of(log: Log) -> dict[str, Any]:
    """The mean and interval that each of the busiest categories had at even steps up to now."""
    if not len(log.overall.time):
        return {}
    span = min(max(log.now.timestamp() - log.overall.time[0], DAY), HISTORY_DAYS * DAY)
    moments = [log.now - timedelta(seconds=back) for back in np.linspace(span, 0, HISTORY_POINTS)]
    busiest = sorted(log.categories.items(), key=lambda entry: -len(entry[1].up))[:HISTORY_CATEGORIES]

    def point(thumbs: Thumbs, moment: float) -> list[float]:
        known = np.searchsorted(thumbs.time, moment, side="right")
        then = _estimate(thumbs.up[:known], log.decay.weights(moment - thumbs.time[:known]))
        return [round(value, 4) for value in (then["low"], then["reliability"], then["high"])]

    return {
        "times": [moment.isoformat() for moment in moments],
        "categories": {name: [point(one, at.timestamp()) for at in moments] for name, one in busiest if len(one.up)},
    }


def _estimate(up: Bools, weight: Floats) -> Estimate:
    return posteriors.estimate(PRIOR + weight[up].sum(), PRIOR + weight[~up].sum(), len(up))


def _adjusted(raw: Estimate, thumbs: Thumbs, beta: float) -> dict[str, Any]:
    ups, downs = thumbs.pairs
    total = recency.adjustment(thumbs.weight[ups], thumbs.weight[downs], beta)
    moved = posteriors.estimate(raw["alpha"] + max(total, 0) / 2, raw["beta"] + max(-total, 0) / 2, raw["samples"])
    return {**moved, "adjustment": total, "pairs": len(ups)}
