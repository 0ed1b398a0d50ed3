"""What an app provides so that the pipeline can import its kind of row."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from django.db.models import Q

from tiebreak.erasure.memory import Erasures
from tiebreak.errors import BadInput, Forbidden
from tiebreak.files.models import Import, Imported
from tiebreak.files.shapes import Hints, Sample, Shape
from tiebreak.progress import Progress
from tiebreak.projects.models import Member, Project, Role
from tiebreak.text import shorten

if TYPE_CHECKING:
    from tiebreak.erasure.places import Place

Row = TypeVar("Row")
# A row of a table, by column.
StoredRow = dict[str, Any]
DEFAULT_KIND = "comparisons"
# The answers to whether votes that are identical to stored ones, and cannot be told from them, are the same votes.
SAME, NEW = IDENTICAL = ("same", "new")
CLEANED = "A text that was erased from the project was taken out"


class Retractor:
    """What a kind adds to retracting one of its imports, and to undoing that. As it stands, it adds nothing."""

    def __init__(self, batch: Import, identical: str = "") -> None:
        self.batch, self.project, self.identical = batch, batch.project, identical

    def alone(self, progress: Progress) -> AbstractContextManager[None]:
        """Keep out, while the import is being hidden, any job that stores references to its rows."""
        return nullcontext()

    def keeps(self, model: type[Imported]) -> list[Q]:
        """Give the conditions under which a row stays although no import or other row needs it."""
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
    """Made once per import. Each file is parsed twice, unless it `spools`: first to check it, then to write it."""

    kind: ClassVar[str]
    # The names that --map may give a column to.
    fields: ClassVar[Sequence[str]]
    # Those that the upload page always offers to map, and those that its preview shows (all, if there are none).
    essential: ClassVar[Sequence[str]] = ()
    previewed: ClassVar[Sequence[str]] = ()
    # Whether parsed rows wait in a scratch file, so that the second pass need not parse them again.
    spools: ClassVar[bool] = False
    # Children first, so that an import can be removed.
    tables: ClassVar[Sequence[type[Imported]]]
    retractor: ClassVar[type[Retractor]] = Retractor
    # Whether a service may import this kind. If so, its importer holds the rows to `from_service`.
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
            elif (cleaned := self._cleaned(place, row)) is not None:
                fresh.append(cleaned)
            else:
                self.erased += 1
        return fresh

    def _cleaned(self, place: "Place", row: Any) -> Any:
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
        """How this file's records become what `parse` takes. Raise `BadInput` if the file is not of this kind."""
        return Shape(sample, hints, self.fields)

    @abstractmethod
    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        """Raise `BadInput` with the cause; the pipeline adds the file and line. No query for each row."""

    def example(self, row: Row, record: dict[str, Any]) -> dict[str, Any]:
        """Say how a row was understood, as values by their labels. `record` is what `parse` was given.

        A report shows rows of different `verdict` where it can.
        """
        return {name: record.get(name) for name in self.previewed or self.fields}

    def totals(self) -> tuple[dict[str, int], list[str]]:
        """Counts of this kind's own for the report, and notes that say them."""
        return {}, []

    @abstractmethod
    def fingerprint(self, row: Row) -> bytes:
        """The same for the same content, however the file was saved."""

    def particulars(self, row: Row) -> bytes:
        """Give what tells apart rows with one fingerprint. If any row has some, the digest gets a second part."""
        return b""

    @abstractmethod
    def start_file(self, digest: str) -> None:
        """Called before a file's rows come to `unseen`. `digest` covers the fingerprints of them all."""

    @abstractmethod
    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Those not yet in the project or earlier in this import. It writes nothing: a dry run stops here."""

    @abstractmethod
    def write(self, rows: Sequence[Row], batch: Import) -> None:
        """Runs in a transaction. It must change nothing visible."""

    def finish(self, batch: Import | None, progress: Progress) -> int:
        """Store the rows that `unseen` held back until every file was read, and count the new ones.

        A dry run has no `batch`.
        """
        return 0

    @abstractmethod
    def publish(self, batch: Import) -> None:
        """Runs in the transaction that makes the rows visible."""


importers: dict[str, type[Importer[Any]]] = {}


def register(importer: type[Importer[Any]]) -> None:
    importers[importer.kind] = importer


def importer_for(kind: str) -> type[Importer[Any]]:
    if kind not in importers:
        raise BadInput(f"There is no kind {shorten(kind)!r}. The kinds are: {', '.join(importers)}.", field="kind")
    return importers[kind]


def check_sender(kind: str, sender: Member | None) -> None:
    """Raise `Forbidden` unless this member may import the kind. None stands for the admin and the command line."""
    roles = (Role.CURATOR, Role.SERVICE) if importer_for(kind).open_to_services else (Role.CURATOR,)
    if sender and sender.role not in roles:
        raise Forbidden(f"Only a curator may import {kind}.", field="kind")
