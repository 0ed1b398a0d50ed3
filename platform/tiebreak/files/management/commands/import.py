from functools import partial
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from tiebreak.cli import commands
from tiebreak.cli.terminal import add_map
from tiebreak.errors import BadInput, unique_keys
from tiebreak.files import kinds
from tiebreak.files.options import DEFAULT_KIND, HELP, IDENTICAL, PLAIN_OPTIONS, ImportOptions, add_verdict_options
from tiebreak.files.pipeline import Rejects, import_files, list_causes
from tiebreak.files.readers import Source
from tiebreak.files.writers import replace_file
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import check_slug
from tiebreak.projects.models import Project
from tiebreak.text import storable
from tiebreak.values import ANNOTATOR_KINDS, DATE_ORDERS


class Command(commands.Command):
    help = "Import files into a project, which is created if it does not exist."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument(
            "files",
            nargs="+",
            metavar="FILE",
            help="A file, a folder or a zip of shards and pictures, - for standard input, or hf:NAME:SPLIT.",
        )
        parser.add_argument("--kind", default=DEFAULT_KIND, choices=list(kinds.importers))
        add_map(parser, "Read a field from another column, from a path such as answers.0.text, or from none.")
        parser.add_argument("--annotator", default="", metavar="NAME", help=HELP["annotator"])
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
        parser.add_argument("--winners", default="", metavar="VALUE=SIDE,...", help=HELP["winners"])
        add_verdict_options(parser)
        parser.add_argument("--dates", default="", choices=DATE_ORDERS, help=HELP["dates"])
        parser.add_argument("--max-rows", type=int, metavar="N", help=HELP["max_rows"])
        parser.add_argument("--keep-retries", action="store_true", help=HELP["keep_retries"])
        parser.add_argument("--identical", default="", choices=IDENTICAL, help=HELP["identical"])
        parser.add_argument(
            "--rejects",
            type=Path,
            metavar="FILE",
            help="With --skip-bad: write the bad rows here, as JSON Lines to mend and import.",
        )
        parser.add_argument("--skip-bad", action="store_true", help=HELP["skip_bad"])
        parser.add_argument("--dry-run", action="store_true", help=HELP["dry_run"])

    def run(self, **given: Any) -> dict[str, Any]:
        slug = check_slug(given["project"])
        project = Project.objects.filter(slug=slug).first() or Project(slug=slug, name=slug)
        sources = [Source.named(name) for name in given["files"]]
        mapping = unique_keys(given["map"], field="map")
        options = ImportOptions(mapping=mapping, **{name: given[name] for name in PLAIN_OPTIONS})
        start = partial(import_files, project, sources, options, actor=COMMAND_LINE, progress=self.progress)
        if (path := given["rejects"]) is None:
            return start()
        if not options.skip_bad:
            raise BadInput("--rejects needs --skip-bad.")
        if any(path.resolve().is_relative_to(source.path.resolve()) for source in sources):
            raise BadInput(f"{storable(str(path))} is being imported. Give --rejects another place.")
        with replace_file(path) as stream:
            return start(rejects=Rejects(stream, storable(str(path))))

    def show(self, result: dict[str, Any]) -> None:
        counts = "{added:,} added, {duplicates:,} already there, {rejected_count:,} rejected".format(**result)
        self.say(f"Read {result['read']:,} rows ({result['format']}): {counts}.")
        for line in list_causes(result["rejected"]):
            self.say(f"  {line}")
        if result["rejects_file"]:
            self.say(f"The rejected rows are in {result['rejects_file']}. Mend them and import that file.")
        elif result["rejected"]:
            self.say("To get the rejected rows as a file, run this again with --rejects FILE.")
        if result["replaced_characters"]:
            self.say(f"Replaced {result['replaced_characters']:,} characters that cannot be stored with U+FFFD.")
        for example in result["examples"]:
            self.say(f"Line {example['line']} was read as:")
            for name, value in example["read_as"]:
                self.say(f"  {name + ':':<12} {value}")
        for note in result["notes"]:
            self.say(note)
        if result["dry_run"]:
            self.say("This was a dry run: nothing was stored.")
        elif result["added"]:
            self.say(f"This is import {result['batch']}; `tiebreak retract` takes it back.")
