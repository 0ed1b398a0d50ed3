from typing import Any

from django.core.management import CommandError, CommandParser

from learning.versions.serving import find_version, list_versions
from learning.versions.swapping import activate, reject
from tiebreak.cli import commands
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = "List a project's trained versions, activate one, or reject one that is held for approval."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        add = parser.add_mutually_exclusive_group().add_argument
        add("--activate", metavar="KIND:NUMBER", help="Serve this version, such as router:2.")
        add("--reject", metavar="KIND:NUMBER", help="Turn down this held version.")
        parser.add_argument("--force", action="store_true", help="Activate it although it is tainted or was rejected.")
        parser.add_argument("--reason", default="", help="For the audit log.")

    def run(self, **options: Any) -> dict[str, Any]:
        if options["force"] and options["activate"] is None:
            raise CommandError("--force goes with --activate.", returncode=2)
        project, who = find_project(options["project"]), {"actor": COMMAND_LINE, "reason": options["reason"]}
        if options["activate"] is not None:
            return activate(find_version(project, options["activate"]), force=options["force"], **who)
        if options["reject"] is not None:
            return reject(find_version(project, options["reject"]), **who)
        return {"versions": list_versions(project)}

    def show(self, result: dict[str, Any]) -> None:
        if "decision" in result:
            self.say("{decision}: {reason}".format(**result))
        elif not result["versions"]:
            self.say("No version has been trained.")
        else:
            columns = ("Version", "State", "Trained", "Withdrawn data")
            rows = []
            for one in result["versions"]:
                name, trained = f"{one['kind']}:{one['number']}", f"{one['created']:%Y-%m-%d %H:%M}"
                rows.append((name, one["state"], trained, "; ".join(one["withdrawn"])))
            self.table(columns, rows, left=columns)
