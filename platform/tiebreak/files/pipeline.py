"""The import pipeline: check every row, write the new ones in hidden chunks, then publish them all at once.

A file's records come from a `Reader`, its `Shape` turns each into our fields, and the kind's `Importer` parses those
into rows. Between the check and the write the rows wait in a scratch file, so that memory stays flat.
"""

import hashlib
import json
import pickle
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice, zip_longest
from operator import itemgetter
from pathlib import PurePath
from typing import IO, Any

from django.db import transaction
from django.utils import timezone

from tiebreak import values
from tiebreak.db import bulk
from tiebreak.errors import BadInput
from tiebreak.files import pictures, provenance
from tiebreak.files.kinds import Importer, check_options, importer_for
from tiebreak.files.models import HIDDEN, Import
from tiebreak.files.options import ImportOptions
from tiebreak.files.readers import Reader, Record, Source, errors_at
from tiebreak.files.shapes import CAUSE_COLUMN, SAMPLE_ROWS, Fields, take_sample
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import Member, Project, Role
from tiebreak.text import shorten

ROWS_PER_WRITE = bulk.CHUNK
ROWS_PER_PROGRESS = 500
MAX_REJECTS_LISTED = 1000
CAUSES_SHOWN = 10
LINES_SHOWN = 5
EXAMPLES = 3
CELL_LENGTH = 140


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


@dataclass(frozen=True)
class Rejects:
    """Takes the rejected rows as JSON Lines that can be mended and imported. An unreadable line stands as it was."""

    stream: IO[bytes]
    # What the report calls the file.
    name: str

    def add(self, record: Record, reason: str) -> None:
        fields = {**record.fields, CAUSE_COLUMN: f"{record.file}, line {record.line}: {reason}"}
        line = record.raw.strip() or json.dumps(fields, ensure_ascii=False, default=str)
        self.stream.write(f"{line}\n".encode(errors="replace"))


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
    check_options(options, sender)
    importer = importer_for(options.kind)(project)
    importer.identical = options.identical
    importer.from_service = sender is not None and sender.role != Role.CURATOR
    with tempfile.TemporaryFile() as scratch, bulk.fewer_collections():
        run = _Run(importer, options, progress, rejects, scratch)
        for source in sources:
            run.check(source)
        run.refuse_bad_rows()
        if options.dry_run:
            run.write(None)
        else:
            _write_and_publish(run, sources, actor, sender)
        return run.result()


def _write_and_publish(run: "_Run", sources: Sequence[Source], actor: str, sender: Member | None) -> None:
    importer, project = run.importer, run.importer.project
    if project.pk is None:
        project, _ = Project.objects.get_or_create(slug=project.slug, defaults={"name": project.name})
        importer.project = project
    with provenance.sole_importer(project, run.progress):
        names = importer.erasures.scrub(", ".join(source.name for source in sources))
        digests = [digest for digest, _ in run.checked.values()]
        batch = project.imports.create(kind=importer.kind, files=names, digests=digests, actor=actor, sender=sender)
        run.report.batch = batch.pk
        try:
            run.write(batch)
            shown = pictures.store_hidden(batch, importer.pictures, run.progress)
            with transaction.atomic():
                # Examples are not kept: they are cut short, so an erasure could not find its text in them.
                batch.report, batch.published = run.result() | {"examples": []}, timezone.now()
                batch.save()
                pictures.show(project, shown)
                importer.publish(batch)
                audit.record(project, actor, f"imported {importer.kind}", names, added=run.report.added)
        except Exception:
            provenance.discard_hidden(project)
            raise


def store(importer: Importer[Any], rows: Sequence[Any], batch: Import) -> None:
    """Write the rows that `unseen` let through, and link the import to those that it found stored."""
    for some in bulk.turns(rows):
        with bulk.short_write():
            importer.write(some, batch)
    with bulk.short_write():
        for model, ids in importer.brought_again.items():
            provenance.record(batch, model.table(), ids)
    importer.brought_again.clear()


