from typing import Any

from django.core.management import CommandParser

from annotations import rewrites
from annotations.changes import refit_if_stale
from annotations.models import Judgment
from annotations.options import TaskOptions
from annotations.votes import Review
from tiebreak.cli import commands
from tiebreak.errors import BadInput
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project
from tiebreak.text import shorten


class Command(commands.Command):
    help = "List annotators' rewrites, and accept or reject them. Only accepted ones are exported for training."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        for decision in rewrites.DECISIONS:
            ids: dict[str, Any] = {"type": int, "nargs": "+", "action": "extend", "default": [], "metavar": "ID"}
            parser.add_argument(f"--{decision}", **ids, help=f"First {decision} these rewrites.")
        parser.add_argument("--reason", default="", help="For the audit log.")
        parser.add_argument("--review", choices=[one.value for one in Review], help="List only these.")

    def run(self, **options: Any) -> dict[str, Any]:
        project = find_project(options["project"])
        if both := {*options["accept"]} & {*options["reject"]}:
            raise BadInput(f"Rewrite {min(both)} is under both --accept and --reject.")
        decisions = {pk: decision for decision in rewrites.DECISIONS for pk in options[decision]}
        changed = rewrites.review(project, decisions, actor=COMMAND_LINE, reason=options["reason"])
        rows = (
            rewrites.standing(Judgment.objects.filter(project=project)).select_related(*rewrites.PARTS).order_by("pk")
        )
        listed = list(rows.filter(review=options["review"]) if options["review"] else rows)
        if listed and TaskOptions.of(project).vetoes:
            refit_if_stale(project)
        lost = rewrites.lost_on(project, listed)
        return {"changed": changed, "rewrites": [_described(one, lost[one.pk]) for one in listed]}

    def show(self, result: dict[str, Any]) -> None:
        columns = ("review", "annotator", "prompt", "rewrite")
        rows = [(one["id"], *(shorten(one[name] or "", 40) for name in columns)) for one in result["rewrites"]]
        if rows:
            self.table(("Id", *map(str.title, columns)), rows, left=tuple(map(str.title, columns)))
        else:
            self.say("There are no such rewrites. Annotators can write them once the setting rewrites is true.")
        for one in (one for one in result["rewrites"] if one["warning"]):
            self.say(f"Rewrite {one['id']}: {one['warning']}. Accepted, it is exported all the same.")
        if result["changed"]:
            self.say(f"Decisions recorded: {result['changed']:,}.")


def _described(vote: Judgment, lost_on: list[str]) -> dict[str, Any]:
    return {
        "id": vote.pk,
        "review": vote.review,
        "annotator": vote.annotator and vote.annotator.name,
        "prompt": vote.comparison.prompt.text,
        "model": vote.original.model,
        "original": vote.original.text,
        "rewrite": vote.rewrite,
        "warning": rewrites.veto_warning(lost_on),
    }
