"""The base of the commands that call endpoints: an estimate first, and then the job."""

from typing import Any

from django.core.management import CommandParser

from tiebreak.cli import commands
from tiebreak.endpoints.spending import RUN_HELP, Estimate
from tiebreak.jobs.worker import run_now
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.models import Project
from tiebreak.text import printable


class RunCommand(commands.Command):
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--max-cost", type=float, metavar="USD", help=RUN_HELP["max_cost"])
        parser.add_argument("--retry", action="store_true", help=RUN_HELP["retry"])
        parser.add_argument("--dry-run", action="store_true", help=RUN_HELP["dry_run"])

    def start(
        self, kind: str, project: Project, order: dict[str, Any], estimate: Estimate, *, dry_run: bool
    ) -> dict[str, Any]:
        if dry_run:
            return {"estimate": estimate, "summary": [estimate["summary"]], "notes": []}
        self.stderr.write(printable(estimate["summary"]), style_func=str)
        report = run_now(kind, project, {"order": order, "actor": COMMAND_LINE}, progress=self.progress)
        return {**report, "estimate": estimate}

    def show(self, result: dict[str, Any]) -> None:
        self.say_report(result)