class _Run:
    """One import of some files, and its report so far."""

    def __init__(
        self,
        importer: Importer[Any],
        options: ImportOptions,
        progress: Progress,
        rejects: Rejects | None,
        scratch: IO[bytes],
    ) -> None:
        self.importer, self.options, self.progress, self.rejects = importer, options, progress, rejects
        self.report, self.examples = Report(dry_run=options.dry_run), Examples(importer)
        # The scratch file has no name, so nothing is unpickled from it that this object did not write.
        self.scratch = scratch
        # Each file's digest, and where each chunk of its rows starts in the scratch file.
        self.checked: dict[Source, tuple[str, list[int]]] = {}
        self.records_read: Counter[Source] = Counter()
        self.formats: dict[str, None] = {}
        self.file_notes: dict[str, None] = {}
        self.row_notes: Counter[str] = Counter()

    def check(self, source: Source) -> None:
        """Parse a file, note its bad rows, and put its good ones in the scratch file."""
        parser, offsets = FileParser(source, self.importer, self.options), []
        digest, particulars = hashlib.blake2b(digest_size=16), hashlib.blake2b(digest_size=16)
        has_particulars = False
        for chunk in bulk.chunks(self._good_rows(parser), ROWS_PER_WRITE):
            self.report.read += len(chunk)
            digest.update(b"".join(map(self.importer.fingerprint, chunk)))
            each = list(map(self.importer.particulars, chunk))
            particulars.update(b"\0".join(each))
            has_particulars |= any(each)
            offsets.append(self.scratch.tell())
            pickle.dump(chunk, self.scratch, pickle.HIGHEST_PROTOCOL)
        self.checked[source] = digest.hexdigest() + (f"-{particulars.hexdigest()}" if has_particulars else ""), offsets
        self.file_notes |= dict.fromkeys(parser.finish())
        self.row_notes += parser.shape.notes
        self.formats[parser.format] = None
        self.report.format, self.report.examples = ", ".join(self.formats), self.examples.chosen()
        self.report.columns |= {name: column for name, column in parser.shape.columns.items() if column}
        self.report.replaced_characters += parser.reader.replaced_characters
        parser.reader.close()

    def _good_rows(self, parser: "FileParser") -> Iterator[Any]:
        reader, limit, count = parser.reader, self.options.max_rows, 0
        # A file that is named twice uses up the limit once.
        self.records_read[reader.source] = 0
        records = reader if limit is None else islice(reader, min(limit - self.records_read.total(), sys.maxsize))
        for count, record in enumerate(records, 1):
            # A row with a picture takes a thousand times as long.
            if count % ROWS_PER_PROGRESS == 1 or self.importer.pictures:
                self.progress(reader.position, reader.size, f"Checking {reader.source.name}: {count - 1:,} rows")
            try:
                rows = parser.parse(shaped := parser.shaped(record))
                if count <= SAMPLE_ROWS:
                    self.examples.add(record, shaped, rows)
            except BadInput as error:
                self._reject(record, str(error))
            else:
                for some in rows:
                    yield from some
        self.records_read[reader.source] = count
        if self.records_read.total() == limit:
            self.file_notes[f"Stopped at the limit of {limit:,} rows."] = None

    def _reject(self, record: Record, reason: str) -> None:
        self.report.read += 1
        self.report.rejected_count += 1
        if len(self.report.rejected) < MAX_REJECTS_LISTED:
            self.report.rejected.append({"file": record.file, "line": record.line, "reason": reason})
        if self.rejects:
            self.rejects.add(record, reason)
            self.report.rejects_file = self.rejects.name

    def refuse_bad_rows(self) -> None:
        report = self.report
        if report.rejected and not self.options.skip_bad:
            summary = f"Nothing was imported: {report.rejected_count:,} of {report.read:,} rows cannot be used."
            advice = ["Mend them, or import the rest with --skip-bad."] if report.rejected_count < report.read else []
            details = asdict(report) | {"rejects_file": None, "notes": self._notes()}
            raise BadInput("\n".join([summary, *list_causes(report.rejected), *advice]), details=details)

    def write(self, batch: Import | None) -> None:
        """Store the checked rows that the project does not have. Without a `batch`, only count them."""
        importer, report = self.importer, self.report
        for source, (digest, offsets) in self.checked.items():
            importer.start_file(digest)
            for count, offset in enumerate(offsets):
                self.progress(count, len(offsets), f"Importing {source.name}: {count * ROWS_PER_WRITE:,} rows")
                self.scratch.seek(offset)
                rows = importer.unseen(pickle.load(self.scratch))
                report.added += len(rows)
                if batch is not None:
                    store(importer, rows, batch)
        report.added += importer.finish(batch, self.progress)
        report.erased = importer.erased
        report.duplicates = report.read - report.rejected_count - report.added - report.erased
        self.row_notes["Left out because they hold a text that was erased from the project"] = report.erased
        if report.added:
            self._note_first_release()

    def _note_first_release(self) -> None:
        """Warn of an import of the same files by release 0.1.0. If it misread them, their rows look new now."""
        names = {PurePath(source.name).name for source in self.checked}
        earlier = Import.objects.filter(project=self.importer.project.pk, kind=self.importer.kind).exclude(HIDDEN)
        for pk, files, digests in earlier.values_list("pk", "files", "digests"):
            # That release recorded no digests.
            if not digests and names & {PurePath(name).name for name in files.split(", ")}:
                advice = "If that was this file, read otherwise, retract it so that its rows count once"
                self.file_notes[f"Import {pk}, by release 0.1.0, had a file of this name. {advice}."] = None

    def result(self) -> dict[str, Any]:
        counts, notes = self.importer.totals()
        return dict(self.importer.erasures.scrub(asdict(self.report) | counts | {"notes": [*notes, *self._notes()]}))

    def _notes(self) -> list[str]:
        # Adding counters drops the notes that concern no row.
        counted = self.row_notes + self.importer.notes
        return [*self.file_notes, *(f"{note} (rows: {count:,})" for note, count in counted.items())]


