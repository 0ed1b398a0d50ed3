from typing import Any

from django.core.management import CommandError, CommandParser

from tiebreak.cli.commands import StrictCommand
from tiebreak.cli.serve import serve
from tiebreak.errors import BadInput


class Command(StrictCommand):
    help = "Start the web server and, unless REDIS_URL is set, the job worker."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--demo", action="store_true", help="Load the demo projects, with simulated votes.")
        parser.add_argument("--host", default="127.0.0.1", help="The address to listen on (default 127.0.0.1).")
        parser.add_argument("--port", type=int, default=8000, help="The port (default 8000; 0 picks a free one).")
        parser.add_argument("--proxy-port", type=int, metavar="PORT", help="Also start the proxy, on this port.")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            serve(
                options["host"], options["port"], demo=options["demo"], say=self.say, proxy_port=options["proxy_port"]
            )
        except BadInput as error:
            raise CommandError(error) from error

    def say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
