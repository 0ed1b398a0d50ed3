import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from annotations.formats.exporting import FORMATS, PAGE, Rows, export_rows, json_lines
from tiebreak import commands
from tiebreak.files.writing import replace_file
from tiebreak.projects.configuring import find_project


class Command(commands.Command):
    help = "Write a project's pairs or votes."
    written = 0

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--format", required=True, choices=list(FORMATS))
        parser.add_argument("--include-excluded", action="store_true", help="Add excluded annotators' votes.")
        parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="Default: standard output.")

    def run(self, **options: Any) -> dict[str, Any] | None:
        project, path = find_project(options["project"]), options["output"]
        rows = export_rows(project, options["format"], self.progress, include_excluded=options["include_excluded"])
        lines = json_lines(self._counted(rows))
        if path is not None:
            with replace_file(path) as file:
                file.writelines(lines)
            return {"format": options["format"], "rows": self.written, "file": str(path)}
        if options["json"]:
            # One document was asked for, so the rows go in an array.
            sys.stdout.buffer.write(b"[")
            for number, block in enumerate(lines):
                sys.stdout.buffer.write(b"," * bool(number) + block.rstrip().replace(b"\n", b",\n"))
            sys.stdout.buffer.write(b"]\n")
        else:
            sys.stdout.buffer.writelines(lines)
        return None

    def show(self, result: dict[str, Any]) -> None:
        self.say("Wrote {rows:,} rows to {file}.".format(**result))

    def _counted(self, rows: Rows) -> Rows:
        for self.written, row in enumerate(rows, 1):
            if self.written % PAGE == 0:
                self.progress(self.written, None, f"Exporting: {self.written:,} rows")
            yield row
