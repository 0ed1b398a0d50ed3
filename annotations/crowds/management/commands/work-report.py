from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from annotations.crowds.report import as_csv, work_report
from tiebreak.cli import commands
from tiebreak.files.writers import replace_file
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = "List what each worker who came through an entry link did, to pay from."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="Also write every column as CSV.")

    def run(self, **options: Any) -> dict[str, Any]:
        report = work_report(find_project(options["project"]))
        if options["output"]:
            with replace_file(options["output"]) as file:
                file.write(as_csv(report))
        return {"workers": report}

    def show(self, result: dict[str, Any]) -> None:
        rows = [
            (
                *(one["worker_id"] or one["annotator"], one["link"], one["status"], one["code"], one["qualification"]),
                *(f"{one['votes']:,} of {one['quota']:,}", one["skips"], f"{one['seconds'] / 60:.1f}"),
                f"{one['gold_passed']} of {one['gold_seen']}",
            )
            for one in result["workers"]
        ]
        words = ("Worker", "Link", "Status", "Code", "Qualification")
        self.table((*words, "Votes", "Skips", "Minutes", "Gold"), rows, left=words)
