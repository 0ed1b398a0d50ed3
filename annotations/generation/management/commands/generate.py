from dataclasses import fields
from typing import Any

from django.core.management import CommandParser

from annotations.generation.jobs import GENERATE
from annotations.generation.plan import HELP, Order, Plan
from tiebreak.endpoints.commands import RunCommand
from tiebreak.projects.configuration import find_project


class Command(RunCommand):
    help = "Fill in the missing responses from endpoints, and make their comparisons. Run it again to resume."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--endpoint",
            dest="endpoints",
            action="extend",
            nargs="+",
            required=True,
            metavar="NAME",
            help=f"{HELP['endpoints']} May be repeated.",
        )
        parser.add_argument("--against", default="", metavar="MODEL", help=HELP["against"])
        parser.add_argument("--samples", type=int, default=1, metavar="N", help=HELP["samples"])

    def run(self, **options: Any) -> dict[str, Any]:
        project, order = find_project(options["project"]), {one.name: options[one.name] for one in fields(Order)}
        estimate = Plan(project, Order(**order)).estimate()
        return self.start(GENERATE, project, order, estimate, dry_run=options["dry_run"])
