from typing import Any

from django.core.management import CommandParser

from tiebreak.cli import commands
from tiebreak.files import retraction
from tiebreak.files.options import HELP, IDENTICAL
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project


class Command(commands.Correction):
    help = "Take an import back, or undo that. Rows that another import also brought, and people's votes, stay."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("batch", type=int, help="The import's id, from `tiebreak imports`.")
        parser.add_argument("--undo", action="store_true", help="Bring a retracted import back.")
        parser.add_argument("--dry-run", action="store_true", help="Report what would happen and change nothing.")
        parser.add_argument("--identical", default="", choices=IDENTICAL, help=f"With --undo. {HELP['identical']}")

    def run(self, **given: Any) -> dict[str, Any]:
        batch = retraction.find_import(find_project(given["project"]), given["batch"])
        if given["dry_run"]:
            return retraction.preview(batch, undo=given["undo"])
        who = {"actor": COMMAND_LINE, "reason": given["reason"], "progress": self.progress}
        if given["undo"]:
            return retraction.restore(batch, identical=given["identical"], **who)
        return retraction.retract(batch, **who)
