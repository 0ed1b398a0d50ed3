import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from annotations.exports.files import Export, report_sentences
from annotations.exports.formats import FORMATS
from annotations.exports.options import REPEATABLE, ExportForm, ExportOptions, YesNoField, read_options
from tiebreak.cli import commands
from tiebreak.errors import BadInput
from tiebreak.files.writers import CONTAINERS, container_of
from tiebreak.projects.configuration import find_project

METAVARS = {"where": "FIELD=VALUE", "by": "FIELD", "criterion": "NAME"}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class Command(commands.Command):
    help = "Write a project's pairs or votes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--format", required=True, choices=list(FORMATS))
        parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="Default: standard output.")
        parser.add_argument("--container", choices=list(CONTAINERS), help="Default: as FILE ends, or JSON Lines.")
        for name, field in ExportForm.base_fields.items():
            if name not in ("format", "container"):
                action = "store_true" if isinstance(field, YesNoField) else "append" if name in REPEATABLE else "store"
                metavar: dict[str, Any] = {"metavar": METAVARS[name]} if name in METAVARS else {}
                parser.add_argument(flag(name), action=action, help=str(field.help_text), **metavar)

    def run(self, **options: Any) -> dict[str, Any] | None:
        path = None if str(options["output"]) == "-" else options["output"]
        chosen = self._export_options(options, path)
        export = self.export = Export(find_project(options["project"]), chosen, self.progress)
        if chosen.dry_run or path is not None:
            return export.save(path) if path and not chosen.dry_run else export.count()
        sys.stdout.buffer.writelines(next(export.files(""))[1])
        for remark in report_sentences(export.report()):
            print(remark, file=sys.stderr)
        return None

    def show(self, result: dict[str, Any]) -> None:
        if result["dry_run"]:
            self.say("Would write {rows:,} rows.".format(**result))
        for written in result["files"]:
            self.say("Wrote {rows:,} rows to {file}.".format(**written))
        if result["card"]:
            self.say("Wrote the dataset card to {card}.".format(**result))
        for remark in report_sentences(result) if result["rows"] else [self.export.why_empty()]:
            self.say(remark)

    def _export_options(self, options: dict[str, Any], path: Path | None) -> ExportOptions:
        given = {name: options[name] for name in ExportForm.base_fields}
        if given["by"] is not None and not given["by"].strip():
            raise BadInput("--by: Name a field, such as category.")
        if given["criterion"] is not None and not given["criterion"].strip():
            raise BadInput("--criterion: Name a criterion, or overall.")
        if path is not None:
            given["container"] = given["container"] or container_of(path.name)
        elif not given["dry_run"] and (given["card"] or given["by"] or (given["test_share"] and not given["split"])):
            raise BadInput("--by, a card, or both sides of a split, make several files. Give their name with -o FILE.")
        elif options["json"]:
            # One document was asked for.
            given["container"] = "json"
        try:
            return read_options(given)
        except BadInput as error:
            raise BadInput(f"{flag(error.field or '')}: {error}") from None
