"""Imports that come through the admin or the API: the file is stored, and a job reads it."""

import secrets
import shutil
import tempfile
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import default_storage
from django.utils import timezone

from tiebreak.errors import BadInput
from tiebreak.files.pipeline import ImportOptions, import_files
from tiebreak.files.reading import Source
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project
from tiebreak.text import shorten

JOB = "import"
FOLDER = "uploads"
# How long the file of a failed or cancelled import stays, so that its job can be retried.
KEPT_FOR = timedelta(days=7)


def start_import(project: Project, upload: "File[Any]", options: ImportOptions, *, actor: str) -> Job:
    """The job's result is the import's report."""
    options.check()
    stored = default_storage.save(f"{FOLDER}/{secrets.token_hex(16)}", upload)
    _drop_old_uploads()
    name = shorten(upload.name or "upload", 200)
    return enqueue(JOB, project, {"stored": stored, "name": name, "actor": actor, "options": asdict(options)})


def import_upload(job: JobContext) -> dict[str, Any]:
    stored, name = job.arguments["stored"], job.arguments["name"]
    if not default_storage.exists(stored):
        raise BadInput(f"{name} is no longer stored. Upload it again.")
    with tempfile.TemporaryDirectory() as folder:
        source = Source(Path(folder) / "upload", name)
        with default_storage.open(stored) as upload, source.path.open("wb") as copy:
            shutil.copyfileobj(upload, copy)
        options = ImportOptions(**job.arguments["options"])
        report = import_files(job.project, [source], options, actor=job.arguments["actor"], progress=job.progress)
    default_storage.delete(stored)
    return report


def _drop_old_uploads() -> None:
    for name in default_storage.listdir(FOLDER)[1]:
        with suppress(FileNotFoundError):
            if timezone.now() - default_storage.get_modified_time(f"{FOLDER}/{name}") > KEPT_FOR:
                default_storage.delete(f"{FOLDER}/{name}")
