"""Versions of release 0.1.0 recorded no lineage, so each is taken to have learned from all that it could have read."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from django.db import migrations
from django.db.models import Q
from django.utils import timezone

from tiebreak.jobs.models import job_key

VOTES, LINES, THUMBS = "annotations.judgment", "router.storedline", "feedback.event"
REVIEW = "review_versions"
Found = Iterator[tuple[str, Any]]


def presume_lineage(apps: Any, schema_editor: Any) -> None:
    readers = {"reward": _reward, "router": _router, "controller": _controller}
    versions = apps.get_model("versions.modelversion").objects.filter(kind__in=readers).defer("artifact")
    for version in list(versions):
        keys: dict[str, list[int]] = {}
        for table, rows in readers[version.kind](apps, version):
            keys.setdefault(table, []).extend(rows.values_list("pk", flat=True))
        gaps = {table: np.diff(np.unique(np.array(found, np.int64)), prepend=0) for table, found in keys.items()}
        np.savez_compressed(archive := io.BytesIO(), allow_pickle=False, **gaps)
        apps.get_model("versions.storedlineage").objects.create(version=version, rows=archive.getvalue())
    # That release let a version serve on after its data was withdrawn. The job stops those.
    for project in set(versions.values_list("project", flat=True)):
        apps.get_model("jobs.job").objects.create(project_id=project, kind=REVIEW, key=job_key(REVIEW, project, {}))


def _reward(apps: Any, version: Any) -> Found:
    yield VOTES, _votes(apps, version).filter(comparison__response_a__has_text=True)


def _controller(apps: Any, version: Any) -> Found:
    calls = Q(comparison__response_a__tool_calls__gt="") | Q(comparison__response_b__tool_calls__gt="")
    yield VOTES, _votes(apps, version).filter(calls)
    conversations = _of(apps, "controller.conversation", version)
    yield "controller.conversation", conversations.filter(batch__published__lte=version.created)
    yield "controller.replaysample", _of(apps, "controller.replaysample", version).filter(created__lte=version.created)


def _router(apps: Any, version: Any) -> Found:
    batches = _of(apps, "router.batch", version).filter(created__lte=version.created)
    for batch in batches.filter(reference=True) if version.metrics.get("waiting_rows") else batches:
        if batch.state == "quarantined" and _quarantined_at(apps, batch) < version.created:
            continue
        within = Q(pk__gt=batch.after, pk__lte=batch.until)
        if batch.file_id:
            yield LINES, _of(apps, LINES, version).filter(batch=batch.file_id)
        elif batch.origin == "outcomes":
            yield LINES, _of(apps, LINES, version).filter(within, batch=None)
        elif batch.origin == "votes":
            yield VOTES, _votes(apps, version).filter(within, comparison__prompt__has_text=True)
        else:
            thumbs = _of(apps, THUMBS, version).filter(within, decision_id__startswith="r_")
            yield THUMBS, thumbs
            yield (
                "router.route",
                _of(apps, "router.route", version).filter(decision_id__in=thumbs.values("decision_id")),
            )


def _quarantined_at(apps: Any, batch: Any) -> Any:
    """Find when the gate or a curator last set the batch aside. If that is unknown, it was after every version."""
    name = batch.file.files[:50] if batch.file_id else f"{batch.origin.capitalize()} to {batch.created:%Y-%m-%d %H:%M}"
    if batch.reason.startswith("Quarantined by "):
        records = _of(apps, "projects.auditentry", batch).filter(action="quarantined a router batch")
        records = records.filter(subject__startswith=name)
    else:
        records = _of(apps, "versions.gatedecision", batch).filter(kind="router", decision="regression")
        records = records.filter(reason__startswith=batch.reason, reason__contains=name)
    return max(records.values_list("created", flat=True), default=timezone.now())


def _votes(apps: Any, version: Any) -> Any:
    """Return the votes that were there, but for those of annotators who were struck out at the time."""
    entries = _of(apps, "projects.auditentry", version).filter(created__lte=version.created)
    decisions = entries.filter(details__has_keys=["annotator", "after"]).order_by("pk")
    unheard = _struck_out(decisions.values_list("details", flat=True))
    votes = _of(apps, VOTES, version).filter(created__lte=version.created, copy_of=None)
    return votes.exclude(annotator__in=unheard, purpose="vote").exclude(batch__published__gt=version.created)


def _struck_out(decisions: Iterable[dict[str, Any]]) -> list[int]:
    latest = {one["annotator"]: one["after"] for one in decisions}
    return [pk for pk, state in latest.items() if state["status"] == "excluded" or state["fixed_weight"] == 0]


def _of(apps: Any, table: str, row: Any) -> Any:
    return apps.get_model(table)._base_manager.filter(project=row.project_id)


class Migration(migrations.Migration):
    """Apart from the new tables, since PostgreSQL cannot index a table whose rows were just changed."""

    dependencies = [
        ("versions", "0002_lineage"),
        ("annotations", "0005_paid_work"),
        ("controller", "0002_provenance"),
        ("feedback", "0001_initial"),
        ("jobs", "0001_initial"),
        ("router", "0002_provenance"),
    ]

    operations = [migrations.RunPython(presume_lineage, migrations.RunPython.noop)]
