"""Imports that come through the admin or the API: the file is stored, and a job reads it."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import default_storage
from django.dispatch import receiver
from django.http import FileResponse, Http404
from django.utils import timezone

from tiebreak.erasure.residue import text_erased
from tiebreak.errors import BadInput
from tiebreak.files.drafts import scratch_folder
from tiebreak.files.kinds import check_sender
from tiebreak.files.options import ImportOptions
from tiebreak.files.pipeline import import_files
from tiebreak.files.reading import Source
from tiebreak.files.reading.sources import check_size
from tiebreak.files.rejects import Rejects
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Member, Project
from tiebreak.text import shorten

JOB = "import"
FOLDER = "uploads"
# How long rejects stay, and the file of an import that was not finished, so that it can be tried again.
KEPT_FOR = timedelta(days=7)


@dataclass(frozen=True)
class Upload:
    stored: str
    name: str

    @classmethod
    def keep(cls, project: Project, file: "File[Any]") -> "Upload":
        name = shorten(file.name or "upload", 200)
        check_size(file.size, name)
        stored = default_storage.save(f"{FOLDER}/upload-{project.pk}-{secrets.token_hex(16)}", file)
        _drop_old_uploads()
        return cls(stored, name)

    @contextmanager
    def opened(self) -> Iterator[Source]:
        if not default_storage.exists(self.stored):
            raise BadInput(f"{self.name} is no longer stored. Upload it again.")
        with scratch_folder() as folder:
            try:
                path = Path(default_storage.path(self.stored))
            except NotImplementedError:
                path = folder / "upload"
                with default_storage.open(self.stored) as upload, path.open("wb") as copy:
                    shutil.copyfileobj(upload, copy)
            yield Source(path, self.name)


def start_import(
    project: Project, upload: "File[Any] | Upload", options: ImportOptions, *, actor: str, sender: Member | None = None
) -> Job:
    """The job's result is the import's report."""
    options.check()
    check_sender(options.kind, sender)
    kept = upload if isinstance(upload, Upload) else Upload.keep(project, upload)
    who = {"actor": actor, "sender": sender and sender.pk}
    return enqueue(JOB, project, {**asdict(kept), **who, "options": asdict(options)})


def import_upload(job: JobContext) -> dict[str, Any]:
    upload, options = Upload(job.arguments["stored"], job.arguments["name"]), ImportOptions(**job.arguments["options"])
    with upload.opened() as source, tempfile.TemporaryFile() as stream:
        rejects = Rejects(stream, secrets.token_hex(16)) if options.skip_bad else None
        actor, sent_by = job.arguments["actor"], job.arguments.get("sender")
        sender = job.project.members.get(pk=sent_by) if sent_by else None
        report = import_files(
            job.project, [source], options, actor=actor, sender=sender, progress=job.progress, rejects=rejects
        )
        if report["rejects_file"]:
            default_storage.save(_rejects_path(job.project, report["rejects_file"]), File(stream))
    if not options.dry_run:
        job.after_success(partial(default_storage.delete, upload.stored))
    return report


def rejects_response(project: Project, name: str) -> FileResponse:
    """`name` is a report's `rejects_file`."""
    if len(name) > 100 or not default_storage.exists(path := _rejects_path(project, name)):
        raise Http404(f"There is no such file. Rejected rows are kept for {KEPT_FOR.days} days.")
    stream = default_storage.open(path)
    return FileResponse(stream, as_attachment=True, filename="rejects.jsonl", content_type="application/x-ndjson")


def stored_names(project: Project) -> list[str]:
    """List the project's uploads and rejects, and those uploads of release 0.1.0 that no other project's job needs."""
    others = Job.objects.filter(kind=JOB).exclude(project=project).values_list("arguments", flat=True)
    theirs, own = {arguments["stored"] for arguments in others}, (f"upload-{project.pk}-", f"rejects-{project.pk}-")
    with suppress(FileNotFoundError):
        names = (name for name in default_storage.listdir(FOLDER)[1] if name.startswith(own) or "-" not in name)
        return [path for name in names if (path := f"{FOLDER}/{name}") not in theirs]
    return []


def delete_uploads(project: Project) -> None:
    for name in stored_names(project):
        default_storage.delete(name)


def _rejects_path(project: Project, name: str) -> str:
    return f"{FOLDER}/rejects-{project.pk}-{name}"


def _drop_old_uploads() -> None:
    for name in default_storage.listdir(FOLDER)[1]:
        with suppress(FileNotFoundError):
            if timezone.now() - default_storage.get_modified_time(f"{FOLDER}/{name}") > KEPT_FOR:
                default_storage.delete(f"{FOLDER}/{name}")


@receiver(text_erased)
def forget_examples(project: Project, **_: Any) -> None:
    """Examples are cut short, so an erasure could not tell which of them hold the start of its text."""
    for pk, result in project.jobs.filter(kind=JOB, result__has_key="examples").values_list("pk", "result"):
        project.jobs.filter(pk=pk).update(result={**(result or {}), "examples": []})
