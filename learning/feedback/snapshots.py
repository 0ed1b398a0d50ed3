"""Keeps a report as it stood, and compares two."""

from datetime import datetime
from typing import Any

from learning.feedback.models import Snapshot
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.text import storable


def take_snapshot(
    project: Project, name: str = "", progress: Progress = silent, *, at: datetime | None = None
) -> Snapshot:
    from learning.feedback.loading import load_log
    from learning.feedback.reliability import current_beta, report_on

    name, log = values.label({"name": storable(name)}, "name"), load_log(project, progress, until=at)
    return project.feedback_snapshots.create(name=name, time=log.now, report=report_on(log, current_beta(project)))


def find_snapshot(project: Project, number: int, field: str | None = None) -> Snapshot:
    if (snapshot := project.feedback_snapshots.filter(pk=number).first()) is None:
        raise BadInput(f"The project has no snapshot {number}.", field=field)
    return snapshot


def previous(snapshot: Snapshot) -> Snapshot | None:
    return snapshot.project.feedback_snapshots.filter(time__lt=snapshot.time).order_by("time").last()


def describe_snapshot(snapshot: Snapshot, before: Snapshot | None) -> dict[str, Any]:
    named = {"id": snapshot.pk, "name": snapshot.name, "time": snapshot.time}
    return {**named, **snapshot.report, "lift": lift(before, snapshot) if before else None}


def lift(before: Snapshot, after: Snapshot) -> dict[str, Any]:
    """For the categories that have thumbs in both. `probability` is that the later reliability is the higher."""
    old, new = before.report["categories"], after.report["categories"]
    shared = [name for name in sorted(old.keys() & new.keys()) if old[name]["samples"] and new[name]["samples"]]
    return {
        "before": before.pk,
        "after": after.pk,
        "overall": _change(before.report["overall"], after.report["overall"]),
        "categories": {name: _change(old[name], new[name]) for name in shared},
    }


def _change(old: Any, new: Any) -> dict[str, float]:
    from learning.stats.feedback.posteriors import chance_of_rise

    before, after = old["reliability"], new["reliability"]
    return {"before": before, "after": after, "lift": after - before, "probability": chance_of_rise(old, new)}
