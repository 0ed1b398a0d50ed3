"""Imports files: check every row, write in hidden chunks, then publish them all at once."""

import hashlib
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

from django.db import transaction
from django.utils import timezone

from tiebreak import bulk
from tiebreak.errors import BadInput
from tiebreak.files import provenance
from tiebreak.files.kinds import Importer, check_sender, importer_for
from tiebreak.files.models import Import
from tiebreak.files.options import ImportOptions
from tiebreak.files.passes import Pass
from tiebreak.files.previewing import Examples
from tiebreak.files.reading import Record, Source
from tiebreak.files.rejects import Rejects, summarise
from tiebreak.files.shapes import SAMPLE_ROWS
from tiebreak.files.spool import Spool
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import Member, Project, Role

__all__ = ["ImportOptions", "import_files"]

ROWS_PER_WRITE = bulk.CHUNK
ROWS_PER_REPORT = 500
MAX_REJECTS_LISTED = 1000


@dataclass
class Report:
    # The import's id, unless nothing was stored.
    batch: int | None = None
    format: str = ""
    read: int = 0
    added: int = 0
    duplicates: int = 0
    erased: int = 0
    rejected: list[dict[str, Any]] = field(default_factory=list)
    rejected_count: int = 0
    # Where the rejected rows were written, if they were.
    rejects_file: str | None = None
    replaced_characters: int = 0
    # The column that each field was read from.
    columns: dict[str, str] = field(default_factory=dict)
    # A few rows as they were understood.
    examples: list[dict[str, Any]] = field(default_factory=list)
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
    sender: Member | None = None,
    progress: Progress = silent,
    rejects: Rejects | None = None,
) -> dict[str, Any]:
    """Import all of the files or none. An unsaved `project` is saved once they have passed their check.

    `sender` is the member whose token sent them. Their role limits what the rows may do.
    """
    options.check()
    check_sender(options.kind, sender)
    with tempfile.TemporaryFile() as scratch, bulk.fewer_collections():
        run = _Run(importer_for(options.kind)(project), options, progress, rejects, Spool(scratch))
        run.importer.identical = options.identical
        run.importer.from_service = sender is not None and sender.role != Role.CURATOR
        return _import(run, sources, actor, sender)


def _import(run: "_Run", sources: Sequence[Source], actor: str, sender: Member | None) -> dict[str, Any]:
    importer, options, progress, project = run.importer, run.options, run.progress, run.importer.project
    digests = {source: run.check(source) for source in sources}
    run.refuse_bad_rows()
    if options.dry_run:
        run.write(digests, None)
        return run.result()
    if project.pk is None:
        project, _ = Project.objects.get_or_create(slug=project.slug, defaults={"name": project.name})
        importer.project = project
    with provenance.sole_importer(project, progress):
        names = importer.erasures.scrub(", ".join(source.name for source in sources))
        batch = Import.objects.create(
            project=project, kind=options.kind, files=names, digests=list(digests.values()), actor=actor, sender=sender
        )
        run.report.batch = batch.pk
        try:
            run.write(digests, batch)
            with transaction.atomic():
                # Without its examples, which an erasure could not search, since they are cut short.
                batch.report, batch.published = run.result() | {"examples": []}, timezone.now()
                batch.save()
                importer.publish(batch)
                audit.record(project, actor, f"imported {options.kind}", names, added=run.report.added)
        except Exception:
            provenance.discard_hidden(project)
            raise
    return run.result()


def store(importer: Importer[Any], rows: Sequence[Any], batch: Import) -> None:
    """Write the rows that `unseen` let through, and record those that it found stored."""
    with bulk.short_write():
        if rows:
            importer.write(rows, batch)
        for model, ids in importer.brought_again.items():
            provenance.record(batch, model.table(), ids)
    importer.brought_again.clear()


class _Run:
    def __init__(
        self, importer: Importer[Any], options: ImportOptions, progress: Progress, rejects: Rejects | None, spool: Spool
    ) -> None:
        self.importer, self.options, self.progress, self.rejects = importer, options, progress, rejects
        self.report, self.spool = Report(dry_run=options.dry_run), spool
        self.formats: dict[str, None] = {}
        self.examples = Examples(importer)
        # Notes on whole files, and those that count rows.
        self.remarks: dict[str, None] = {}
        self.counted: Counter[str] = Counter()
        # How many of each file's records the check took.
        self.taken: Counter[Source] = Counter()

    def result(self) -> dict[str, Any]:
        counts, notes = self.importer.totals()
        result = asdict(self.report) | counts | {"notes": [*notes, *self.report.notes]}
        return dict(self.importer.erasures.scrub(result))

    def check(self, source: Source) -> str:
        """Note the file's bad rows, and return a digest of its good ones."""
        one, digest = Pass(source, self.importer, self.options), hashlib.blake2b(digest_size=16)
        particulars, has_particulars = digest.copy(), False
        self.spool.places.pop(source, None)
        for chunk in bulk.chunks(self._rows(one, checking=True), ROWS_PER_WRITE):
            self.report.read += len(chunk)
            digest.update(b"".join(map(self.importer.fingerprint, chunk)))
            said = list(map(self.importer.particulars, chunk))
            particulars.update(b"\0".join(said))
            has_particulars |= any(said)
            if self.importer.spools:
                self.spool.add(source, chunk)
        self.remarks |= dict.fromkeys(one.finish())
        self.report.examples = self.examples.chosen()
        self.counted += one.shape.notes
        self.formats[one.format] = None
        self.report.format = ", ".join(self.formats)
        self.report.columns |= {name: column for name, column in one.shape.columns.items() if column}
        self.report.replaced_characters += one.reader.replaced_characters
        self._take_notes(self.importer.notes)
        return f"{digest.hexdigest()}-{particulars.hexdigest()}" if has_particulars else digest.hexdigest()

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
            for chunk in self._again(source):
                rows = self.importer.unseen(chunk)
                self.report.added += len(rows)
                if batch is not None:
                    store(self.importer, rows, batch)
        report = self.report
        report.added += self.importer.finish(batch, self.progress)
        report.erased = self.importer.erased
        if report.erased:
            self.counted["Left out because they hold a text that was erased from the project"] = report.erased
        report.duplicates = report.read - report.rejected_count - report.added - report.erased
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
            if count % ROWS_PER_REPORT == 0:
                self.progress(one.reader.position, one.reader.size, f"{doing}: {count:,} rows")
            try:
                shaped = one.shaped(record)
                rows = self.examples.parse(record, shaped) if checking and count < SAMPLE_ROWS else one.parsed(shaped)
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
