"""Tables for a terminal, and helpers for argparse. It imports no Django."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from tiebreak.text import printable


def draw_table(columns: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[str], *, fit: bool) -> str:
    """Return a table as text. Columns not named in `left` are right-aligned. `fit` keeps to the terminal's width."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(Text(printable(column)), justify="left" if column in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if fit else 200)
    with console.capture() as drawn:
        console.print(table)
    return drawn.get()


def assignment(text: str) -> tuple[str, str]:
    """Parse KEY=VALUE, as the `type` of an argparse option."""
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


def refuse_repeats(parser: ArgumentParser) -> None:
    """Make a second use of an option that holds one value an error. Call it before the options are added."""
    for name in (None, "store"):
        parser.register("action", name, _StoreOnce)


class _StoreOnce(Action):
    # The result of the parse that last saw this option. Its value cannot tell, since it may equal the default.
    seen_in: Namespace | None = None

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        if option_string and self.seen_in is namespace:
            raise ArgumentError(self, "it is given more than once; give it once")
        self.seen_in = namespace
        setattr(namespace, self.dest, values)
