"""The `tiebreak` command."""

import os
import sys
from importlib import import_module

# These start without Django. Each module has `main(arguments)`.
STANDALONE = {"doctor": "tiebreak.monitoring.doctor.command", "rank": "learning.logs.command"}
PACKAGES = ("tiebreak", "annotations", "learning", "routing")


def main() -> None:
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
    width = max(map(len, ours))
    lines = [
        f"  {name:<{width}}  {_first_sentence(load_command_class(ours[name], name).help)}" for name in sorted(ours)
    ]
    return "\n".join(
        [
            "Tiebreak: collect pairwise votes, vet the voters, rank the models.",
            "\nusage: tiebreak COMMAND [options]\n",
            *lines,
            "\n`tiebreak COMMAND --help` explains one. `tiebreak help --all` also lists Django's own.",
        ]
    )


def _first_sentence(text: str) -> str:
    return text.partition(". ")[0].removesuffix(".")


def _run_with_django(arguments: list[str]) -> None:
    from django.core.management import execute_from_command_line, get_commands

    from tiebreak.errors import BadInput
    from tiebreak.outages.causes import outages_as_bad_input
    from tiebreak.terminal import printable

    try:
        with outages_as_bad_input():
            execute_from_command_line(["tiebreak", *arguments])
    except BadInput as error:
        # From the commands that are not built on `tiebreak.commands.Command`, such as `worker` and `migrate`.
        sys.exit(f"CommandError: {printable(error)}")
    except SystemExit as stop:
        # Django exits 1 on an unknown command; here 1 means bad input and 2 wrong usage.
        if stop.code == 1 and arguments[0] not in get_commands():
            sys.exit(2)
        raise
