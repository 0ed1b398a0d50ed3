"""What a user may say about an import, on the command line, in the admin or through the API. It imports no Django."""

from argparse import ArgumentParser
from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from tiebreak.files.shapes import Hints
from tiebreak.text import storable

DEFAULT_KIND = "comparisons"
# The answers to whether votes that are identical to stored ones, and cannot be told from them, are the same votes.
SAME, NEW = IDENTICAL = ("same", "new")
# What an export may leave unsaid: that its answers were submitted, that its rankings are in order, or both.
VOUCHES = ("submitted", "order", "all")
WINNERS_HELP = (
    "What unusual winners mean, as in 0=a,1=b,2=tie or great=3,poor=-3; "
    "or names or sides, where models are called A or 1."
)
HELP = {
    "annotator": "Who cast the votes that name nobody.",
    "winners": WINNERS_HELP,
    "scale": "The numbers that most favour the first and the second response, as in a=-3,b=3 or a=1,b=2,tie=0.",
    "vouch": "What you know of an Argilla export that does not say it: that every answer was submitted, "
    "that its rankings are in order, best first, or all of that.",
    "dates": "Whether the day or the month comes first in dates such as 01/02/2024.",
    "max_rows": "Read only this many rows, counted over all the files.",
    "keep_retries": "Learn from every attempt at a feature, not only the latest.",
    "identical": "Whether votes that say too little to be told from identical stored ones, such as anonymous votes, "
    "are the same votes or new ones.",
    "skip_bad": "Import the good rows even if some are bad.",
    "dry_run": "Report what would happen and store nothing.",
}


@dataclass(frozen=True)
class ImportOptions:
    kind: str = DEFAULT_KIND
    # Our field's name, and the file's column that holds it.
    mapping: Mapping[str, str] = field(default_factory=dict)
    skip_bad: bool = False
    dry_run: bool = False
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
        """Return the values for the rows that leave these fields blank."""
        given = {"annotator": self.annotator, "annotator_kind": self.annotator_kind}
        return {name: storable(value) for name, value in given.items() if value}

    @property
    def hints(self) -> Hints:
        return Hints(self.mapping, self.winners, self.dates, self.keep_retries, self.scale, self.vouch)


# The options that the command, the API and the admin's form all know by their own names.
PLAIN_OPTIONS = [one.name for one in fields(ImportOptions) if one.name != "mapping"]


def add_verdict_options(parser: ArgumentParser) -> None:
    """Add the flags that every command that reads votes takes: `import`, `rank` and `reward`."""
    parser.add_argument("--scale", default="", metavar="a=NUMBER,b=NUMBER", help=HELP["scale"])
    parser.add_argument("--vouch", default="", choices=VOUCHES, help=HELP["vouch"])
