from typing import Any

from django.core.management import CommandError, CommandParser

from tiebreak.cli.commands import StrictCommand
from tiebreak.monitoring import doctor
from tiebreak.monitoring.checks import examine


class Command(StrictCommand):
    """For `call_command` and the list of commands. `tiebreak doctor` goes straight to `doctor.main`."""

    help = doctor.HELP

    def add_arguments(self, parser: CommandParser) -> None:
        doctor.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if not doctor.report(examine(), self.stdout.write, as_json=options["json"]):
            raise CommandError("There is a fault to mend.")
