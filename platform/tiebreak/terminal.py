"""Text, tables and arguments for a terminal. It imports no Django."""

import re
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(value: object) -> str:
    """Users' text must not steer the terminal."""
    return CONTROL_CHARACTERS.sub("\ufffd", str(value))


def draw_table(columns: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[str], *, fit: bool) -> str:
    """Columns are right-aligned, as numbers are, unless named in `left`. `fit` keeps to the terminal's width."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(column, justify="left" if column in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if fit else 200)
    with console.capture() as drawn:
        console.print(table)
    return drawn.get()


def assignment(text: str) -> tuple[str, str]:
    """An argparse type for KEY=VALUE."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ValueError(text)
    return key.strip(), value


def add_map(parser: ArgumentParser, explanation: str) -> None:
    parser.add_argument(
        "--map",
        action="append",
        default=[],
        type=assignment,
        metavar="FIELD=COLUMN",
        help=f"{explanation} May be repeated.",
    )