def list_causes(rejected: Iterable[dict[str, Any]]) -> list[str]:
    """Return a sentence for each cause of rejection, with the first lines that it concerns."""
    causes: dict[tuple[str, str], list[int]] = defaultdict(list)
    for row in rejected:
        causes[row["file"], row["reason"]].append(row["line"])
    sentences = []
    for (file, reason), (first, *others) in islice(causes.items(), CAUSES_SHOWN):
        also = ", ".join(map(str, others[:LINES_SHOWN])) + (" and more" if others[LINES_SHOWN:] else "")
        sentences.append(f"{file}, line {first}: {reason}" + (f" (also {also})" if others else ""))
    return sentences


class FileParser:
    """Detects one file's shape, and turns its records into an importer's rows."""

    def __init__(self, source: Source, importer: Importer[Any], options: ImportOptions) -> None:
        self.reader, self.importer, self.defaults = Reader(source), importer, options.defaults
        sample = take_sample(self.reader, options.hints)
        with errors_at(self.reader.source.name):
            self.shape = importer.detect(sample, options.hints)
        self.format = f"{self.reader.format}/{self.shape.name}"

    def shaped(self, record: Record) -> Sequence[Fields]:
        """Return what a record says in our own fields. One record may hold several rows, such as several votes."""
        if record.problem:
            raise BadInput(record.problem)
        self.importer.pictures.folder = self.reader.folder(record)
        rows = list(self.shape.rows(record.fields))
        for name, default in self.defaults.items():
            rows = [row | {name: default} if values.is_blank(row.get(name)) else row for row in rows]
        return rows

    def parse(self, shaped: Sequence[Fields]) -> list[Sequence[Any]]:
        """Return the rows of each of `shaped`. All are parsed first, so that a record is taken or rejected whole."""
        return [self.importer.parse(fields) for fields in shaped]

    def finish(self) -> list[str]:
        with errors_at(self.reader.source.name):
            return self.shape.finish()


class Examples:
    """Chooses the rows that a report shows. With one of each verdict, a reversed reading shows at a glance."""

    def __init__(self, importer: Importer[Any]) -> None:
        self.importer = importer
        # The first few examples of each verdict, each with its place among all of them.
        self.by_verdict: dict[str, list[tuple[int, Fields]]] = defaultdict(list)

    def add(self, record: Record, shaped: Sequence[Fields], parsed: Sequence[Sequence[Any]]) -> None:
        pairs = ((row, fields) for fields, rows in zip(shaped, parsed, strict=True) for row in rows)
        for row, fields in islice(pairs, SAMPLE_ROWS):
            example = self.importer.example(row, fields)
            alike = self.by_verdict[str(example.get("verdict"))]
            # Once it is cut short, an erased text could no longer be found and taken out.
            if example and len(alike) < EXAMPLES and self.importer.erasures.scrub(example) == example:
                # A list of pairs, since PostgreSQL would reorder an object's keys.
                cells = [[name, cell] for name, value in example.items() if (cell := cell_text(value))]
                alike.append((sum(map(len, self.by_verdict.values())), {"line": record.line, "read_as": cells}))

    def chosen(self) -> list[Fields]:
        in_turn = [one for some in zip_longest(*self.by_verdict.values()) for one in some if one]
        return [example for _, example in sorted(in_turn[:EXAMPLES], key=itemgetter(0))]


def cell_text(value: Any) -> str:
    """Shorten a value to one line for a table. A conversation shows its last message."""
    if isinstance(value, list) and value and isinstance(value[-1], dict) and "role" in value[-1]:
        return cell_text(value[-1]) if len(value) == 1 else f"({len(value)} turns) {cell_text(value[-1])}"
    if isinstance(value, dict) and value.get("content"):
        return cell_text(value["content"])
    return "" if value is None else shorten(value, CELL_LENGTH)
