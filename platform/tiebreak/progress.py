"""Progress reports of long work, to a terminal or to a job's row."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Called with (done, total or None, what is being done).
Progress = Callable[[int, int | None, str], None]

LOG_EVERY_SECONDS = 5.0


def silent(done: int, total: int | None, message: str) -> None:
    """Ignore a progress report."""


@contextmanager
def on_stderr() -> Iterator[Progress]:
    """Yield a reporter that draws a bar on a terminal, and elsewhere prints a line every few seconds."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (rich.TextColumn("{task.description}", markup=False), rich.BarColumn(), rich.TimeElapsedColumn())
    with rich.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total, message: bar.update(task, completed=done, total=total, description=message)


def _log_lines() -> Progress:
    last = time.monotonic()

    def report(done: int, total: int | None, message: str) -> None:
        nonlocal last
        if time.monotonic() - last >= LOG_EVERY_SECONDS:
            last = time.monotonic()
            print(f"{message} ({done / total:.0%})" if total else message, file=sys.stderr, flush=True)

    return report
