"""Imports files: check every row, write in hidden chunks, then publish them all at once."""

import hashlib
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import PurePath
from typing import Any

from django.db import connection, transaction
from django.utils import timezone

from tiebreak import bulk
from tiebreak.errors import BadInput
from tiebreak.files.kinds import Importer, importer_for
from tiebreak.files.models import Import
from tiebreak.files.options import ImportOptions
from tiebreak.files.passes import Pass
from tiebreak.files.reading import Record, Source
from tiebreak.files.rejects import Rejects, summarise
from tiebreak.files.spool import Spool
from tiebreak.locks import exclusive
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import Project

__all__ = ["ImportOptions", "import_files", "sole_importer"]

ROWS_PER_WRITE = 500
MAX_REJECTS_LISTED = 1000


@dataclass
class Report:
    format: str = ""
    read: int = 0
    added: int = 0
    duplicates: int = 0
    rejected: list[dict[str, Any]] = field(default_factory=list)
    rejected_count: int = 0
    # Where the rejected rows were written, if they were.
    rejects_file: str | None = None
    replaced_characters: int = 0
    # The column that each field was read from.
    columns: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    dry_run: bool = False

    def reject(self, record: Record, reason: str) -> None:
        self.read += 1
        self.rejected_count += 1
        if len(self.rejected) < MAX_REJECTS_LISTED:
            self.rejected.append({"file": record.file, "line": record.line, "reason": reason})


def import_files(
    project: Project,
    sources: Sequence[Source],
    options: ImportOptions,
    *,
    actor: str,
    progress: Progress = silent,
    rejects: Rejects | None = None,
) -> dict[str, Any]:
    """All of the files or none. An unsaved `project` is saved once they have passed their check."""
    options.check()
    with tempfile.TemporaryFile() as scratch:
        run = _Run(importer_for(options.kind)(project), options, progress, rejects, Spool(scratch))
        return _import(run, sources, actor)


def _import(run: "_Run", sources: Sequence[Source], actor: str) -> dict[str, Any]:
    importer, options, progress, project = run.importer, run.options, run.progress, run.importer.project
    digests = {source: run.check(source) for source in sources}
    run.refuse_bad_rows()
    if options.dry_run:
        run.write(digests, None)
        return run.result()
    if project.pk is None:
        project, _ = Project.objects.get_or_create(slug=project.slug, defaults={"name": project.name})
        importer.project = project
    with sole_importer(project, progress):
        names = ", ".join(source.name for source in sources)
        batch = Import.objects.create(project=project, kind=options.kind, files=names, actor=actor)
        try:
            run.write(digests, batch)
            with transaction.atomic():
                batch.report, batch.published = run.result(), timezone.now()
                batch.save()
                importer.publish(batch)
                audit.record(project, actor, f"imported {options.kind}", names, added=run.report.added)
        except Exception:
            _discard_unpublished(project)
            raise
    return run.result()


@contextmanager
def sole_importer(project: Project, progress: Progress = silent) -> Iterator[None]:
    """Inside it the project has no hidden rows, and no import adds any."""
    with exclusive(f"import {project.pk}", lambda: progress(0, None, "Waiting for another import")):
        _discard_unpublished(project)
        yield


