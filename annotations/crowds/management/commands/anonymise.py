from typing import Any

from django.core.management import CommandParser

from annotations.crowds.anonymisation import anonymise, find_annotator
from tiebreak.cli import commands
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = "Remove an annotator's name, ids and access for good, and keep their votes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("name", help="The annotator's name, or their worker id.")

    def run(self, **options: Any) -> dict[str, Any]:
        found, report = find_annotator(find_project(options["project"]), options["name"]), {"rewrites_pending": 0}
        annotator = anonymise(found, actor=COMMAND_LINE, report=report)
        return {"id": annotator.pk, "name": annotator.name, **report}

    def show(self, result: dict[str, Any]) -> None:
        self.say(f"Their votes are now those of {result['name']}.")
        if pending := result["rewrites_pending"]:
            self.say(f"Accepted rewrites that had their name, and are pending again: {pending:,}.")
