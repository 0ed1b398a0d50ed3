"""Manages what a training run leaves behind: a checkpoint in the database, and scratch files on its host."""

import io
import math
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from django.conf import settings
from django.dispatch import receiver
from numpy.typing import NDArray

from routing.controller.models import KIND, Checkpoint
from tiebreak.jobs.models import Job, Status
from tiebreak.jobs.queue import JobContext
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import all_places, text_erased

Arrays = dict[str, NDArray[Any]]
# A checkpoint is some megabytes, and an epoch may take a tenth of a second.
MIN_SECONDS_APART = 5.0


def earlier_draw(job: JobContext) -> list[int] | None:
    """Return the replay samples of this job's last attempt. A new draw would invalidate its checkpoint."""
    return Checkpoint.objects.filter(project=job.project, job=job.job_id).values_list("drawn", flat=True).first()


class Checkpoints:
    def __init__(self, job: JobContext, fingerprint: str, drawn: list[int]) -> None:
        self.job, self.fingerprint, self.drawn, self.saved = job, fingerprint, drawn, -math.inf

    def load(self) -> Arrays | None:
        """Return the stored state, or None. A checkpoint from other data or settings is deleted."""
        stored = Checkpoint.objects.filter(project=self.job.project)
        with self.job.commit():
            stored.exclude(fingerprint=self.fingerprint).delete()
        if (state := stored.filter(fingerprint=self.fingerprint).values_list("state", flat=True).first()) is None:
            return None
        with np.load(io.BytesIO(state), allow_pickle=False) as archive:
            return dict(archive)

    def save(self, arrays: Arrays) -> None:
        if time.monotonic() - self.saved < MIN_SECONDS_APART:
            return
        np.savez(state := io.BytesIO(), allow_pickle=False, **arrays)
        fields = {"fingerprint": self.fingerprint, "job": self.job.job_id, "drawn": self.drawn}
        with self.job.commit():
            Checkpoint.objects.update_or_create(project=self.job.project, defaults=fields | {"state": state.getvalue()})
        self.saved = time.monotonic()

    def drop(self) -> None:
        with self.job.commit():
            Checkpoint.objects.filter(project=self.job.project, fingerprint=self.fingerprint).delete()


@contextmanager
def scratch_folder(job: JobContext) -> Iterator[Path]:
    """Yield a folder on disk, since /tmp may be memory."""
    home = _remove_dead_scratch(job.job_id)
    with tempfile.TemporaryDirectory(prefix=f"{job.job_id}-", dir=home, ignore_cleanup_errors=True) as name:
        yield Path(name)


def _remove_dead_scratch(starting_job: int = 0) -> Path:
    """Remove the folders of runs that were killed, and return the folder that holds them all."""
    home = Path(settings.TIEBREAK_HOME) / "controller-scratch"
    home.mkdir(parents=True, exist_ok=True)
    # Listed first, so that a run that starts meanwhile keeps its folder.
    folders = list(home.iterdir())
    others = Job.objects.filter(status=Status.RUNNING).exclude(pk=starting_job).values_list("pk", flat=True)
    in_use = tuple(f"{pk}-" for pk in others)
    for folder in folders:
        if not folder.name.startswith(in_use):
            shutil.rmtree(folder, ignore_errors=True)
    return home


@receiver(text_erased)
def drop_unfinished_training(project: Project, models: set[type], **_: Any) -> None:
    """Remove the scratch files and the checkpoint that may still hold an erased text."""
    _remove_dead_scratch()
    if any(KIND in place.teaches and place.model in models for place in all_places()):
        Checkpoint.objects.filter(project=project).delete()
