from typing import Any

from django.core.management import CommandParser

from annotations import erasure
from tiebreak.cli import commands
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project


class Command(commands.Correction):
    help = "Erase a text from a project for good, or replace it and keep the votes. Without --yes it only counts."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("--containing", default="", metavar="TEXT", help="The text. Case does not matter.")
        what.add_argument(
            "--prompt", default="", metavar="ID", help="A prompt's prompt_id, or its number here, as in #12."
        )
        parser.add_argument("--replace", metavar="TEXT", help="Put this in its place, and keep the votes.")
        parser.add_argument("--yes", action="store_true", help="Do it. It cannot be undone.")

    def run(self, **given: Any) -> dict[str, Any]:
        project = find_project(given["project"])
        request = erasure.ErasureRequest(given["containing"], given["prompt"], given["replace"])
        if given["yes"]:
            return erasure.erase(project, request, actor=COMMAND_LINE, reason=given["reason"], progress=self.progress)
        return erasure.preview(project, request, self.progress)

    def show(self, result: dict[str, Any]) -> None:
        super().show(result)
        if not result["erased"]:
            self.say("Nothing was changed. Add --yes to do it.")
