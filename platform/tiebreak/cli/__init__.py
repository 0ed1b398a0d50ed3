"""The `tiebreak` command. Imports are deferred, so that `rank` and `doctor` start without Django."""

import gc
import os
import sys
from importlib import import_module

# These start without Django. Each module has `main(arguments)`.
STANDALONE = {"doctor": "tiebreak.monitoring.doctor", "rank": "learning.offline.command"}
COMPARE_ON_FILE = "learning.compare.command"
PACKAGES = ("tiebreak", "annotations", "learning", "routing")


def main() -> None:
    # At its default of 700, the collector scans the modules again and again while they load.
    gc.set_threshold(50_000)
    try:
        _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(arguments: list[str]) -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tiebreak.settings")
    if arguments in (["--version"], ["version"]):
        print(f"tiebreak {_version()}")
    elif arguments in ([], ["help"], ["--help"], ["-h"]):
        print(_overview())
    elif arguments[0] in STANDALONE:
        import_module(STANDALONE[arguments[0]]).main(arguments[1:])
    elif arguments[0] == "compare" and any(one.partition("=")[0] == "--file" for one in arguments):
        import_module(COMPARE_ON_FILE).main(arguments[1:])
    else:
        _run_with_django(["help"] if arguments in (["help", "--all"], ["--help", "--all"]) else arguments)


def _version() -> str:
    from importlib import metadata

    try:
        return metadata.version("tiebreak")
    except metadata.PackageNotFoundError:
        return "(not installed)"


def _overview() -> str:
    import django
    from django.core.management import get_commands, load_command_class

    django.setup()
    ours = {name: app for name, app in get_commands().items() if app.partition(".")[0] in PACKAGES}
    lines = [
        "Tiebreak: collect pairwise votes, vet the voters, rank the models.\n\nusage: tiebreak COMMAND [options]\n"
    ]
    for name in sorted(ours):
        first_sentence = load_command_class(ours[name], name).help.partition(". ")[0].removesuffix(".")
        lines.append(f"  {name:<{max(map(len, ours))}}  {first_sentence}")
    lines.append("\n`tiebreak COMMAND --help` explains one. `tiebreak help --all` also lists Django's own.")
    return "\n".join(lines)


def _run_with_django(arguments: list[str]) -> None:
    from django.core.management import execute_from_command_line, get_commands

    from tiebreak.db.outages import outages_as_bad_input
    from tiebreak.errors import BadInput
    from tiebreak.text import printable

    try:
        with outages_as_bad_input():
            execute_from_command_line(["tiebreak", *arguments])
    except BadInput as error:
        # From the commands that are not built on our `Command`, such as `worker` and `migrate`.
        sys.exit(f"CommandError: {printable(error)}")
    except SystemExit as stop:
        # Django exits 1 on an unknown command; here 1 means bad input and 2 wrong usage.
        if stop.code == 1 and arguments[0] not in get_commands():
            sys.exit(2)
        raise
