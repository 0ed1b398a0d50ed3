from typing import Any

from django.core.management import CommandParser

from annotations.changes import REFIT
from tiebreak.cli import commands
from tiebreak.jobs.worker import run_now
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = "Rebuild a project's trust, preference pairs, ranking and strengths from its votes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")

    def run(self, **options: Any) -> dict[str, Any]:
        return run_now(REFIT, find_project(options["project"]), progress=self.progress)

    def show(self, result: dict[str, Any]) -> None:
        self.say("Judgments: {judgments:,}, on comparisons: {comparisons:,}".format(**result))
        self.say("Preference pairs: {pairs:,} ({pairs_changed:,} changed)".format(**result))
        self.say("Models ranked: {models:,}".format(**result))
        if held := result["holdout"]:
            accuracy = "" if held["accuracy"] is None else f", accuracy {held['accuracy']:.1%}"
            self.say(f"Held-out votes: {held['votes']:,}, loss {held['loss']:.3f}{accuracy}")
