"""The options and the output of `tiebreak compare`. With --file it starts without Django."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from annotations.votes import list_omissions
from learning.compare.engine import sentences
from learning.compare.engine.page import render_markdown, render_page
from learning.compare.engine.question import HELP as OPTION_HELP
from learning.compare.engine.question import MARGIN, REQUIREMENTS, Question, Report
from learning.offline.command import add_reading_arguments, check_page, hints_from
from tiebreak import progress
from tiebreak.cli.terminal import draw_table, refuse_repeats
from tiebreak.errors import BadInput
from tiebreak.files.writers import replace_file
from tiebreak.text import percent, printable, shorten

HELP = (
    "Say whether model A is better than B, and where it is worse. With --require, exit 0 if it is met, 3 if A is "
    "worse, and 4 if there are too few votes."
)
COLLECTING_HELP = {
    "queue": "Ask annotators about these two first, pairing their responses where no comparison does.",
    "collect": "Hand out only these two until the sequential test decides, and then nothing.",
    "release": "End --collect, and hand out every comparison again.",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("project", nargs="?", help="Leave it out with --file.")
    parser.add_argument("a", metavar="A", help="The new model.")
    parser.add_argument("b", metavar="B", help="The model to beat.")
    parser.add_argument("--file", metavar="FILE", help="Compare on a vote log, as `rank` reads it, with no project.")
    for name, metavar in (("where", "FIELD=VALUE"), ("by", "FIELD"), ("require_slice", "FIELD=VALUE")):
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, action="append", default=[], type=str.strip, metavar=metavar, help=OPTION_HELP[name])
    parser.add_argument("--criterion", default="", metavar="NAME", help=OPTION_HELP["criterion"])
    parser.add_argument("--margin", type=float, default=MARGIN, help=f"{OPTION_HELP['margin']} Default: {MARGIN}.")
    parser.add_argument("--require", choices=REQUIREMENTS, help=OPTION_HELP["require"])
    for name in ("sequential", "plain", "with_judges", "allow_judges_alone", "why"):
        parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=OPTION_HELP[name])
    parser.add_argument("--html", type=Path, metavar="FILE", help="Also write the report, with texts, as one file.")
    parser.add_argument("--markdown", action="store_true", help="Print a summary for a pull request.")
    parser.add_argument("--name-annotators", action="store_true", help="Name them in --html and --markdown too.")
    collecting = parser.add_mutually_exclusive_group()
    for name, explanation in COLLECTING_HELP.items():
        collecting.add_argument(f"--{name}", action="store_true", help=explanation)
    add_reading_arguments(parser)


def main(arguments: Sequence[str]) -> None:
    parser = ArgumentParser(prog="tiebreak compare", description=HELP)
    refuse_repeats(parser)
    add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="Print one JSON document.")
    options = vars(parser.parse_intermixed_args(arguments))
    try:
        with progress.on_stderr() as report_progress:
            report = run_on_file(options, report_progress)
    except BadInput as error:
        if options["json"]:
            print(json.dumps({"error": str(error)}, indent=2))
        sys.exit(printable(error))
    print(json.dumps(report, allow_nan=False, indent=2) if options["json"] else describe(report, options))
    sys.exit(exit_code(report))


def question_from(options: dict[str, Any]) -> Question:
    if (options["project"] is None) == (options["file"] is None) or "." in (options["project"] or ""):
        raise BadInput("Give PROJECT A B, or --file FILE A B.")
    if options["json"] and options["markdown"]:
        raise BadInput("Give --json or --markdown, not both.")
    is_passed_on = bool(options["html"] or options["markdown"])
    return Question(
        **{name: options[name] for name in ("a", "b", "where", "by", "margin", "require_slice", "plain")},
        **{name: options[name] for name in ("criterion", "with_judges", "allow_judges_alone")},
        require=options["require"] or "",
        sequential=options["sequential"] or options["collect"],
        why=options["why"] or is_passed_on,
        named=options["name_annotators"] or not is_passed_on,
    )


def run_on_file(options: dict[str, Any], report_progress: progress.Progress) -> Report:
    from learning.compare.file import compare_file

    question, file = question_from(options), options["file"]
    if given := [name for name in COLLECTING_HELP if options[name]]:
        raise BadInput(f"--{given[0]} needs a project, and a file is not one. Import the file first.")
    check_page(options["html"], file)
    report, notes = compare_file(file, hints_from(options), question, options["min_seconds"], report_progress)
    for note in notes:
        print(printable(note), file=sys.stderr)
    write_page(report, options["html"], "standard input" if file == "-" else Path(file).name)
    return report


def write_page(report: Report, path: Path | None, source: str) -> None:
    if path:
        with replace_file(path) as output:
            output.write(render_page(report, source).encode(errors="replace"))


def exit_code(report: Report) -> int:
    return report["check"]["exit_code"] if "check" in report else 0


def describe(report: Report, options: dict[str, Any]) -> str:
    if options["markdown"]:
        return render_markdown(report)
    lines = [*_lines(report), f"Wrote {options['html']}." if options["html"] else ""]
    return "\n".join(map(printable, filter(None, lines)))


def _lines(report: Report) -> Iterator[str]:
    # A name may hold a line break, with which it could pose as a line of ours.
    yield from (" ".join(line.split()) for line in (sentences.headline(report), sentences.evidence(report)))
    if parts := sentences.parts(report):
        rows = (
            (
                f"{one['by']}={one['value']}",
                *(percent(one["win_rate"]), sentences.span(one), f"{one['prompts']:,}", one["verdict"]),
            )
            for one in parts
        )
        columns = ("Slice", "Win rate", "Interval", "Prompts", "Verdict")
        table = draw_table(columns, rows, ("Slice", "Verdict"), fit=sys.stdout.isatty())
        yield "\n".join(map(str.rstrip, table.splitlines()))
    if report["votes"]:
        yield from (sentences.explanation(report), report["method"])
        yield f"Votes left out: {list_omissions(report['left_out'])}." if report["left_out"] else ""
    if report["votes"] and (why := report.get("why")):
        yield sentences.equal_style(report, why)
        for loss in why["losses"]:
            yield f"A clear loss ({sentences.share_of_votes(loss)}): {shorten(loss['prompt'], 80)}"
        if leads := [f"{' '.join(one['words'])} ({one['win_rate']:.0%} on {one['prompts']:,})" for one in why["leads"]]:
            yield f"Words in the prompts where it does badly: {', '.join(leads)}. {sentences.LEADS_ARE_LEADS}"
    yield from (f"Warning: {warning}" for warning in report["warnings"])
    yield sentences.collecting(report)
    if check := report.get("check"):
        yield f"{sentences.outcome(check)}. {check['reason']}"
