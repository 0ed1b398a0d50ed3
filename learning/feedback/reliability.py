"""How reliable each category and model is: the thumbs as arrays, the report on them, and snapshots of that report.

Reliability is the posterior mean of the probability of a thumbs-up, in which older thumbs weigh less.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from django.utils import timezone

from learning.feedback.keywords import Sorter, sort_events, sorter_of
from learning.feedback.models import DEFAULT_BETA, Event, Policy, Snapshot
from learning.feedback.options import FeedbackOptions
from learning.stats.feedback import (
    DAY,
    PRIOR,
    Decay,
    Estimate,
    beta_parameters,
    estimate,
    nearest_pairs,
    probability_of_rise,
    recency_adjustment,
)
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints
from learning.tables import Epoch, Labels, read_table
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.text import storable

# A category is weak if its reliability is under WEAK_BELOW with at least WEAK_SAMPLES thumbs.
WEAK_BELOW, WEAK_SAMPLES = 0.5, 3
HISTORY_POINTS, HISTORY_DAYS, HISTORY_CATEGORIES = 29, 84, 12


@dataclass(frozen=True)
class Thumbs:
    """Ups and downs, oldest first. Each array is (thumbs,)."""

    pk: Ints
    time: Floats
    up: Bools
    weight: Floats
    intensity: Floats
    # An index into `EventLog.models`, or UNKNOWN.
    model: Ints

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        return nearest_pairs(self.time, self.up)


@dataclass(frozen=True)
class EventLog:
    now: datetime
    decay: Decay
    sorter: Sorter
    # Neutral events count here and nowhere else.
    entries: int
    models: tuple[str, ...]
    overall: Thumbs
    categories: dict[str, Thumbs]


def load_log(
    project: Project, progress: Progress, *, sort_again: bool = False, until: datetime | None = None
) -> EventLog:
    """Read a project's thumbs by category, as they stand now or stood at `until`."""
    sorter, options = sorter_of(project), FeedbackOptions.of(project)
    sort_events(project, sorter, progress, everything=sort_again)
    events = Event.objects.filter(project=project)
    models, groups = Labels(), Labels()
    table = read_table(
        (events.filter(time__lte=until) if until else events).annotate(seconds=Epoch("time")),
        {"signal": np.int8, "intensity": float, "model": models, "categories": groups, "seconds": float},
        lambda rows: progress(rows, None, f"Reading events: {rows:,}"),
    )
    now, decay = until or timezone.now(), Decay(options.feedback_decay, options.feedback_half_life)
    names, model = models.in_order(table["model"])
    time, signal = table["seconds"], table["signal"]
    columns = (table["pk"], time, signal > 0, decay.weights(now.timestamp() - time), table["intensity"], model)
    order = np.argsort(time, kind="stable")
    order = order[signal[order] != 0]

    group = table["categories"][order]
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group, minlength=len(groups))))
    indices: defaultdict[str, list[Ints]] = defaultdict(list, {name: [order[:0]] for name in sorter.names})
    for stored, number in groups.items():
        for name in json.loads(stored or "[]"):
            indices[name].append(members[number])

    def thumbs(rows: Ints) -> Thumbs:
        chosen: list[Any] = [column[rows] for column in columns]
        return Thumbs(*chosen)

    categories = {name: thumbs(order[np.sort(np.concatenate(indices[name]))]) for name in sorted(indices)}
    return EventLog(now, decay, sorter, len(time), names, thumbs(order), categories)


def current_beta(project: Project) -> float:
    return Policy.objects.filter(project=project).values_list("beta", flat=True).first() or DEFAULT_BETA


def current_reliability(project: Project, progress: Progress = silent) -> dict[str, Any]:
    """Return the report as of now. It reads the events themselves, so it is never stale."""
    return build_report(load_log(project, progress), current_beta(project))


def sample(project: Project, progress: Progress = silent, seed: int | None = None) -> dict[str, Any]:
    """Draw once from every posterior."""
    categories, rng = current_reliability(project, progress)["categories"], np.random.default_rng(seed)

    def draw(estimates: dict[str, Any]) -> dict[str, float]:
        return {name: float(rng.beta(one["alpha"], one["beta"])) for name, one in estimates.items()}

    return {"samples": draw(categories), "models": {name: draw(one["models"]) for name, one in categories.items()}}


