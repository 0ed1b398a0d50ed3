from typing import Any

from django.core.management import CommandError, CommandParser

from tiebreak.commands import StrictCommand
from tiebreak.monitoring.doctor import command
from tiebreak.monitoring.doctor.examining import examine


class Command(StrictCommand):
    """For `call_command` and the list of commands. `tiebreak doctor` goes straight to `command.main`."""

    help = command.HELP

    def add_arguments(self, parser: CommandParser) -> None:
        command.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if not command.report(examine(), self.stdout.write, as_json=options["json"]):
            raise CommandError("There is a fault to mend.")