class _Run:
    def __init__(
        self, importer: Importer[Any], options: ImportOptions, progress: Progress, rejects: Rejects | None, spool: Spool
    ) -> None:
        self.importer, self.options, self.progress, self.rejects = importer, options, progress, rejects
        self.report, self.spool = Report(dry_run=options.dry_run), spool
        self.formats: dict[str, None] = {}
        # Notes on whole files, and those that count rows.
        self.remarks: dict[str, None] = {}
        self.counted: Counter[str] = Counter()
        # How many of each file's records the check took.
        self.taken: Counter[Source] = Counter()

    def result(self) -> dict[str, Any]:
        counts, notes = self.importer.totals()
        return asdict(self.report) | counts | {"notes": [*notes, *self.report.notes]}

    def check(self, source: Source) -> str:
        """Note the file's bad rows, and return a digest of its good ones."""
        one, digest = Pass(source, self.importer, self.options), hashlib.blake2b(digest_size=16)
        self.spool.places.pop(source, None)
        for chunk in bulk.chunks(self._rows(one, checking=True), ROWS_PER_WRITE):
            self.report.read += len(chunk)
            digest.update(b"".join(map(self.importer.fingerprint, chunk)))
            if self.importer.spools:
                self.spool.add(source, chunk)
        self.remarks |= dict.fromkeys(one.finish())
        self.counted += one.shape.notes
        self.formats[one.format] = None
        self.report.format = ", ".join(self.formats)
        self.report.columns |= {name: column for name, column in one.shape.columns.items() if column}
        self.report.replaced_characters += one.reader.replaced_characters
        self._take_notes(self.importer.notes)
        return digest.hexdigest()

    def refuse_bad_rows(self) -> None:
        report = self.report
        if report.rejected and not self.options.skip_bad:
            summary = f"Nothing was imported: {report.rejected_count:,} of {report.read:,} rows cannot be used."
            advice = ["Mend them, or import the rest with --skip-bad."] if report.rejected_count < report.read else []
            report.rejects_file = None
            raise BadInput("\n".join([summary, *summarise(report.rejected), *advice]), details=asdict(report))

    def write(self, digests: Mapping[Source, str], batch: Import | None) -> None:
        # The second pass may note the same rows again, and may add what only the project can tell.
        checked = self.importer.notes.copy()
        self.importer.notes.clear()
        for source, digest in digests.items():
            self.importer.start_file(digest)
            self.importer.untraced = 0
            for chunk in self._again(source):
                rows = self.importer.unseen(chunk)
                self.report.added += len(rows)
                if rows and batch is not None:
                    with bulk.short_write():
                        self.importer.write(rows, batch)
            if self.importer.untraced and _imported_before(self.importer, source):
                note = (
                    f"A file named {PurePath(source.name).name} was imported before. Any of this one's "
                    f"{self.importer.untraceable} that it also held are counted again"
                )
                self.counted[note] += self.importer.untraced
        if self.report.rejected_count and self.importer.untraceable and batch is not None:
            note = (
                "After mending, import only the rejected rows. "
                f"Importing the whole mended file would count its {self.importer.untraceable} again."
            )
            self.remarks[note] = None
        self.report.duplicates = self.report.read - self.report.rejected_count - self.report.added
        self._take_notes(checked | self.importer.notes)

    def _again(self, source: Source) -> Iterator[list[Any]]:
        if not self.importer.spools:
            one = Pass(source, self.importer, self.options)
            yield from bulk.chunks(self._rows(one, checking=False), ROWS_PER_WRITE)
        for count, chunk in enumerate(self.spool.chunks(source)):
            doing = f"Importing {source.name}: {count * ROWS_PER_WRITE:,} rows"
            self.progress(count, len(self.spool.places[source]), doing)
            yield chunk

    def _take_notes(self, importers: Counter[str]) -> None:
        counted = (f"{note} (rows: {count:,})" for note, count in (self.counted + importers).items())
        self.report.notes = [*self.remarks, *counted]

    def _rows(self, one: Pass, *, checking: bool) -> Iterator[Any]:
        doing = f"{'Checking' if checking else 'Importing'} {one.source.name}"
        for count, record in enumerate(self._records(one, checking=checking)):
            if count % ROWS_PER_WRITE == 0:
                self.progress(one.reader.position, one.reader.size, f"{doing}: {count:,} rows")
            try:
                rows = one.parsed(one.shaped(record))
            except BadInput as error:
                if checking:
                    self._reject(record, str(error))
            else:
                yield from rows

    def _records(self, one: Pass, *, checking: bool) -> Iterator[Record]:
        if (limit := self.options.max_rows) is None:
            yield from one.reader
            return
        if checking:
            self.taken[one.source] = 0
        taken = 0
        allowed = limit - self.taken.total() if checking else self.taken[one.source]
        for record in islice(one.reader, min(allowed, sys.maxsize)):
            taken += 1
            yield record
        self.taken[one.source] = taken
        if self.taken.total() == limit:
            self.remarks[f"Stopped at the limit of {limit:,} rows."] = None

    def _reject(self, record: Record, reason: str) -> None:
        self.report.reject(record, reason)
        if self.rejects:
            self.rejects.add(record, reason)
            self.report.rejects_file = self.rejects.name


def _imported_before(importer: Importer[Any], source: Source) -> bool:
    """Going by the file's name, in whatever folder."""
    if importer.project.pk is None:
        return False
    name = PurePath(source.name).name
    earlier = importer.project.imports.filter(kind=importer.kind, files__contains=name).exclude(published=None)
    listed = (f", {files}, " for files in earlier.values_list("files", flat=True))
    return any(f", {name}, " in files or f"/{name}, " in files or f"{name}/, " in files for files in listed)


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
