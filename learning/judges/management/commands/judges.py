from typing import Any

from django.core.management import CommandParser

from annotations.criteria import CRITERION_HELP
from annotations.slices import WHERE_HELP
from learning.judges.reports import BY_HELP, COLUMNS, KEY, Query, cells, current_cards
from tiebreak.cli import commands
from tiebreak.projects.configuration import find_project
from tiebreak.text import shorten

DISAGREEMENTS_SHOWN = 3


class Command(commands.Command):
    help = "Measure each judge model against people: its agreement, its biases and its clearest disagreements."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--criterion", default="", metavar="NAME", help=CRITERION_HELP)
        for name, metavar, explanation in (("where", "FIELD=VALUE", WHERE_HELP), ("by", "FIELD", BY_HELP)):
            parser.add_argument(
                f"--{name}", action="append", default=[], type=str.strip, metavar=metavar, help=explanation
            )

    def run(self, **options: Any) -> dict[str, Any]:
        return current_cards(
            find_project(options["project"]),
            Query(options["where"], options["by"], options["criterion"]),
            self.progress,
        )

    def show(self, result: dict[str, Any]) -> None:
        if not (cards := result["judges"]):
            self.say("No judge model has voted on that. Run `tiebreak judge`, or import model-labelled votes.")
            return
        rows = []
        for card in cards:
            rows.append([card["name"], *cells(card)])
            rows += [[f"  {one['by']}={one['value']}", *cells(one)] for one in card["slices"]]
        self.table(("Judge", *COLUMNS), rows, left=["Judge"])
        self.say(KEY)
        for card in cards:
            self.say(f"\n{card['name']}: {' '.join(card['summary'])}")
            for one in card["disagreements"][:DISAGREEMENTS_SHOWN]:
                sides = f"it chose {one['judge'].upper()} and people {one['people'].upper()}"
                self.say(f"  Comparison {one['comparison']}, where {sides}: {shorten(one['prompt'], 70)}")
        if result["settling"]:
            self.say(f"\n{result['settling']['summary']}")
