from typing import Any

from django.core.management import CommandParser

from annotations.gold.questions import WINNERS, add_starter_gold, with_results
from annotations.models import Gold
from tiebreak.cli import commands
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = "List a project's gold comparisons and how often each is passed."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument(
            "--starter", action="store_true", help="First add the starter gold that ships with Tiebreak."
        )

    def run(self, **options: Any) -> dict[str, Any]:
        project = find_project(options["project"])
        added = add_starter_gold(project, actor=COMMAND_LINE) if options["starter"] else 0
        rows = with_results(Gold.objects.filter(project=project)).select_related("comparison__prompt").order_by("pk")
        plain = ("id", "source", "is_active", "answers", "passed")
        gold = [
            {"prompt": str(one.comparison.prompt), "winner": WINNERS[one.direction]}
            | {name: getattr(one, name) for name in plain}
            for one in rows
        ]
        return {"added": added, "gold": gold}

    def show(self, result: dict[str, Any]) -> None:
        if not result["gold"]:
            self.say("There is no gold yet. Import some with --kind gold, or add a few with --starter.")
            return
        rows = [
            (
                *(one["id"], one["prompt"], one["winner"], one["source"] if one["is_active"] else "retired"),
                "{passed:,} of {answers:,}".format(**one),
            )
            for one in result["gold"]
        ]
        self.table(("Id", "Prompt", "Winner", "Source", "Passed"), rows, left=("Prompt", "Winner", "Source"))
        if result["added"]:
            self.say(f"Added {result['added']} starter comparisons.")
