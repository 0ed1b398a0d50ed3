import sys
from typing import Any, cast

from django.core.management import CommandParser

from learning.compare import collecting, command
from learning.compare.engine.question import Report
from learning.compare.reports import current_report
from learning.stats.trust.rules import Rules
from tiebreak.cli import commands
from tiebreak.errors import BadInput
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = command.HELP

    def add_arguments(self, parser: CommandParser) -> None:
        command.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        self.options, self.migrates_first = options, options["file"] is None
        super().handle(*args, **options)
        if code := command.exit_code(self.report):
            sys.exit(code)

    def run(self, **options: Any) -> dict[str, Any]:
        in_project = options["file"] is None
        self.report = self._on_project(options) if in_project else command.run_on_file(options, self.progress)
        return dict(self.report)

    def show(self, result: dict[str, Any]) -> None:
        self.stdout.write(command.describe(cast(Report, result), self.options))

    def _on_project(self, options: dict[str, Any]) -> Report:
        question = command.question_from(options)
        if (
            any(options[name] for name in ("map", "winners", "scale", "vouch"))
            or options["min_seconds"] != Rules.min_seconds
        ):
            raise BadInput("--map, --winners, --scale, --vouch and --min-seconds say how to read a --file.")
        if options["queue"] and question.where:
            raise BadInput("--queue asks about all the pair's comparisons. Give no --where.")
        project = find_project(options["project"])
        # First, so that a misspelt option changes nothing.
        report = current_report(project, question, self.progress)
        command.write_page(report, options["html"], project.name)
        acting: dict[str, Any] = {"actor": COMMAND_LINE, "progress": self.progress}
        if options["queue"]:
            report["queued"] = collecting.queue_pair(project, question.a, question.b, **acting)
        elif options["collect"]:
            report["queued"] = collecting.start_collecting(project, question, **acting)
        elif options["release"]:
            collecting.release(project, pair={question.a, question.b}, **acting)
        return collecting.with_collecting(project, report)
