"""`tiebreak rank`, which ranks a vote log with no project or database. It starts without Django."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from annotations.criteria import CRITERION_HELP
from annotations.slices import BY_HELP, WHERE_HELP, describe_where, parse_where
from annotations.votes import list_omissions
from learning.plots.slices import slice_lines
from learning.stats.ranking.standings import WITH_JUDGES_HELP
from learning.stats.trust.rules import Rules
from tiebreak import progress
from tiebreak.cli.terminal import add_map, draw_table, refuse_repeats
from tiebreak.errors import BadInput, unique_keys
from tiebreak.files.options import add_verdict_options
from tiebreak.files.writers import replace_file
from tiebreak.text import printable

if TYPE_CHECKING:
    from tiebreak.files.shapes import Hints

HELP = "Rank the models in a vote log and vet its annotators, with no project or database."
# --json has them all.
MAX_ROWS = 500


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="A file, a folder of shards, - for standard input, or hf:NAME.")
    parser.add_argument("--plain", action="store_true", help="Count every vote alike, and ties as half wins.")
    parser.add_argument("--style-control", action="store_true", help="Take out length, lists, headers and bold.")
    parser.add_argument("--with-judges", action="store_true", help=WITH_JUDGES_HELP)
    parser.add_argument("--criterion", default="", metavar="NAME", help=CRITERION_HELP)
    parser.add_argument("--where", action="append", default=[], metavar="FIELD=VALUE", help=WHERE_HELP)
    parser.add_argument("--by", action="append", default=[], type=str.strip, metavar="FIELD", help=BY_HELP)
    add_reading_arguments(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="Also write a report with plots, as one file.")
    parser.add_argument(
        "--name-annotators",
        action="store_true",
        help="Name the annotators in the --html report. By default it does not.",
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON document.")


def add_reading_arguments(parser: ArgumentParser) -> None:
    """Add the options that say how to read and weigh a log, which `compare --file` takes too."""
    add_map(parser, "Read a field, such as model_a, winner or annotator, from this column.")
    parser.add_argument(
        "--winners", default="", metavar="MEANINGS", help="What winners mean: 0=a,1=b,2=tie, or names, or sides."
    )
    add_verdict_options(parser)
    parser.add_argument(
        "--min-seconds",
        type=float,
        default=Rules.min_seconds,
        metavar="S",
        help="The least time for a vote on long responses.",
    )


def hints_from(options: dict[str, Any]) -> "Hints":
    from tiebreak.files.shapes import Hints

    return Hints(
        unique_keys(options["map"], field="map"), options["winners"], scale=options["scale"], vouch=options["vouch"]
    )


def check_page(page: Path | None, file: str) -> None:
    if page and page.exists() and Path(file).exists() and page.samefile(file):
        raise BadInput(f"{page}: the report would replace the votes. Give --html another name.")


def main(arguments: Sequence[str]) -> None:
    parser = ArgumentParser(prog="tiebreak rank", description=HELP)
    refuse_repeats(parser)
    add_arguments(parser)
    options = vars(parser.parse_args(arguments))
    try:
        print(run(options))
    except BadInput as error:
        if options["json"]:
            print(json.dumps({"error": str(error)}, indent=2))
        sys.exit(printable(error))


def run(options: dict[str, Any]) -> str:
    """Rank the file, write the page if one is asked for, and return the text to print."""
    from learning.offline.ranking import rank_log

    file, page = options["file"], options["html"]
    if options["name_annotators"] and not page:
        raise BadInput("--name-annotators goes with --html FILE.")
    check_page(page, file)
    settings = {
        name: options[name]
        for name in ("plain", "style_control", "with_judges", "min_seconds", "criterion", "where", "by")
    }
    with progress.on_stderr() as report_progress:
        ranked = rank_log(file, hints_from(options), progress=report_progress, **settings)
    report, where = ranked.report(), parse_where(options["where"])
    for note in ranked.notes:
        print(printable(note), file=sys.stderr)
    if page:
        from learning.offline.page import render_page

        with replace_file(page) as output:
            name = "standard input" if file == "-" else Path(file).name
            html = render_page(
                name, report, ranked.ranking, where, plain=options["plain"], named=options["name_annotators"]
            )
            output.write(html.encode(errors="replace"))
    if options["json"]:
        return json.dumps(report, allow_nan=False, indent=2)
    filters = [printable(f"Only the votes where {describe_where(where)}.")] if where else []
    return "\n".join([*filters, *_describe(report, options["plain"]), *([printable(f"Wrote {page}.")] if page else [])])


def _describe(report: dict[str, Any], plain: bool) -> Iterator[str]:
    models = report["models"]
    if renamed := [f"{field} from {column}" for field, column in report["columns"].items() if field != column]:
        yield printable(f"Read {', '.join(renamed)}.")
    if "criterion" in report:
        yield f"On the criterion {report['criterion']}."
    if not models:
        yield report["note"]
    else:
        cells = {
            **({"Group": "{group}"} if report["groups"] > 1 else {}),
            **{"Rank": "{rank}", "Model": "{name}", "Rating": "{rating:.0f}", "Score": "{score:+.2f}"},
            **{"95% interval": "{low:+.2f} to {high:+.2f}", "Ranks": "{rank_low}-{rank_high}", "Votes": "{votes:,}"},
        }
        yield _table(cells, models, ["Model"])
        yield from map(printable, (report["verdict"], f"Votes counted: {report['votes']:,}. {report['method']}"))
        if report["left_out"]:
            yield f"Votes left out: {list_omissions(report['left_out'])}."
        yield from (printable(f"Warning: {warning}") for warning in report["warnings"])
    if report["style"]:
        cells = {"Style": "{name}", "Effect": "{coefficient:+.2f}", "95% interval": "{low:+.2f} to {high:+.2f}"}
        yield _table(cells, report["style"], ["Style"])
    yield from slice_lines(report, fit=sys.stdout.isatty())
    if everyone := report["annotators"]:
        flagged = [{**one, "why": "; ".join(one["reasons"])} for one in everyone if one["flags"]]
        unused = " With --plain, their weights are not used." if plain and flagged else ""
        yield f"\nAnnotators flagged: {len(flagged):,} of {len(everyone):,}.{unused}"
        if flagged:
            cells = {"Annotator": "{name}", "Votes": "{votes:,}", "Weight": "{weight:.2f}", "Why": "{why}"}
            yield _table(cells, flagged, ["Annotator", "Why"])


def _table(cells: dict[str, str], items: list[dict[str, Any]], left: list[str]) -> str:
    rows = ([cell.format(**item) for cell in cells.values()] for item in items[:MAX_ROWS])
    drawn = "\n".join(map(str.rstrip, draw_table(list(cells), rows, left, fit=sys.stdout.isatty()).splitlines()))
    return drawn + (f"The first {MAX_ROWS} of {len(items):,}; --json gives them all.\n" if items[MAX_ROWS:] else "")
