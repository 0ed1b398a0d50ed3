import json
from contextlib import closing
from typing import Any

from django.core.management import CommandParser
from django.db import connections

from tiebreak.cli.commands import StrictCommand
from tiebreak.cli.serve import Listener
from tiebreak.db.schema import ensure_database
from tiebreak.monitoring.logs import log_stray_output


class Command(StrictCommand):
    help = "Serve OpenAI's chat completions, with the model `tiebreak` routed among a project's endpoints."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="The address to listen on (default 127.0.0.1).")
        parser.add_argument("--port", type=int, default=8001, help="The port (default 8001; 0 picks a free one).")
        parser.add_argument("--json", action="store_true", help="Print the address as JSON.")

    def handle(self, *args: Any, **options: Any) -> None:
        from routing.proxy.server import serve  # It loads uvicorn and scipy.

        listener = Listener(options["host"], options["port"])

        def announce() -> None:
            url = f"{listener.url}/v1"
            self.stdout.write(
                json.dumps({"url": url}) if options["json"] else f"The proxy is at {url}. Ctrl-C stops it."
            )
            self.stdout.flush()

        with closing(listener.socket):
            ensure_database()
            connections.close_all()
            log_stray_output()
            serve(listener.socket, when_ready=announce)