def build_report(log: EventLog, beta: float) -> dict[str, Any]:
    categories: dict[str, dict[str, Any]] = {}
    for name, thumbs in log.categories.items():
        raw = _posterior(thumbs.up, thumbs.weight)
        adjusted = _recency_adjusted(raw, thumbs, beta)
        categories[name] = {**raw, "recency_adjusted": adjusted, "models": estimates_by_model(log, thumbs)}
    judged = {name: one["reliability"] for name, one in categories.items() if one["samples"] >= WEAK_SAMPLES}
    return {
        "total_entries": log.entries,
        "decay": log.decay.kind,
        "half_life_days": log.decay.half_life_days,
        "dpo_beta": beta,
        "overall": {**_posterior(log.overall.up, log.overall.weight), "models": estimates_by_model(log, log.overall)},
        "categories": categories,
        "weak": [name for name, mean in judged.items() if mean < WEAK_BELOW],
    }


def estimates_by_model(log: EventLog, thumbs: Thumbs) -> dict[str, Estimate]:
    present, group, counts = np.unique(thumbs.model, return_inverse=True, return_counts=True)
    alpha, beta = beta_parameters(thumbs.up, thumbs.weight, group, len(present))
    return {
        log.models[model]: estimate(alpha[at], beta[at], counts[at])
        for at, model in enumerate(present.tolist())
        if model != UNKNOWN
    }


def build_history(log: EventLog) -> dict[str, Any]:
    """Return the mean and interval that each of the busiest categories had at even steps up to now."""
    if not len(log.overall.time):
        return {}
    span = min(max(log.now.timestamp() - log.overall.time[0], DAY), HISTORY_DAYS * DAY)
    moments = [log.now - timedelta(seconds=back) for back in np.linspace(span, 0, HISTORY_POINTS)]
    busiest = sorted(log.categories.items(), key=lambda entry: -len(entry[1].up))[:HISTORY_CATEGORIES]

    def point(thumbs: Thumbs, moment: float) -> list[float]:
        known = np.searchsorted(thumbs.time, moment, side="right")
        then = _posterior(thumbs.up[:known], log.decay.weights(moment - thumbs.time[:known]))
        return [round(value, 4) for value in (then["low"], then["reliability"], then["high"])]

    return {
        "times": [moment.isoformat() for moment in moments],
        "categories": {name: [point(one, at.timestamp()) for at in moments] for name, one in busiest if len(one.up)},
    }


def _posterior(up: Bools, weight: Floats) -> Estimate:
    return estimate(PRIOR + weight[up].sum(), PRIOR + weight[~up].sum(), len(up))


def _recency_adjusted(raw: Estimate, thumbs: Thumbs, beta: float) -> dict[str, Any]:
    """Return a posterior moved towards the newer thumb of each pair of an up and a down."""
    ups, downs = thumbs.pairs
    total = recency_adjustment(thumbs.weight[ups], thumbs.weight[downs], beta)
    moved = estimate(raw["alpha"] + max(total, 0) / 2, raw["beta"] + max(-total, 0) / 2, raw["samples"])
    return {**moved, "adjustment": total, "pairs": len(ups)}


def take_snapshot(
    project: Project, name: str = "", progress: Progress = silent, *, at: datetime | None = None
) -> Snapshot:
    """Store the report as it stands now, or as it stood `at` an earlier time."""
    name, log = values.label({"name": storable(name)}, "name"), load_log(project, progress, until=at)
    return project.feedback_snapshots.create(name=name, time=log.now, report=build_report(log, current_beta(project)))


def find_snapshot(project: Project, number: int, field: str | None = None) -> Snapshot:
    if (snapshot := project.feedback_snapshots.filter(pk=number).first()) is None:
        raise BadInput(f"The project has no snapshot {number}.", field=field)
    return snapshot


def previous_snapshot(snapshot: Snapshot) -> Snapshot | None:
    return snapshot.project.feedback_snapshots.filter(time__lt=snapshot.time).order_by("time").last()


def describe_snapshot(snapshot: Snapshot, before: Snapshot | None) -> dict[str, Any]:
    named = {"id": snapshot.pk, "name": snapshot.name, "time": snapshot.time}
    return {**named, **snapshot.report, "lift": lift(before, snapshot) if before else None}


def lift(before: Snapshot, after: Snapshot) -> dict[str, Any]:
    """Compare the categories that have thumbs in both snapshots. `probability` is that reliability has risen."""
    old, new = before.report["categories"], after.report["categories"]
    shared = [name for name in sorted(old.keys() & new.keys()) if old[name]["samples"] and new[name]["samples"]]
    return {
        "before": before.pk,
        "after": after.pk,
        "overall": _change(before.report["overall"], after.report["overall"]),
        "categories": {name: _change(old[name], new[name]) for name in shared},
    }


def _change(old: Any, new: Any) -> dict[str, float]:
    before, after = old["reliability"], new["reliability"]
    return {"before": before, "after": after, "lift": after - before, "probability": probability_of_rise(old, new)}
