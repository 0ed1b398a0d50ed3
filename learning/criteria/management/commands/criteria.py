from typing import Any

from django.core.management import CommandParser

from annotations.criteria import EXAMPLE
from learning.criteria.reports import COLUMNS, KEY, cells, current_report
from tiebreak.cli import commands
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = "Show each criterion's leader, people's agreement on it, and how far it explains the overall vote."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")

    def run(self, **options: Any) -> dict[str, Any]:
        return current_report(find_project(options["project"]), self.progress)

    def show(self, result: dict[str, Any]) -> None:
        if not result["criteria"]:
            self.say(f"The project has no criteria. To ask some, set criteria='{EXAMPLE}'.")
            return
        rows = (
            [one["name"] + " (veto)" * one["veto"], *cells(one)] for one in (result["overall"], *result["criteria"])
        )
        self.table(("Criterion", *COLUMNS), rows, left=["Criterion", "Leader"])
        self.say(result["summary"])
        self.say(KEY)
