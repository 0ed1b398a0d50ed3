import logging
import math
from argparse import ArgumentTypeError
from datetime import date
from typing import Any

from django.core.management import CommandError, CommandParser

from learning.versions.swapping import roll_back
from routing.proxy import savings
from routing.router.formats import POLICIES, parse_line, parse_task
from routing.router.models import KIND
from routing.router.prices import read_prices
from routing.router.retrain_files import retrain_from_files
from routing.router.serving import ActiveRouter
from routing.router.training import Plan, cause_of
from tiebreak.cli import commands
from tiebreak.endpoints.spending import dollars
from tiebreak.errors import BadInput
from tiebreak.files.readers import Source, file_rows
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import check_slug, find_project
from tiebreak.projects.models import Project
from tiebreak.text import storable

logger = logging.getLogger(__name__)

PLAN_OPTIONS = ("margin", "min_new_rows", "filter_source", "encoder", "no_calibrator_update", "dry_run")
OPTIONS_BY_ACTION = {
    "retrain": ("in", "seed_rows", "prices", *PLAN_OPTIONS),
    "route": ("text", "in", "explore", "exclude", *POLICIES),
    "evaluate": ("in", "exclude", *POLICIES),
    "rollback": (),
    "savings": tuple(savings.HELP),
}
COUNTED = ("paired", "unpaired", "malformed", "filtered_out", "quarantined_lines", "without_embedding")


def amount(text: str) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise ArgumentTypeError(f"{text} is not a number of at least 0")
    return value


def count(text: str) -> int:
    amount(text)
    return int(text)


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text} is not a day such as 2025-03-01") from None


