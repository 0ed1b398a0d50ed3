from typing import Any

from django.core.management import CommandParser

from annotations import corrections
from annotations.changes import refit_if_stale
from tiebreak.cli import commands
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project


class Command(commands.Correction):
    help = "Rename a model or an annotator, or merge two. Files with the old name still match."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("old")
        parser.add_argument(
            "new",
            help="If it is in use, the two are merged for good. Give an old name twice to drop its alias.",
        )
        parser.add_argument("--annotator", action="store_true", help="Rename an annotator, not a model.")
        parser.add_argument("--dry-run", action="store_true", help="Report what would happen and change nothing.")

    def run(self, **given: Any) -> dict[str, Any]:
        project, names = find_project(given["project"]), {name: given[name] for name in ("old", "new", "annotator")}
        if given["dry_run"]:
            return corrections.preview_rename(project, **names)
        report = corrections.rename(
            project, **names, actor=COMMAND_LINE, reason=given["reason"], progress=self.progress
        )
        refit_if_stale(project, self.progress)
        return report
