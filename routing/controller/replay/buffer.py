"""Adding to the replay buffer, drawing from it and emptying it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from django.db import transaction

from annotations.formats.rows import content_key
from learning.versions.swapping import lock_versions, review
from routing.controller.conversations.samples import Sample
from routing.controller.models import KIND, ReplaySample
from routing.controller.options import ControllerOptions
from routing.controller.replay import priorities
from tiebreak import bulk
from tiebreak.errors import BadInput
from tiebreak.files.retraction import Removed
from tiebreak.locks import exclusive
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.text import shorten

MAX_SAMPLE_BYTES = 2**20
MAX_ADDED_BYTES = 64 * 2**20
SAMPLES_AT_ONCE = 256


def add(project: Project, samples: Sequence[Sample]) -> dict[str, int]:
    """A sample that is there already changes nothing. Past the buffer's size, the oldest leave."""
    fresh = {row[0]: row for row in _rows(samples)}
    size, stored = ControllerOptions.of(project).controller_replay_size, ReplaySample.objects.filter(project=project)
    with exclusive(f"replay-{project.pk}"), transaction.atomic():
        for keys in bulk.chunks(list(fresh)):
            for key in stored.filter(key__in=keys).values_list("key", flat=True):
                del fresh[key]
        bulk.insert(ReplaySample, ["key", "body", "asked", "choice", "source"], list(fresh.values()), project=project)
        newest_to_go = stored.order_by("-pk").values_list("pk", flat=True)[size : size + 1].first()
        evicted = stored.filter(pk__lte=newest_to_go).delete()[0] if newest_to_go else 0
        return {
            "added": len(fresh),
            "duplicates": len(samples) - len(fresh),
            "evicted": evicted,
            "size": stored.count(),
        }


def drawn(project: Project, count: int, seed: int) -> list[int]:
    """The ids of up to `count` samples, chosen by surprise."""
    size = ControllerOptions.of(project).controller_replay_size
    rows = list(ReplaySample.objects.filter(project=project).order_by("-pk").values_list("pk", "surprise")[:size])[::-1]
    return [rows[at][0] for at in priorities.draw(np.array([surprise for _, surprise in rows]), count, seed)]


def read(ids: Sequence[int]) -> Iterator[tuple[int, Sample]]:
    """Those that have left meanwhile are skipped."""
    for chunk in bulk.chunks(ids, SAMPLES_AT_ONCE):
        for pk, body in ReplaySample.objects.filter(pk__in=chunk).order_by("pk").values_list("pk", "body"):
            yield pk, Sample.from_json(json.loads(body))


def set_surprise(surprise: Mapping[int, float]) -> None:
    bulk.update(ReplaySample, ["surprise"], [(value, pk) for pk, value in surprise.items()])


@transaction.atomic
def clear(project: Project, *, actor: str, ids: Sequence[int] | None = None, dry_run: bool = False) -> dict[str, Any]:
    """Remove every sample, or those named, and stop the versions that learned from them."""
    lock_versions(project)
    stored = ReplaySample.objects.filter(project=project)
    keys = set(stored.values_list("pk", flat=True))
    keys = keys if ids is None else keys.intersection(ids)
    gone = Removed(KIND, "replay samples were removed", {ReplaySample: keys})
    report = review(project, actor=actor, removed=[gone], dry_run=dry_run)
    if dry_run:
        transaction.set_rollback(True)
    elif keys:
        for chunk in bulk.chunks(keys):
            stored.filter(pk__in=chunk).delete()
        audit.record(project, actor, "removed replay samples", removed=len(keys))
    return {"removed": len(keys), **report}


def _rows(samples: Sequence[Sample]) -> Iterator[tuple[str, str, str, str, str]]:
    total = 0
    for number, sample in enumerate(samples, 1):
        # ASCII, which both databases hold whatever the text is.
        body = json.dumps(fields := asdict(sample), default=sorted, separators=(",", ":"))
        if len(body) > MAX_SAMPLE_BYTES:
            raise BadInput(f"sample {number}: a live sample may be up to {MAX_SAMPLE_BYTES >> 20} MiB")
        if (total := total + len(body)) > MAX_ADDED_BYTES:
            raise BadInput(f"The samples come to over {MAX_ADDED_BYTES >> 20} MiB. Send fewer at once, or import them.")
        asked = next((one["content"] for one in reversed(sample.messages) if one["role"] == "user"), "")
        choice = ", ".join(sorted(sample.correct or ()))
        # An agent may send its chat again after every turn, so only the decision itself counts.
        key = content_key(json.dumps(fields | {"key": "", "group": ""}, default=sorted))
        yield key, body, shorten(asked, 200), shorten(choice, 200), shorten(sample.source)
