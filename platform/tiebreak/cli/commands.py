"""The base classes of our commands: `--json`, progress, a migrated database and errors without tracebacks."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder

from tiebreak import progress
from tiebreak.cli.terminal import draw_table, refuse_repeats
from tiebreak.db.outages import outages_as_bad_input
from tiebreak.db.schema import ensure_database
from tiebreak.errors import BadInput
from tiebreak.home import served_at
from tiebreak.text import printable


class StrictCommand(BaseCommand):
    """The base of all our commands. An option that holds one value may be given only once."""

    requires_system_checks: list[str] = []

    def add_base_argument(self, parser: CommandParser, *args: Any, **kwargs: Any) -> None:
        # The only hook between Django's making of the parser and `add_arguments`.
        refuse_repeats(parser)
        super().add_base_argument(parser, *args, **kwargs)


class Command(StrictCommand):
    """Subclasses give `run`, which returns the JSON document, and `show`, which prints it for a person."""

    migrates_first = True
    progress: progress.Progress

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        self.suppressed_base_arguments = {"--version", "--verbosity", "--settings", "--pythonpath", "--force-color"}
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="Print one JSON document.")
        return parser

    def run(self, **options: Any) -> dict[str, Any] | None:
        """Do the work and return the JSON document, or None if the command wrote its own output."""
        raise NotImplementedError

    def show(self, result: dict[str, Any]) -> None:
        for key, value in result.items():
            self.say(f"{key}: {value}")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            with outages_as_bad_input():
                if self.migrates_first:
                    ensure_database()
                with progress.on_stderr() as self.progress:
                    result = self.run(**options)
        except BadInput as error:
            if options["json"]:
                self._write_json({**error.details, "error": str(error)})
            raise CommandError(printable(error)) from error
        if result is None:
            return
        if options["json"]:
            self._write_json(result)
        else:
            self.show(result)

    def say(self, text: str) -> None:
        self.stdout.write(printable(text))

    def say_report(self, report: dict[str, Any]) -> None:
        for line in (*report["summary"], *report["notes"]):
            self.say(line)

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]], *, left: Sequence[str] = ()) -> None:
        self.stdout.write(draw_table(columns, rows, left, fit=self.stdout.isatty()))

    def _write_json(self, document: dict[str, Any]) -> None:
        self.stdout.write(json.dumps(document, cls=DjangoJSONEncoder, allow_nan=False, indent=2))


class Correction(Command):
    """A command that changes a project's stored rows. Its report has the lists `summary` and `notes`."""

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--reason", default="", help="For the audit log.")

    def show(self, result: dict[str, Any]) -> None:
        self.say_report(result)


def add_base_url(parser: CommandParser) -> None:
    explanation = "The start of the printed link, unless TIEBREAK_URL is set. Default: where `serve` last answered."
    parser.add_argument("--base-url", default=served_at(settings.TIEBREAK_HOME), help=explanation)
