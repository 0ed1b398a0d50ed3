from dataclasses import fields
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from learning.simulation.report import html_page, simulate, terminal_curve
from learning.simulation.study import Study
from tiebreak.cli import commands
from tiebreak.errors import BadInput

TABLE_ROWS = 10


class Command(commands.Command):
    help = "Size a study before paying for it: play it against a simulated crowd, and draw quality against votes."

    def add_arguments(self, parser: CommandParser) -> None:
        for one in fields(Study):
            parser.add_argument(
                f"--{one.name.replace('_', '-')}",
                type=type(one.default),
                default=one.default,
                choices=one.metadata.get("choices"),
                metavar=None if "choices" in one.metadata else "N",
                help=f"{one.metadata['help']} Default: {one.default}.",
            )
        parser.add_argument("--html", type=Path, metavar="FILE", help="Also write the curves as a page.")

    def run(self, **options: Any) -> dict[str, Any]:
        study, page = Study(**{one.name: options[one.name] for one in fields(Study)}), options["html"]
        # Tried first, so that a bad path costs no wait.
        _write(page, "", "a")
        result = simulate(study, self.progress)
        _write(page, html_page(result), "w")
        return result

    def show(self, result: dict[str, Any]) -> None:
        (strategy, own), *others = result["curves"].items()
        cells = {
            "Votes": [f"{votes:,}" for votes in result["votes"]],
            "Comparisons": [f"{count:,}" for count in own["comparisons"]],
            "Consensus right": [f"{share:.1%}" for share in own["accuracy"]],
            f"Tau, {strategy}": [f"{tau:.3f}" for tau in own["tau"]],
            "Worst run": [f"{tau:.3f}" for tau in own["tau_worst"]],
            **{f"Tau, {name}": [f"{tau:.3f}" for tau in curve["tau"]] for name, curve in others},
        }
        rows = list(zip(*cells.values(), strict=True))
        self.table(list(cells), rows[:: -max(len(rows) // TABLE_ROWS, 1)][::-1])
        self.say(f"{terminal_curve(result)}\n\n{result['verdict']}\n{result['note']}")


def _write(path: Path | None, text: str, mode: str) -> None:
    if path is None:
        return
    try:
        with Path(path).open(mode, encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from error
