"""What a user may say about an import, on the command line, in the admin or through the API."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tiebreak.errors import BadInput
from tiebreak.files.kinds import DEFAULT_KIND, importer_for
from tiebreak.files.shapes import Hints
from tiebreak.text import shorten, storable

# Those that the command and the API know by the same names.
PLAIN_OPTIONS = (
    "kind",
    "skip_bad",
    "dry_run",
    "annotator",
    "annotator_kind",
    "winners",
    "scale",
    "vouch",
    "dates",
    "max_rows",
    "keep_retries",
    "identical",
)
WINNERS_HELP = (
    "What unusual winners mean, as in 0=a,1=b,2=tie or great=3,poor=-3; "
    "or names or sides, where models are called A or 1."
)
DATES_HELP = "Whether the day or the month comes first in dates such as 01/02/2024."
MAX_ROWS_HELP = "Read only this many rows, counted over all the files."
IDENTICAL_HELP = (
    "Whether votes that say too little to be told from identical stored ones, such as anonymous votes, "
    "are the same votes or new ones."
)
KEEP_RETRIES_HELP = "Learn from every attempt at a feature, not only the latest."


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
    winners: str = ""
    dates: str = ""
    max_rows: int | None = None
    keep_retries: bool = False
    identical: str = ""
    scale: str = ""
    vouch: str = ""

    @property
    def defaults(self) -> dict[str, str]:
        given = {"annotator": self.annotator, "annotator_kind": self.annotator_kind}
        return {name: storable(value) for name, value in given.items() if value}

    @property
    def hints(self) -> Hints:
        return Hints(self.mapping, self.winners, self.dates, self.keep_retries, self.scale, self.vouch)

    def check(self) -> None:
        fields = importer_for(self.kind).fields
        if unknown := [name for name in self.mapping if name not in fields]:
            raise BadInput(f"Cannot map {shorten(unknown[0])!r}. The fields are: {', '.join(fields)}.")
        if unknown := [name for name in self.defaults if name not in fields]:
            raise BadInput(f"Rows of the kind {self.kind} have no {unknown[0]}.", field=unknown[0])
        if "winner" not in fields and (stray := [name for name in ("scale", "vouch") if getattr(self, name)]):
            raise BadInput(f"Rows of the kind {self.kind} have no verdicts.", field=stray[0])
        if self.max_rows is not None and self.max_rows < 1:
            raise BadInput("The number of rows to read must be 1 or more.", field="max_rows")
        if self.keep_retries and "feature_id" not in fields:
            raise BadInput(f"Rows of the kind {self.kind} have no retries.", field="keep_retries")
