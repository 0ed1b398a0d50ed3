from typing import Any

from django.core.management import CommandParser

from learning.ranking.current import current_leaderboard
from tiebreak import commands
from tiebreak.projects.configuring import find_project


class Command(commands.Command):
    help = "Rank a project's models on all its votes so far, with 95% intervals."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--plain", action="store_true", help="Count every vote alike, and ties as half wins.")
        parser.add_argument("--category", default="", help="Use only this category's votes.")

    def run(self, **options: Any) -> dict[str, Any]:
        project, plain, category = find_project(options["project"]), options["plain"], options["category"]
        return dict(current_leaderboard(project, plain=plain, category=category.strip(), progress=self.progress))

    def show(self, result: dict[str, Any]) -> None:
        if not result["models"]:
            self.say(result["note"])
            return
        cells = ("{rank}", "{name}", "{rating:.0f}", "{score:+.2f}", "{low:+.2f} to {high:+.2f}", "{votes:,}")
        rows = ([cell.format(**model) for cell in cells] for model in result["models"])
        self.table(("Rank", "Model", "Rating", "Score", "95% interval", "Votes"), rows, left=["Model"])
        self.say(f"Votes: {result['votes']:,}. The intervals treat votes as independent.")
