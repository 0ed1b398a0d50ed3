"""Imports files: check every row, write in hidden chunks, then publish them all at once."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from django.db import connection, transaction
from django.utils import timezone

from tiebreak import bulk
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.kinds import DEFAULT_KIND, Importer, importer_for
from tiebreak.files.models import Import
from tiebreak.files.reading import Reader, Source
from tiebreak.locks import exclusive
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable

ROWS_PER_WRITE = 500
MAX_REJECTS_LISTED = 1000
REJECTS_IN_MESSAGE = 10
# Those that the command and the API know by the same names.
PLAIN_OPTIONS = ("kind", "skip_bad", "dry_run", "annotator", "annotator_kind")


@dataclass(frozen=True)
class ImportOptions:
    kind: str = DEFAULT_KIND
    # Our field's name, and the file's column that holds it.
    mapping: Mapping[str, str] = field(default_factory=dict)
    skip_bad: bool = False
    dry_run: bool = False
    # For the rows that leave these fields blank.
    annotator: str = ""
    annotator_kind: str = ""

    @property
    def defaults(self) -> dict[str, str]:
        given = {"annotator": self.annotator, "annotator_kind": self.annotator_kind}
        return {name: storable(value) for name, value in given.items() if value}

    def check(self) -> None:
        fields = importer_for(self.kind).fields
        if unknown := [name for name in self.mapping if name not in fields]:
            raise BadInput(f"Cannot map {shorten(unknown[0])!r}. The fields are: {', '.join(fields)}.")
        if unknown := [name for name in self.defaults if name not in fields]:
            raise BadInput(f"Rows of the kind {self.kind} have no {unknown[0]}.", field=unknown[0])


@dataclass
class Report:
    format: str = ""
    read: int = 0
    added: int = 0
    duplicates: int = 0
    rejected: list[dict[str, Any]] = field(default_factory=list)
    rejected_count: int = 0
    replaced_characters: int = 0
    notes: list[str] = field(default_factory=list)
    dry_run: bool = False

    def reject(self, source: Source, line: int, reason: str) -> None:
        self.read += 1
        self.rejected_count += 1
        if len(self.rejected) < MAX_REJECTS_LISTED:
            self.rejected.append({"file": source.name, "line": line, "reason": reason})


def import_files(
    project: Project, sources: Sequence[Source], options: ImportOptions, *, actor: str, progress: Progress = silent
) -> dict[str, Any]:
    """All of the files or none. An unsaved `project` is saved once they have passed their check."""
    options.check()
    importer = importer_for(options.kind)(project)
    run = _Run(importer, options, progress)
    digests = {source: run.check(source) for source in sources}
    run.refuse_bad_rows()
    if options.dry_run:
        run.write(digests, None)
        return asdict(run.report)
    if project.pk is None:
        importer.project = project = Project.objects.get_or_create(slug=project.slug, defaults={"name": project.name})[
            0
        ]
    with sole_importer(project, progress):
        names = ", ".join(source.name for source in sources)
        batch = Import.objects.create(project=project, kind=options.kind, files=names, actor=actor)
        try:
            run.write(digests, batch)
            with transaction.atomic():
                batch.report, batch.published = asdict(run.report), timezone.now()
                batch.save()
                importer.publish(batch)
                audit.record(project, actor, f"imported {options.kind}", names, added=run.report.added)
        except Exception:
            _discard_unpublished(project)
            raise
    return asdict(run.report)


@contextmanager
def sole_importer(project: Project, progress: Progress = silent) -> Iterator[None]:
    """Inside it the project has no hidden rows, and no import adds any."""
    with exclusive(f"import {project.pk}", lambda: progress(0, None, "Waiting for another import")):
        _discard_unpublished(project)
        yield


class _Run:
    def __init__(self, importer: Importer[Any], options: ImportOptions, progress: Progress) -> None:
        self.importer, self.options, self.progress = importer, options, progress
        self.report = Report(dry_run=options.dry_run)

    def check(self, source: Source) -> str:
        """Note the file's bad rows, and return a digest of its good ones."""
        reader, digest, before = Reader(source), hashlib.blake2b(digest_size=16), self.report.read
        for row in self._rows(reader, "Checking", self.report):
            self.report.read += 1
            digest.update(self.importer.fingerprint(row))
        if self.report.read == before:
            raise BadInput(f"{source.name}: the file has no rows")
        self.report.format = reader.format
        self.report.replaced_characters += reader.replaced_characters
        self.report.notes = [f"{note} (rows: {count:,})" for note, count in self.importer.notes.items()]
        return digest.hexdigest()

    def refuse_bad_rows(self) -> None:
        report = self.report
        if report.rejected and not self.options.skip_bad:
            lines = ["{file}, line {line}: {reason}".format(**row) for row in report.rejected[:REJECTS_IN_MESSAGE]]
            summary = f"Nothing was imported: {report.rejected_count:,} of {report.read:,} rows cannot be used."
            advice = "Mend them, or import the rest with --skip-bad."
            raise BadInput("\n".join([summary, *lines, advice]), details=asdict(report))

    def write(self, digests: Mapping[Source, str], batch: Import | None) -> None:
        for source, digest in digests.items():
            self.importer.start_file(digest)
            for chunk in bulk.chunks(self._rows(Reader(source), "Importing", Report()), ROWS_PER_WRITE):
                rows = self.importer.unseen(chunk)
                self.report.added += len(rows)
                if rows and batch is not None:
                    with bulk.short_write():
                        self.importer.write(rows, batch)
        self.report.duplicates = self.report.read - self.report.rejected_count - self.report.added

    def _rows(self, reader: Reader, doing: str, report: Report) -> Iterator[Any]:
        mapping, defaults = self.options.mapping, self.options.defaults
        for count, record in enumerate(reader):
            if count % ROWS_PER_WRITE == 0:
                self.progress(reader.position, reader.size, f"{doing} {reader.source.name}: {count:,} rows")
            try:
                if record.problem:
                    raise BadInput(record.problem)
                mapped = {name: record.fields.get(column) for name, column in mapping.items()}
                for name, default in defaults.items():
                    if values.is_blank(mapped.get(name, record.fields.get(name))):
                        mapped[name] = default
                rows = self.importer.parse({**record.fields, **mapped} if mapped else record.fields)
            except BadInput as error:
                report.reject(reader.source, record.line, str(error))
            else:
                yield from rows


def _discard_unpublished(project: Project) -> None:
    """Remove what a failed or killed import left. The caller holds the project's import lock."""
    for batch in project.imports.filter(published=None):
        for model in importer_for(batch.kind).tables:
            table = connection.ops.quote_name(model._meta.db_table)
            # Plain SQL, since the models refuse to delete what was ever visible.
            statement = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE batch_id = %s LIMIT %s)"
            deleted = bulk.CHUNK
            while deleted:
                with bulk.short_write(), connection.cursor() as cursor:
                    cursor.execute(statement, [batch.pk, bulk.CHUNK])
                    deleted = cursor.rowcount
        batch.delete()
