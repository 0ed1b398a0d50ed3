from typing import Any

from django.core.management import CommandParser

from tiebreak.cli import commands
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project
from tiebreak.projects.credentials import issue_token
from tiebreak.projects.models import BUDGET_HELP, Role


class Command(commands.Command):
    help = "Make an API token. It is printed once and stored only as a hash."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("name", help="The member whom the token stands for; added if new.")
        parser.add_argument("--role", required=True, choices=Role.values)
        parser.add_argument("--monthly-budget", type=float, metavar="USD", help=BUDGET_HELP)

    def run(self, **options: Any) -> dict[str, Any]:
        project = find_project(options["project"])
        given = {name: options[name] for name in ("name", "role", "monthly_budget")}
        _, secret = issue_token(project, **given, actor=COMMAND_LINE)
        return {"token": secret}

    def show(self, result: dict[str, Any]) -> None:
        self.say(result["token"])
