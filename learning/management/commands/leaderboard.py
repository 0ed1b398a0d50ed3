import shlex
from typing import Any

from django.core.management import CommandParser

from annotations.slices import describe_where, parse_where
from annotations.votes import list_omissions
from learning.plots.charts import rank_range
from learning.plots.slices import slice_lines
from learning.ranking.reports import HELP, Query, current_report
from tiebreak.cli import commands
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = "Rank a project's models on all its votes so far, with 95% intervals."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        for name in ("plain", "style_control", "with_judges"):
            parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=HELP[name])
        for name in ("criterion", "category", "since", "until"):
            parser.add_argument(f"--{name}", default="", type=str.strip, help=HELP[name])
        for name, metavar in (("where", "FIELD=VALUE"), ("by", "FIELD")):
            parser.add_argument(
                f"--{name}", action="append", default=[], type=str.strip, metavar=metavar, help=HELP[name]
            )
        parser.add_argument("--versus", nargs=2, default=("", ""), metavar=("A", "B"), help="Two models head to head.")
        parser.add_argument("--win-rates", action="store_true", help=f"{HELP['win_rates']} Only with --json.")

    def run(self, **options: Any) -> dict[str, Any]:
        a, b = options["versus"]
        query = Query(a=a, b=b, **{name: options[name] for name in HELP})
        self.slug, self.where = options["project"], parse_where(query.where)
        return current_report(find_project(options["project"]), query, self.progress)

    def show(self, result: dict[str, Any]) -> None:
        if "criterion" in result:
            self.say(f"On the criterion {result['criterion']}.")
        if self.where:
            self.say(f"Only the votes where {describe_where(self.where)}.")
        if not result["models"]:
            self.say(result["note"])
            return
        cells = {"Rank": "{rank}", "Model": "{name}", "Rating": "{rating:.0f}", "Score": "{score:+.2f}"}
        cells |= {"95% interval": "{low:+.2f} to {high:+.2f}", "Could be": "{ranks}", "Votes": "{votes:,}"}
        if result["groups"] > 1:
            cells["Group"] = "{group}"
        rows = ([cell.format(ranks=rank_range(one), **one) for cell in cells.values()] for one in result["models"])
        self.table(list(cells), rows, left=["Model"])
        self.say(result["verdict"])
        self.say("Votes: {votes:,}, of which {tie_probability:.0%} are ties. {method}".format(**result))
        if left_out := result.get("left_out"):
            self.say(f"Votes left out: {list_omissions(left_out)}.")
        for effect in result["style"]:
            self.say("Style, {name}: {coefficient:+.2f} ({low:+.2f} to {high:+.2f})".format(**effect))
        for warning in result["warnings"]:
            self.say(f"Warning: {warning}")
        for line in slice_lines(result, fit=self.stdout.isatty()):
            self.stdout.write(line)
        if matchup := result.get("matchup"):
            self.say(f"\n{matchup['verdict']}")
            if matchup["comparable"]:
                self.say(
                    "{a} wins {win_probability:.0%} of votes against {b}, a tie ({tie_probability:.0%}) counting half. "
                    "It is the better with probability {better_probability:.1%}.".format(**matchup)
                )
            compare = shlex.join(["tiebreak", "compare", self.slug, matchup["a"], matchup["b"]])
            compare += f" --criterion {shlex.quote(result['criterion'])}" if "criterion" in result else ""
            compare += " --with-judges" * ("judges" in result)
            self.say(f"A lead overall can hide a loss in one slice. To check each slice, run: {compare}")
