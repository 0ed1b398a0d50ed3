from typing import Any

from django.core.management import CommandParser

from learning.demo.steps import ANNOTATOR, SLUG, annotator_link, load_demo
from tiebreak.cli import commands


class Command(commands.Command):
    help = "Load the demo project, whose votes are simulated, and print a link to vote through."

    def add_arguments(self, parser: CommandParser) -> None:
        commands.add_base_url(parser)

    def run(self, **options: Any) -> dict[str, Any]:
        return {"project": SLUG, "steps": load_demo(self.progress), "url": annotator_link(options["base_url"])}

    def show(self, result: dict[str, Any]) -> None:
        self.say(f"Demo annotator: {result['url'] or f'none, since {ANNOTATOR} was deactivated'}")
