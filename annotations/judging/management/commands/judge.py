from dataclasses import fields
from typing import Any

from django.core.management import CommandParser

from annotations.judging.jobs import JUDGE
from annotations.judging.plan import HELP, Order, Plan
from tiebreak.endpoints.commands import RunCommand
from tiebreak.projects.configuration import find_project


class Command(RunCommand):
    help = "Have a judge model vote on the comparisons, in both orders. Run it again to resume."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--endpoint", required=True, metavar="NAME", help=HELP["endpoint"])
        parser.add_argument("--criterion", default="", metavar="NAME", help=HELP["criterion"])
        parser.add_argument("--limit", type=int, metavar="N", help=HELP["limit"])

    def run(self, **options: Any) -> dict[str, Any]:
        project, order = find_project(options["project"]), {one.name: options[one.name] for one in fields(Order)}
        estimate = Plan(project, Order(**order)).estimate()
        return self.start(JUDGE, project, order, estimate, dry_run=options["dry_run"])
