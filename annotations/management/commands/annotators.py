from typing import Any

from django.core.management import CommandParser
from django.db.models import F

from annotations.changes import refit_if_stale
from annotations.models import AnnotatorProfile
from annotations.models.annotators import PROFILE_FIELDS
from tiebreak.cli import commands
from tiebreak.projects.configuration import find_project
from tiebreak.projects.models import Project


class Command(commands.Command):
    help = "List a project's annotators, the riskiest first, with their weights and flags."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")

    def run(self, **options: Any) -> dict[str, Any]:
        project = find_project(options["project"])
        refit_if_stale(project, self.progress)
        return {"annotators": annotator_report(project)}

    def show(self, result: dict[str, Any]) -> None:
        rows = [
            (
                one["name"] + " (model-labelled)" * (one["kind"] == "model"),
                one["status"],
                f"{one['votes']:,}",
                f"{one['weight']:.2f}",
                *("" if one[rate] is None else f"{one[rate]:.0%}" for rate in ("agreement", "gold_rate")),
                "; ".join(one["reasons"]) or "too few votes to tell" * (one["verdict"] == "uncertain"),
            )
            for one in result["annotators"]
        ]
        columns = ("Annotator", "Status", "Votes", "Weight", "Agreement", "Gold", "Why")
        self.table(columns, rows, left=("Annotator", "Status", "Why"))


def annotator_report(project: Project) -> list[dict[str, Any]]:
    """Return each annotator's profile as of the last refit, the riskiest first."""
    own = {name: F(f"annotator__{name}") for name in ("name", "kind", "status")}
    rows = AnnotatorProfile.objects.filter(project=project).values(*PROFILE_FIELDS, **own)
    return sorted(({"name": row["name"], **row} for row in rows), key=lambda row: (-row["risk"], row["name"]))
