"""What an app provides so that the pipeline can import its kind of row."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

from django.db.models import Model

from tiebreak.errors import BadInput
from tiebreak.files.models import Import
from tiebreak.files.shapes import Hints, Sample, Shape
from tiebreak.projects.models import Project
from tiebreak.text import shorten

Row = TypeVar("Row")
DEFAULT_KIND = "comparisons"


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
    # What to call the rows that cannot be known again once their file has changed, if there are such.
    untraceable: ClassVar[str] = ""
    # Models with a `batch_field`, children first, so that an unfinished import can be removed.
    tables: ClassVar[Sequence[type[Model]]]

    def __init__(self, project: Project) -> None:
        self.project = project
        # What the user should know, and how many rows it concerns.
        self.notes: Counter[str] = Counter()
        # How many `untraceable` rows `unseen` has let through.
        self.untraced = 0

    def detect(self, sample: Sample, hints: Hints) -> Shape:
        """How this file's records become what `parse` takes. Raise `BadInput` if the file is not of this kind."""
        return Shape(sample, hints, self.fields)

    @abstractmethod
    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        """Raise `BadInput` with the cause; the pipeline adds the file and line. No query for each row."""

    def totals(self) -> tuple[dict[str, int], list[str]]:
        """Counts of this kind's own for the report, and notes that say them."""
        return {}, []

    @abstractmethod
    def fingerprint(self, row: Row) -> bytes:
        """The same for the same content, however the file was saved."""

    @abstractmethod
    def start_file(self, digest: str) -> None:
        """Called before a file's rows come to `unseen`. `digest` covers the fingerprints of them all."""

    @abstractmethod
    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Those not yet in the project or earlier in this import. It writes nothing: a dry run stops here."""

    @abstractmethod
    def write(self, rows: Sequence[Row], batch: Import) -> None:
        """Runs in a transaction. It must change nothing visible."""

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
