from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from tiebreak.backups.restore import restore
from tiebreak.cli import commands
from tiebreak.encryption import RECOVERY


class Command(commands.Command):
    help = "Load a backup into SQLite or PostgreSQL. Stop the web servers, the proxy and the workers first."
    migrates_first = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="A file that `tiebreak backup` wrote.")
        parser.add_argument("--replace", action="store_true", help="Delete all that the database holds now.")

    def run(self, **options: Any) -> dict[str, Any]:
        return restore(options["file"], replace=options["replace"], progress=self.progress)

    def show(self, result: dict[str, Any]) -> None:
        self.say(f"Restored {result['rows']:,} rows and {result['files']:,} files as they were at {result['created']}.")
        if result["migrated"]:
            self.say(f"They were brought up to this version by {', '.join(result['migrated'])}.")
        if result["paused_webhooks"]:
            self.say("Webhooks are paused, and miss new events. If this copy replaces the original, switch them on:")
        for webhook in result["paused_webhooks"]:
            self.say("  tiebreak webhook {project} --enable {id}".format(**webhook))
        if unreadable := result["unreadable_secrets"]:
            self.say(f"Secrets that need the key of the installation that was backed up: {unreadable:,}. {RECOVERY}")
