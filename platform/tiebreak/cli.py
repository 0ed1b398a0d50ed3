"""The `tiebreak` command."""

import os
import sys


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tiebreak.settings")
    from django.core.management import execute_from_command_line, get_commands

    name = sys.argv[1] if len(sys.argv) > 1 else "help"
    try:
        execute_from_command_line(["tiebreak", *sys.argv[1:]])
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except SystemExit as stop:
        # Django exits 1 on an unknown command; here 1 means bad input and 2 wrong usage.
        if stop.code == 1 and name not in get_commands():
            sys.exit(2)
        raise
