"""A project's thumbs as arrays, category by category."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
from django.utils import timezone

from learning.columns import Epoch, Labels, read_table
from learning.feedback.categories import sorter_of
from learning.feedback.keywords import Sorter
from learning.feedback.models import Event
from learning.feedback.options import FeedbackOptions
from learning.feedback.sorting import sort_events
from learning.stats.feedback.decay import Decay
from learning.stats.feedback.recency import nearest_pairs
from learning.stats.votes import Bools, Floats, Ints
from tiebreak.progress import Progress
from tiebreak.projects.models import Project


@dataclass(frozen=True)
class Thumbs:
    """Ups and downs, oldest first. Each array is (events,)."""

    pk: Ints
    time: Floats
    up: Bools
    weight: Floats
    intensity: Floats
    # A place in `Log.models`, or UNKNOWN.
    model: Ints

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        return nearest_pairs(self.time, self.up)


@dataclass(frozen=True)
class Log:
    now: datetime
    decay: Decay
    sorter: Sorter
    # Neutral events count here and nowhere else.
    entries: int
    models: tuple[str, ...]
    overall: Thumbs
    categories: dict[str, Thumbs]


def load_log(project: Project, progress: Progress, *, sort_again: bool = False, until: datetime | None = None) -> Log:
    """As it stands now, or as it stood at `until`."""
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
    places: defaultdict[str, list[Ints]] = defaultdict(list, {name: [order[:0]] for name in sorter.names})
    for stored, number in groups.items():
        for name in json.loads(stored or "[]"):
            places[name].append(members[number])

    def thumbs(rows: Ints) -> Thumbs:
        chosen: list[Any] = [column[rows] for column in columns]
        return Thumbs(*chosen)

    categories = {name: thumbs(order[np.sort(np.concatenate(places[name]))]) for name in sorted(places)}
    return Log(now, decay, sorter, len(time), names, thumbs(order), categories)
