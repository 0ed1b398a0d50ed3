from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from tiebreak.backups.backup import back_up
from tiebreak.cli import commands


class Command(commands.Command):
    help = "Save everything to one file, while voting goes on. The file holds credentials, so keep it private."
    migrates_first = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="The file to write. An earlier backup of that name is replaced.")

    def run(self, **options: Any) -> dict[str, Any]:
        return back_up(options["file"], self.progress)

    def show(self, result: dict[str, Any]) -> None:
        size = result["bytes"] / 1e6
        self.say(f"Saved {result['rows']:,} rows and {result['files']:,} files to {result['file']} ({size:,.1f} MB).")
        if result["secrets_encrypted"]:
            self.say("Its encrypted secrets need the secret key, which it does not hold. Keep a copy of the key apart.")
        if not result["recorded"]:
            self.say("Keep track of this file yourself: the database is too old to record it, or cannot be written.")
