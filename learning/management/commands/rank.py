from typing import Any

from django.core.management import CommandError, CommandParser

from learning.offline import command
from tiebreak.cli.commands import StrictCommand
from tiebreak.errors import BadInput
from tiebreak.text import printable


class Command(StrictCommand):
    """For `call_command` and the list of commands. `tiebreak rank` goes straight to `command.main`."""

    help = command.HELP

    def add_arguments(self, parser: CommandParser) -> None:
        command.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> str:
        try:
            return command.run(options)
        except BadInput as error:
            raise CommandError(printable(error)) from error
