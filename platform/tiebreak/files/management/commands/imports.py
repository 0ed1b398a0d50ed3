from typing import Any

from django.core.management import CommandParser

from tiebreak.cli import commands
from tiebreak.files.retraction import list_imports
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = "List a project's imports, with the ids that `retract` takes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")

    def run(self, **given: Any) -> dict[str, Any]:
        return {"imports": list_imports(find_project(given["project"]))}

    def show(self, result: dict[str, Any]) -> None:
        cells = ("{batch}", "{created:%Y-%m-%d %H:%M}", "{kind}", "{added:,}", "{duplicates:,}", "{files}")
        rows = [[*(cell.format(**one) for cell in cells), "retracted" * one["retracted"]] for one in result["imports"]]
        columns = ("Import", "When (UTC)", "Kind", "Added", "Already there", "Files", "State")
        self.table(columns, rows, left=("When (UTC)", "Kind", "Files", "State"))
