from typing import Any

from django.core.management import CommandParser

from learning.demo import steps
from tiebreak.admin.current import page_url
from tiebreak.cli import commands
from tiebreak.extras import TORCH
from tiebreak.projects.credentials import full_url


class Command(commands.Command):
    help = "Load the demo projects, whose votes are simulated, and print a link to a verdict and one to vote through."

    def add_arguments(self, parser: CommandParser) -> None:
        commands.add_base_url(parser)

    def run(self, **options: Any) -> dict[str, Any]:
        done, base_url = steps.load_demo(self.progress), options["base_url"]
        report = full_url(page_url("compare", release), base_url) if (release := steps.release_project()) else None
        links = {"url": steps.annotator_link(base_url), "report": report}
        return {"project": steps.SLUG, "steps": done, "left_out": steps.left_out(), **links}

    def show(self, result: dict[str, Any]) -> None:
        if result["left_out"]:
            self.say(f"The demo is not whole. {TORCH.problem} {TORCH.remedy}")
        if result["report"]:
            self.say(f"Is the new model better, and where is it worse? {result['report']}")
        self.say(f"Demo annotator: {result['url'] or f'none, since {steps.ANNOTATOR} was deactivated'}")
