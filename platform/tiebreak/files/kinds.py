"""The kinds of import. An app adds one by registering an `Importer`, with a `Retractor` if it needs one."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from django.db.models import Q

from tiebreak.errors import BadInput, Forbidden
from tiebreak.files.erased_texts import Erasures
from tiebreak.files.models import Import, Imported
from tiebreak.files.options import ImportOptions
from tiebreak.files.shapes import Hints, Sample, Shape
from tiebreak.images.reading import Pictures
from tiebreak.progress import Progress
from tiebreak.projects.models import Member, Project, Role
from tiebreak.text import shorten

if TYPE_CHECKING:
    from tiebreak.projects.text_places import Place

Row = TypeVar("Row")
# A row of a table, by column.
StoredRow = dict[str, Any]
CLEANED = "A text that was erased from the project was taken out"


class Retractor:
    """The hooks that a kind has in retracting one of its imports, and in undoing that. By default they do nothing."""

    def __init__(self, batch: Import, identical: str = "") -> None:
        self.batch, self.project, self.identical = batch, batch.project, identical

    def alone(self, progress: Progress) -> AbstractContextManager[None]:
        """Return a lock, held while the import is being hidden, against jobs that store references to its rows."""
        return nullcontext()

    def keeps(self, model: type[Imported]) -> list[Q]:
        """Return the conditions under which a row stays although no import or other row needs it."""
        return []

    def prepare(self) -> dict[str, Any]:
        """Run just before the import is hidden, in a preview too. Returns more facts for the report."""
        return {}

    def retracted(self) -> None:
        """Run in the transaction that hides the import, once the rows that stay have left it."""

    def update(self, model: type[Imported], rows: Sequence[StoredRow]) -> None:
        """Bring copied rows up to date, in place, before they are put back.

        Each foreign key points at today's row, and `copied_` before its name gives the id that the copy had.
        """

    def match(self, model: type[Imported], rows: Sequence[StoredRow], taken: Iterable[int]) -> dict[int, int]:
        """Map the ids of copied rows to stored rows, other than those `taken`, that are the same under another key."""
        return {}

    def restored(self) -> None:
        """Run in the transaction that makes the import visible again."""


class Importer(ABC, Generic[Row]):
    """Imports one kind of row. The pipeline makes one for each import.

    It checks every file with `detect` and `parse`, whose rows it pickles. Then it calls `start_file` for each file,
    `unseen` and `write` for each chunk of rows, and at last `finish` and `publish`.
    """

    kind: ClassVar[str]
    # The names that --map may give a column to.
    fields: ClassVar[Sequence[str]]
    # Those that the upload page always offers to map, and those that its preview shows (all, if there are none).
    essential: ClassVar[Sequence[str]] = ()
    previewed: ClassVar[Sequence[str]] = ()
    # The tables that it writes to, children first, so that an import can be removed in this order.
    tables: ClassVar[Sequence[type[Imported]]]
    retractor: ClassVar[type[Retractor]] = Retractor
    # Whether a service may import this kind. If so, the importer must heed `from_service`.
    open_to_services: ClassVar[bool] = False

    def __init__(self, project: Project) -> None:
        self.project = project
        # What the user should know, and how many rows it concerns.
        self.notes: Counter[str] = Counter()
        # One of IDENTICAL, if the user has said.
        self.identical = ""
        # Whether the rows lack a curator's authority, so that they may add data but settle nothing.
        self.from_service = False
        # What `unseen` passed over: the ids of stored rows, until they are recorded, and a count of erased ones.
        self.brought_again: dict[type[Imported], list[int]] = defaultdict(list)
        self.erased = 0
        self.seen: set[str] = set()
        # `parse` reads a row's pictures with this. The pipeline stores those that the written rows refer to.
        self.pictures = Pictures()

    @cached_property
    def erasures(self) -> Erasures:
        return Erasures(self.project)

    def with_new_keys(self, place: "Place", keyed: Sequence[tuple[Sequence[str], Row]]) -> list[Row]:
        """Do the work of `unseen` for a kind with one table. Each row has its key, then any that it may also have."""
        [model] = self.tables
        stored, fresh = model.ids_by_identity(self.project, {key for keys, _ in keyed for key in keys}), []
        for keys, row in keyed:
            if not self.seen.isdisjoint(keys):
                continue
            self.seen.add(keys[0])
            if found := [stored[key] for key in keys if key in stored]:
                self.brought_again[model] += found
            elif (cleaned := self._without_erased_texts(place, row)) is not None:
                fresh.append(cleaned)
            else:
                self.erased += 1
        return fresh

    def _without_erased_texts(self, place: "Place", row: Any) -> Any:
        """Return a dataclass of the place's columns as the project's erasures leave it, or None if they delete it."""

        def columns() -> StoredRow:
            return {name: getattr(row, name, None) for name in place.columns}

        for erasure, needle in self.erasures.found_in(lambda: columns().values()):
            if changes := place.changes(needle, columns()):
                if erasure.replacement is None and place.is_content(changes):
                    return None
                self.notes[CLEANED] += 1
                row = replace(row, **changes, **place.cleared)
        return row

    def detect(self, sample: Sample, hints: Hints) -> Shape:
        """Return the shape that turns the file's records into what `parse` takes, or raise `BadInput` if none does."""
        return Shape(sample, hints, self.fields)

    @abstractmethod
    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        """Return a record's rows, with no query. Raise `BadInput` with the cause; the pipeline adds file and line."""

    def example(self, row: Row, record: dict[str, Any]) -> dict[str, Any]:
        """Say how a row was understood, as values by their labels. `record` is what `parse` was given.

        A report shows rows of different `verdict` where it can.
        """
        return {name: record.get(name) for name in self.previewed or self.fields}

    def totals(self) -> tuple[dict[str, int], list[str]]:
        """Return the kind's own counts for the report, and notes that state them."""
        return {}, []

    @abstractmethod
    def fingerprint(self, row: Row) -> bytes:
        """Return bytes that are the same for the same content, however the file was saved."""

    def particulars(self, row: Row) -> bytes:
        """Return what tells apart rows with one fingerprint. If any row has some, the digest gets a second part."""
        return b""

    @abstractmethod
    def start_file(self, digest: str) -> None:
        """Prepare for a file's rows, before they come to `unseen`. `digest` is a hash of all their fingerprints."""

    @abstractmethod
    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Return the rows that are new to the project and to this import. Write nothing: a dry run stops here."""

    @abstractmethod
    def write(self, rows: Sequence[Row], batch: Import) -> None:
        """Store new rows, inside the caller's transaction. Change nothing that is visible before the import is."""

    def finish(self, batch: Import | None, progress: Progress) -> int:
        """Store the rows that `unseen` held back until every file was read, and count the new ones.

        A dry run has no `batch`.
        """
        return 0

    @abstractmethod
    def publish(self, batch: Import) -> None:
        """Update what follows from the rows, in the transaction that makes them visible."""


