from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from tiebreak import commands
from tiebreak.files import kinds
from tiebreak.files.pipeline import PLAIN_OPTIONS, REJECTS_IN_MESSAGE, ImportOptions, import_files
from tiebreak.files.reading import Source
from tiebreak.files.values import ANNOTATOR_KINDS
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuring import check_slug
from tiebreak.projects.models import Project
from tiebreak.text import storable


class Command(commands.Command):
    help = "Import files into a project, which is created if it does not exist."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("files", nargs="+", metavar="FILE")
        parser.add_argument("--kind", default=kinds.DEFAULT_KIND, choices=list(kinds.importers))
        parser.add_argument(
            "--map",
            action="append",
            default=[],
            type=commands.assignment,
            metavar="FIELD=COLUMN",
            help="Read one of our fields from a column of another name. May be repeated.",
        )
        parser.add_argument("--annotator", default="", metavar="NAME", help="Who cast the votes that name nobody.")
        parser.add_argument(
            "--annotator-kind", default="", choices=ANNOTATOR_KINDS, help="Whether people or a judge model voted."
        )
        parser.add_argument(
            "--model-labelled",
            action="store_const",
            const="model",
            dest="annotator_kind",
            default="",
            help="The same as --annotator-kind model.",
        )
        parser.add_argument("--skip-bad", action="store_true", help="Import the good rows even if some are bad.")
        parser.add_argument("--dry-run", action="store_true", help="Report what would happen and store nothing.")

    def run(self, **given: Any) -> dict[str, Any]:
        slug = check_slug(given["project"])
        project = Project.objects.filter(slug=slug).first() or Project(slug=slug, name=slug)
        sources = [Source(Path(name), storable(name)) for name in given["files"]]
        options = ImportOptions(mapping=dict(given["map"]), **{name: given[name] for name in PLAIN_OPTIONS})
        return import_files(project, sources, options, actor=COMMAND_LINE, progress=self.progress)

    def show(self, result: dict[str, Any]) -> None:
        counts = "{added:,} added, {duplicates:,} already there, {rejected_count:,} rejected".format(**result)
        self.say(f"Read {result['read']:,} rows ({result['format']}): {counts}.")
        for row in result["rejected"][:REJECTS_IN_MESSAGE]:
            self.say("  {file}, line {line}: {reason}".format(**row))
        if result["replaced_characters"]:
            self.say(f"Replaced {result['replaced_characters']:,} characters that cannot be stored with U+FFFD.")
        for note in result["notes"]:
            self.say(note)
        if result["dry_run"]:
            self.say("This was a dry run: nothing was stored.")
