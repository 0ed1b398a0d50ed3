from typing import Any

from django.core.management import CommandParser

from annotations.changes import refit_if_stale
from annotations.corrections import KINDS, change_kind
from annotations.curation import DECISIONS, decide
from learning.stats.ranking.standings import moved
from learning.trust.decisions import find_annotators
from learning.trust.preview import preview_exclusion
from tiebreak.cli import commands
from tiebreak.errors import BadInput
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project


class Command(commands.Command):
    help = "Trust, watch, suspend, exclude, weigh or reinstate annotators, or change their kind, and refit."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        parser.add_argument("names", nargs="+", metavar="name")
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("--decision", choices=list(DECISIONS))
        what.add_argument("--kind", choices=list(KINDS), help="Say that they are people, or judge models.")
        parser.add_argument("--reason", default="", help="For the audit log. A decision needs one.")
        parser.add_argument("--weight", type=float, help="From 0 to 1, with --decision weigh.")
        parser.add_argument(
            "--preview", action="store_true", help="Show what excluding or --kind would change, and stop."
        )

    def run(self, **options: Any) -> dict[str, Any]:
        project, decision = find_project(options["project"]), options["decision"]
        annotators = find_annotators(project, options["names"])
        if options["kind"]:
            given = {"reason": options["reason"], "dry_run": options["preview"]}
            report = change_kind(project, annotators, options["kind"], actor=COMMAND_LINE, **given)
            if not options["preview"]:
                refit_if_stale(project, self.progress)
            return report
        if options["preview"]:
            if decision != "exclude":
                raise BadInput("--preview goes with --decision exclude.")
            return preview_exclusion(project, [one.pk for one in annotators], self.progress)
        given = {name: options[name] for name in ("reason", "weight")}
        changed = [entry.subject for entry in decide(project, annotators, decision, actor=COMMAND_LINE, **given)]
        refit_if_stale(project, self.progress)
        unchanged = [one.name for one in annotators if one.name not in changed]
        return {"decision": decision, "changed": changed, "unchanged": unchanged}

    def show(self, result: dict[str, Any]) -> None:
        if "summary" in result:
            self.say_report(result)
            return
        if "decision" in result:
            for key, label in (("changed", f"Decided ({result['decision']})"), ("unchanged", "Already so")):
                if result[key]:
                    self.say(f"{label}: {', '.join(result[key])}")
            return
        self.say(f"This is a preview; nothing was changed.\nVotes left out: {result['votes']:,}")
        for change in ("flipped", "lost", "gained"):
            self.say(f"Pairs {change}: {result[change]['count']:,}")
        self.say(f"Comparisons reopened: {result['reopened']:,}\nRanks moved: {result['ranks_moved']:,}")
        for note in result["notes"]:
            self.say(note)
        if rows := [(m["name"], m["rank_before"] or "", m["rank_after"] or "") for m in moved(result["models"])]:
            self.table(("Model", "Rank now", "Rank after"), rows, left=("Model",))
