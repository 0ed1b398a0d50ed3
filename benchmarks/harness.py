"""What the benchmarks share: the real data, CPU time, tables, and targets that decide the exit status."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from rich.console import Console
from rich.table import Table

ROOT = Path(__file__).resolve().parents[1]


def data_folder() -> Path:
    folder = Path(os.environ.get("TIEBREAK_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        sys.exit("The public data sets are absent. Set TIEBREAK_DATA to their folder.")
    return folder


def cpu_seconds(pid: int) -> float:
    """A process's, with its threads and finished children, since it started. Linux only."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def peak_megabytes() -> float:
    """Linux's ru_maxrss starts from the parent's size, so read this process's own peak."""
    with Path("/proc/self/status").open() as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def show_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*columns, title=title, title_justify="left", min_width=len(title))
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, width=None if sys.stdout.isatty() else 140).print(table)


class Targets:
    def __init__(self) -> None:
        self.rows: list[tuple[str, str, str, bool]] = []

    def at_least(self, what: str, value: Any, bound: float) -> None:
        self.rows.append((what, f"{value:.4g}", f"≥ {bound:g}", value >= bound))

    def at_most(self, what: str, value: Any, bound: float) -> None:
        self.rows.append((what, f"{value:.4g}", f"≤ {bound:g}", value <= bound))

    def finish(self) -> NoReturn:
        rows = [(*row, "met" if met else "MISSED") for *row, met in self.rows]
        show_table("Targets", ["What", "Measured", "Target", "Result"], rows)
        sys.exit(0 if all(met for *_, met in self.rows) else 1)
