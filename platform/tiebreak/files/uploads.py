"""Files that come through the admin or the API: each is stored, may be previewed, and is imported by a job."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import default_storage
from django.dispatch import receiver
from django.http import FileResponse, Http404
from django.utils import timezone

from tiebreak.errors import BadInput
from tiebreak.files.drafts import scratch_folder
from tiebreak.files.kinds import check_options, importer_for
from tiebreak.files.options import ImportOptions
from tiebreak.files.pipeline import Examples, FileParser, Rejects, cell_text, import_files
from tiebreak.files.readers import Reader, Source
from tiebreak.files.readers.sources import check_size
from tiebreak.files.shapes import Fields, Hints, Sample, take_sample
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.projects.models import Member, Project
from tiebreak.projects.text_places import text_erased
from tiebreak.text import shorten

JOB = "import"
FOLDER = "uploads"
# How long rejects stay, and the file of an import that was not finished, so that it can be tried again.
KEPT_FOR = timedelta(days=7)
# The records that a preview reads, and the rows that its table shows.
PREVIEW_RECORDS, PREVIEW_ROWS = 20, 5


@dataclass(frozen=True)
class Upload:
    # Its name in the storage, and the name that the user gave it.
    stored: str
    name: str

    @classmethod
    def keep(cls, project: Project, file: "File[Any]") -> "Upload":
        """Store a file, and delete those of any project that are older than KEPT_FOR."""
        name = shorten(file.name or "upload", 200)
        check_size(file.size, name)
        stored = default_storage.save(f"{FOLDER}/upload-{project.pk}-{secrets.token_hex(16)}", file)
        for old in (f"{FOLDER}/{name}" for name in default_storage.listdir(FOLDER)[1]):
            with suppress(FileNotFoundError):
                if timezone.now() - default_storage.get_modified_time(old) > KEPT_FOR:
                    default_storage.delete(old)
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


@dataclass
class Preview:
    format: str = ""
    # The file's columns, and the one that each field is read from.
    names: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    header: list[str] = field(default_factory=list)
    # Each has its `line`, its `cells` and the `problem` that would reject it.
    rows: list[dict[str, Any]] = field(default_factory=list)
    examples: list[Fields] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why the whole file would be refused. The rows are then the file's own.
    problem: str = ""

    def fill_table(self, header: Sequence[str], rows: Sequence[tuple[int, Fields, str]]) -> None:
        """Show the first of `rows`, each a line, its fields and its problem, in the columns that they fill."""
        rows = rows[:PREVIEW_ROWS]
        self.header = [name for name in header if any(row.get(name) not in (None, "") for _, row, _ in rows)]
        self.rows = [
            {"line": line, "cells": [cell_text(row.get(name)) for name in self.header], "problem": problem}
            for line, row, problem in rows
        ]


def preview(project: Project, source: Source, options: ImportOptions) -> Preview:
    """Show what an import would make of a file's first rows. Raise `BadInput` only if no option could help."""
    reader = Reader(source)
    found = Preview(reader.format, take_sample(reader, Hints()).names)
    records = list(islice(reader, PREVIEW_RECORDS))
    try:
        check_options(options)
        importer = importer_for(options.kind)(project)
        parser, examples, rows = FileParser(source, importer, options), Examples(importer), []
        found.format, found.names, found.columns = parser.format, parser.shape.names, dict(parser.shape.columns)
        for record in records:
            shaped: Sequence[Fields] = []
            try:
                shaped = parser.shaped(record)
                examples.add(record, shaped, parser.parse(shaped))
                rows += [(record.line, row, "") for row in shaped]
            except BadInput as error:
                rows.append((record.line, shaped[0] if shaped else {}, str(error)))
        found.notes, found.examples = [*parser.finish(), *parser.shape.notes], examples.chosen()
        found.fill_table(importer.previewed or importer.fields, rows)
    except BadInput as error:
        found.problem, names = str(error), Sample([record.fields for record in records]).names
        found.fill_table(names, [(record.line, record.fields, record.problem) for record in records])
    return found


def start_import(
    project: Project, upload: "File[Any] | Upload", options: ImportOptions, *, actor: str, sender: Member | None = None
) -> Job:
    """Queue the import of an upload. The job's result is the import's report."""
    check_options(options, sender)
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
    """Serve the rejected rows of an import. `name` is its report's `rejects_file`."""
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


@receiver(text_erased)
def forget_examples(project: Project, **_: Any) -> None:
    """Clear the examples in import jobs' results. They are cut short, so an erasure cannot tell which hold its text."""
    for pk, result in project.jobs.filter(kind=JOB, result__has_key="examples").values_list("pk", "result"):
        project.jobs.filter(pk=pk).update(result={**(result or {}), "examples": []})


queue.register(JOB, import_upload, label="Import a file")
