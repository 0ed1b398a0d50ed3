from typing import Any

from django.core.management import CommandParser

from tiebreak import commands
from tiebreak.projects import configuring, options
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.text import shorten


class Command(commands.Command):
    help = "Create a project, or show or change its settings."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument(
            "--set",
            action="append",
            default=[],
            type=commands.assignment,
            metavar="KEY=VALUE",
            help="Change a setting, the name or the guidelines. May be repeated.",
        )

    def run(self, **given: Any) -> dict[str, Any]:
        project = configuring.create_or_configure(given["project"], dict(given["set"]), actor=COMMAND_LINE)
        return configuring.describe(project)

    def show(self, result: dict[str, Any]) -> None:
        meanings = {name: field.metadata["help"] for name, field in options.declared().items()}
        rows = [(name, shorten(value, 40), meanings.get(name, "")) for name, value in result.items()]
        columns = ("Setting", "Value", "Meaning")
        self.table(columns, rows, left=columns)
