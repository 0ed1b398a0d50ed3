from typing import Any

from django.core.management import CommandParser

from tiebreak.cli import commands
from tiebreak.cli.terminal import assignment
from tiebreak.erasure import deletion
from tiebreak.errors import BadInput, unique_keys
from tiebreak.projects import configuration, options
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.text import shorten


class Command(commands.Command):
    help = "Create a project, show or change its settings, or delete it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument(
            "--set",
            action="append",
            default=[],
            type=assignment,
            metavar="KEY=VALUE",
            help="Change a setting, the name or the guidelines. May be repeated.",
        )
        parser.add_argument("--delete", action="store_true", help="Delete it. Without --yes this only counts.")
        parser.add_argument("--yes", action="store_true", help="With --delete: do it. It cannot be undone.")

    def run(self, **given: Any) -> dict[str, Any]:
        if (given["delete"] and given["set"]) or (given["yes"] and not given["delete"]):
            raise BadInput("--yes goes with --delete, and --set does not.")
        if given["delete"]:
            if given["yes"]:
                return deletion.delete_by_slug(given["project"], actor=COMMAND_LINE, progress=self.progress)
            return deletion.preview_deletion(configuration.find_project(given["project"]))
        changes = unique_keys(given["set"], field="set")
        project = configuration.create_or_configure(given["project"], changes, actor=COMMAND_LINE)
        return configuration.describe(project)

    def show(self, result: dict[str, Any]) -> None:
        if "deleted" in result:
            self.say_report(result)
            if not result["deleted"]:
                self.say("Nothing was changed. Add --yes to do it.")
            return
        meanings = {name: field.metadata["help"] for name, field in options.declared().items()}
        rows = [(name, shorten(value, 40), meanings.get(name, "")) for name, value in result.items()]
        columns = ("Setting", "Value", "Meaning")
        self.table(columns, rows, left=columns)