class Command(commands.Command):
    help = (
        "Retrain the router behind its gate, route tasks to models, evaluate it, go back a version, or report savings."
    )

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        # So that TEXT may come after an option too.
        parser.parse_args = parser.parse_intermixed_args  # type: ignore[method-assign]
        return parser

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=list(OPTIONS_BY_ACTION))
        parser.add_argument("project")
        parser.add_argument("text", nargs="?", metavar="TEXT", help="The task to route.")
        parser.add_argument(
            "--in", metavar="FILE", help="Production rows, tasks or chats to route, or rows to evaluate on."
        )
        add = parser.add_argument_group("retrain").add_argument
        add("--seed-rows", metavar="FILE", help="Reference rows, which are trusted.")
        add("--prices", metavar="FILE", help='{"MODEL": {"input": ..., "output": ...}} in USD per million tokens.')
        add("--margin", type=amount, help="The gain that a swap needs. Default: router_margin, 0.005.")
        add("--min-new-rows", type=count, help="Default: router_min_new_rows, 10.")
        add("--filter-source", type=storable, metavar="S", help="Learn only from production rows of this source.")
        add("--encoder", type=storable, help="Default: the active version's, or else TIEBREAK_ENCODER.")
        add("--dry-run", action="store_true", help="Report the decision and store nothing.")
        add("--no-calibrator-update", action="store_true", help="Carry the active version's calibrators over.")
        group = parser.add_argument_group("route and evaluate")
        add = group.add_mutually_exclusive_group().add_argument
        add(
            "--keep-quality", type=amount, metavar="Q", help="The least cost that keeps this share of the best quality."
        )
        add("--quality-bar", type=amount, metavar="B", help="The cheapest model that is predicted to reach this score.")
        add("--cost-weight", type=amount, metavar="W", help="The highest score − W × cost relative to the best model.")
        group.add_argument(
            "--exclude", action="append", type=storable, metavar="MODEL", help="Leave this model out. Repeatable."
        )
        group.add_argument(
            "--explore", type=amount, metavar="SHARE", help="The share of routes that explore. Default: 0."
        )
        add = parser.add_argument_group("savings").add_argument
        add("--against", type=storable, metavar="MODEL", help=savings.HELP["against"])
        for name in ("since", "until"):
            add(f"--{name}", type=day, metavar="DATE", help=savings.HELP[name])

    def run(self, **options: Any) -> dict[str, Any]:
        action = options["action"]
        for name in {name for names in OPTIONS_BY_ACTION.values() for name in names} - set(OPTIONS_BY_ACTION[action]):
            if options[name] is not None and options[name] is not False:
                flag = "TEXT" if name == "text" else f"--{name.replace('_', '-')}"
                raise CommandError(f"router {action} does not take {flag}.", returncode=2)
        if action == "route" and (options["text"] is None) == (options["in"] is None):
            raise CommandError("Give either TEXT or --in FILE.", returncode=2)
        if action == "retrain":
            return self._retrain(options)
        project = find_project(options["project"])
        if action == "rollback":
            return roll_back(project, KIND, actor=COMMAND_LINE)
        if action == "savings":
            return savings.savings(project, **{name: options[name] for name in savings.HELP})
        router, source = ActiveRouter(project, options), _source(options["in"])
        if action == "evaluate":
            return router.evaluate(list(file_rows(source, parse_line)) if source else None, self.progress)
        tasks = list(file_rows(source, parse_task)) if source else [parse_task({"task": storable(options["text"])})]
        return router.route(tasks, options["explore"] or 0, self.progress, repeatable=not options["explore"])

    def _retrain(self, options: dict[str, Any]) -> dict[str, Any]:
        try:
            slug = check_slug(options["project"])
            project = Project.objects.filter(slug=slug).first() or Project(slug=slug, name=slug)
            seed, production, prices = (_source(options[name]) for name in ("seed_rows", "in", "prices"))
            plan = Plan(prices=read_prices(prices) if prices else {}, **{name: options[name] for name in PLAN_OPTIONS})
            return retrain_from_files(project, plan, seed, production, actor=COMMAND_LINE, progress=self.progress)
        except Exception as error:
            # Scripts read the decision, whatever went wrong.
            if not isinstance(error, BadInput):
                logger.exception("The retrain failed")
            figures = dict.fromkeys(("baseline", "candidate", "improvement"))
            details = {"decision": "error", "reason": cause_of(error), "swapped": False, "paired": 0, **figures}
            raise BadInput(cause_of(error), details=details) from error

    def show(self, result: dict[str, Any]) -> None:
        if "routes" in result:
            for route in result["routes"]:
                self.say("{model}\t{decision_id}\t{reason}".format(**route))
        elif "baseline_cost" in result:
            self._show_savings(result)
        elif "decision" in result:
            self._show_decision(result)
        else:
            self._show_report(result)

    def _show_savings(self, report: dict[str, Any]) -> None:
        self.say_report({"summary": savings.describe(report), "notes": report["notes"]})
        rows = [(one["model"], f"{one['requests']:,}", dollars(one["cost"])) for one in report["models"]]
        if rows:
            self.table(("Model", "Requests", "Cost"), rows, left=("Model",))

    def _show_decision(self, result: dict[str, Any]) -> None:
        self.say("{decision}: {reason}".format(**result))
        if counts := [f"{result[name]:,} {name.replace('_', ' ')}" for name in COUNTED if result.get(name)]:
            self.say(f"Rows: {', '.join(counts)}.")
        for line in result.get("malformed_lines", ())[:5]:
            self.say(f"  {line}")
        if result.get("dry_run"):
            self.say("This was a dry run: nothing was stored.")
        elif result.get("held"):
            self.say(f"Version {result['version']} awaits approval, under Model versions in the admin.")
        elif serving := result["version"] or result.get("first_version"):
            self.say(f"Version {serving} now serves.")

    def _show_report(self, report: dict[str, Any]) -> None:
        self.say(
            "Version {version}, on {rows:,} rows: {quality_kept:.1%} of the quality of {best} "
            "for {relative_cost:.1%} of its cost.".format(**report)
        )
        if report["warning"]:
            self.say(report["warning"])
        if any(one["scores"] < report["rows"] for one in report["models"].values()):
            self.say(f"Missing scores are estimated; the chosen model has one in {report['coverage']:.1%} of the rows.")
        if report["fixed_mix_cost"] is not None:
            self.say(f"The best fixed mix of models needs {report['fixed_mix_cost']:.1%} for that quality.")
        models = sorted(report["models"].items(), key=lambda item: item[1]["cost"])
        rows = [(name, f"{one['quality']:.3f}", f"{one['cost']:.1%}", f"{one['share']:.1%}") for name, one in models]
        self.table(("Model", "Quality", "Cost", "Traffic"), rows, left=("Model",))


def _source(name: str | None) -> Source | None:
    return None if name is None else Source.named(name)
