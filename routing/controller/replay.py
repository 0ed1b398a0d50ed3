"""Keeps the replay buffer: live samples that an agent reports, from which each training run draws by surprise."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import QuerySet

from annotations.keys import content_key
from learning.stats.votes import Floats, Ints
from learning.versions.swapping import lock_versions, review
from routing.controller.conversations.transcripts import samples_of
from routing.controller.engine.samples import Sample, check_labels
from routing.controller.models import KIND, ReplaySample
from routing.controller.options import ControllerOptions
from tiebreak.chat import pictures_in
from tiebreak.db import bulk
from tiebreak.db.locks import exclusive
from tiebreak.errors import BadInput
from tiebreak.files.pictures import sweep
from tiebreak.files.provenance import import_lock
from tiebreak.files.readers import request_rows
from tiebreak.files.retraction import Removed
from tiebreak.images import store
from tiebreak.images.reading import Pictures
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import Place, register
from tiebreak.text import shorten

SWEEP = "sweep_replay_pictures"
# In seconds. A full buffer evicts with every sample, and one sweep serves for all of those.
EVICTION_DELAY = 600
MAX_SAMPLE_BYTES = 2**20
MAX_ADDED_BYTES = 64 * 2**20
SAMPLES_AT_ONCE = 256
# Even a sample that the controller predicts perfectly is drawn as if it had this surprise.
MIN_SURPRISE = 0.05
# The columns that hold short copies of parts of `body`.
COPIES = ["asked", "choice", "source"]


def parse_live_samples(rows: Sequence[dict[str, Any]], pictures: Pictures | None = None) -> list[Sample]:
    """Parse a request's rows. A label that no head can use is refused, since no import report would mention it.

    Without `pictures` to read them into, the rows' pictures are only listed.
    """

    def checked(fields: dict[str, Any]) -> list[Sample]:
        for sample in (samples := samples_of(fields, None if pictures is None else pictures.add)):
            check_labels(sample.labels)
        return samples

    return list(chain.from_iterable(request_rows(rows, checked)))


def add(project: Project, samples: Sequence[Sample], pictures: Pictures | None = None) -> dict[str, int]:
    """Add the samples that the buffer lacks with their `pictures`, and evict the oldest that no longer fit."""
    fresh = {row[0]: row for row in _rows(samples)}
    size, stored = ControllerOptions.of(project).controller_replay_size, ReplaySample.objects.filter(project=project)
    with _sole_writer(project), transaction.atomic():
        for keys in bulk.chunks(list(fresh)):
            for key in stored.filter(key__in=keys).values_list("key", flat=True):
                del fresh[key]
        bulk.insert(ReplaySample, ["key", "body", *COPIES], list(fresh.values()), project=project)
        if pictures:
            shown = {key for sample in samples for key in pictures_in(sample.messages)}
            store.save(project, (pictures[key] for key in sorted(shown)))
        newest_to_go = stored.order_by("-pk").values_list("pk", flat=True)[size : size + 1].first()
        evicted = _delete(project, stored.filter(pk__lte=newest_to_go), EVICTION_DELAY) if newest_to_go else 0
        added = len(fresh)
        return {"added": added, "duplicates": len(samples) - added, "evicted": evicted, "size": stored.count()}


def _sole_writer(project: Project) -> AbstractContextManager[None]:
    return exclusive(f"replay-{project.pk}")


def _delete(project: Project, rows: QuerySet[ReplaySample], delay: float = 0) -> int:
    """Delete samples, and leave their pictures to a job, which may have to wait for an import."""
    if rows.filter(store.has_pictures("body")).exists():
        enqueue(SWEEP, project, delay=delay)
    return rows.delete()[0]


def sweep_pictures(job: JobContext) -> dict[str, int]:
    """Delete the pictures that only removed samples showed, and their vectors."""
    with import_lock(job.project, job.progress), _sole_writer(job.project):
        return {"pictures": sweep(job.project)}


def draw_ids(project: Project, count: int, seed: int) -> list[int]:
    """Return the ids of up to `count` samples, drawn by surprise."""
    size = ControllerOptions.of(project).controller_replay_size
    rows = list(ReplaySample.objects.filter(project=project).order_by("-pk").values_list("pk", "surprise")[:size])[::-1]
    return [rows[at][0] for at in draw_indexes(np.array([surprise for _, surprise in rows]), count, seed)]


def draw_indexes(surprise: Floats, count: int, seed: int) -> Ints:
    """Draw up to `count` indexes without repeats, in proportion to max(surprise, MIN_SURPRISE), and sort them."""
    if count >= len(surprise):
        return np.arange(len(surprise))
    weight = np.maximum(surprise, MIN_SURPRISE)
    return np.sort(np.random.default_rng(seed).choice(len(weight), count, replace=False, p=weight / weight.sum()))


def read(ids: Sequence[int]) -> Iterator[tuple[int, Sample]]:
    """Yield each sample with its id, skipping those that have left the buffer meanwhile."""
    for chunk in bulk.chunks(ids, SAMPLES_AT_ONCE):
        for pk, body in ReplaySample.objects.filter(pk__in=chunk).order_by("pk").values_list("pk", "body"):
            yield pk, Sample.from_json(json.loads(body))


def surprise_of(loss: Floats) -> Floats:
    """Return 1 − exp(−loss): for a choice, the probability of a wrong answer. No wild label can exceed 1."""
    return np.asarray(-np.expm1(-np.nan_to_num(np.maximum(loss, 0), nan=np.inf)))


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
            _delete(project, stored.filter(pk__in=chunk))
        audit.record(project, actor, "removed replay samples", removed=len(keys))
    return {"removed": len(keys), **report}


def _rows(samples: Sequence[Sample]) -> Iterator[tuple[str, str, str, str, str]]:
    total = 0
    for number, sample in enumerate(samples, 1):
        # Escaped to ASCII, so that both databases can hold any text.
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


register(
    Place(
        ReplaySample,
        "replay samples",
        content=["body"],
        remarks=COPIES,
        as_json=["body"],
        pictures=["body"],
        teaches=[KIND],
    )
)