importers: dict[str, type[Importer[Any]]] = {}


def register(importer: type[Importer[Any]]) -> None:
    importers[importer.kind] = importer


def importer_for(kind: str) -> type[Importer[Any]]:
    if kind not in importers:
        raise BadInput(f"There is no kind {shorten(kind)!r}. The kinds are: {', '.join(importers)}.", field="kind")
    return importers[kind]


def check_options(options: ImportOptions, sender: Member | None = None) -> None:
    """Refuse options that do not suit the kind, and a sender who may not import it.

    The admin and the command line have no `sender`.
    """
    kind, importer = options.kind, importer_for(options.kind)
    if unknown := [name for name in options.mapping if name not in importer.fields]:
        known = ", ".join(importer.fields)
        raise BadInput(f"Cannot map {shorten(unknown[0])!r}. The fields are: {known}.", field="map")
    if unknown := [name for name in options.defaults if name not in importer.fields]:
        raise BadInput(f"Rows of the kind {kind} have no {unknown[0]}.", field=unknown[0])
    if "winner" not in importer.fields and (options.scale or options.vouch):
        raise BadInput(f"Rows of the kind {kind} have no verdicts.", field="scale" if options.scale else "vouch")
    if options.max_rows is not None and options.max_rows < 1:
        raise BadInput("The number of rows to read must be 1 or more.", field="max_rows")
    if options.keep_retries and "feature_id" not in importer.fields:
        raise BadInput(f"Rows of the kind {kind} have no retries.", field="keep_retries")
    if sender and sender.role != Role.CURATOR and not (sender.role == Role.SERVICE and importer.open_to_services):
        raise Forbidden(f"Only a curator may import {kind}.", field="kind")
