from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from tiebreak.cli.commands import StrictCommand
from tiebreak.db.schema import ensure_database
from tiebreak.job_processes import CONCURRENCY, dispatch, run_celery


class Command(StrictCommand):
    help = "Run jobs until stopped: through Celery when REDIS_URL is set, else by polling the database."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--queue", choices=list(CONCURRENCY), help="Serve this queue alone (default: all).")
        parser.add_argument(
            "--concurrency", type=int, help="Jobs at once for each queue (default: 4, and 1 for training)."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        queue, concurrency = options["queue"], options["concurrency"]
        if concurrency is not None and concurrency < 1:
            raise CommandError("--concurrency must be at least 1.", returncode=2)
        if (queue or concurrency) and not settings.REDIS_URL:
            raise CommandError("--queue and --concurrency are for Celery; set REDIS_URL.", returncode=2)
        ensure_database()
        self.stdout.write("Waiting for jobs. Ctrl-C stops.")
        self.stdout.flush()
        if settings.REDIS_URL:
            run_celery([queue] if queue else CONCURRENCY, concurrency)
        else:
            dispatch()
