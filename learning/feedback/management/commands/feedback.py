from typing import Any

from django.core.management import CommandError, CommandParser

from learning.feedback import categories, jobs, reliability, rules
from learning.feedback.api import ChoiceSerializer
from learning.feedback.comparisons import queue_event
from learning.feedback.decisions import choose
from learning.feedback.models import DEFAULT_BETA
from tiebreak.cli import commands
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project
from tiebreak.projects.models import Project

MODES = {
    "train": "Sort every event again, rebuild the posteriors and rules, and train the DPO policy.",
    "incremental": "The same posteriors and rules, without reading old texts again or training the policy.",
    "reliability": "Report each category's reliability as of now.",
    "sample": "Draw once from every posterior.",
    "snapshot": "Keep the present report, and show the lift since the last one.",
    "extract_rules": "Rebuild the rules and show them.",
    "show_rules": "Show the rules as last built. Without --json they are Markdown for a system prompt.",
    "dpo_train": "Train the DPO policy and the recency adjustment.",
}
# Options, and the modes that they go with.
MODE_OPTIONS = {
    "name": ("snapshot",),
    "seed": ("sample", "choose"),
    "category": ("choose",),
    "policy": ("choose",),
    "model": ("choose", "queue"),
    "response": ("queue",),
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _seed(text: str) -> int:
    return abs(int(text))


class Command(commands.Command):
    help = "Learn from thumbs: reliability by category and model, model choice, a DPO policy and rules."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("project")
        modes = parser.add_mutually_exclusive_group()
        for name, text in MODES.items():
            modes.add_argument(_flag(name), action="store_const", const=True, help=text)
        modes.add_argument("--lift", nargs=2, type=int, metavar=("BEFORE", "AFTER"), help="Compare two snapshots.")
        modes.add_argument("--choose", metavar="TASK", help="Pick a model for a task, and log the choice.")
        modes.add_argument("--queue", metavar="EVENT", help="Queue a thumbs-down as a comparison for annotators.")
        parser.add_argument("--config", metavar="FILE", help="First replace the categories: {NAME: {keywords, tools}}.")
        parser.add_argument(
            "--dpo-beta", type=float, metavar="B", help="For training: higher moves less. Default: 0.1."
        )
        parser.add_argument("--name", help="The snapshot's name.")
        parser.add_argument("--seed", type=_seed, help="Makes a draw repeatable.")
        parser.add_argument("--category", help="The task's category. Default: by its keywords.")
        parser.add_argument("--policy", action="store_const", const=True, help="Choose by the DPO policy.")
        parser.add_argument("--model", action="append", help="A candidate for --choose, or the author of --response.")
        parser.add_argument("--response", help="The other response for --queue. Default: one that the project has.")

    def run(self, **options: Any) -> dict[str, Any]:
        mode = next((name for name in (*MODES, "lift", "choose", "queue") if options[name] is not None), "")
        if not mode and options["config"] is None:
            raise CommandError(f"Give one of {', '.join(map(_flag, MODES))}; see --help for more.", returncode=2)
        for name, modes in MODE_OPTIONS.items():
            if options[name] is not None and mode not in modes:
                raise CommandError(f"{_flag(name)} goes with {' or '.join(map(_flag, modes))}.", returncode=2)
        if mode == "queue" and len(options["model"] or ()) > 1:
            raise CommandError("--queue takes one --model, the author of --response.", returncode=2)
        project = find_project(options["project"])
        if options["config"] is not None:
            categories.replace_categories(project, categories.read_config(options["config"]), actor=COMMAND_LINE)
        # These read stored results, and there may be no server to run the job that keeps them current.
        if mode in ("show_rules", "choose") and jobs.update_is_due(project):
            jobs.update(project, self.progress)
        return self._run_mode(mode, project, options)

    def _run_mode(self, mode: str, project: Project, options: dict[str, Any]) -> dict[str, Any]:
        models = options["model"] or [""]
        match mode:
            case "train" | "dpo_train":
                beta = DEFAULT_BETA if options["dpo_beta"] is None else options["dpo_beta"]
                return jobs.train(project, self.progress, beta=beta, sort_again=mode == "train")
            case "reliability":
                return reliability.current_reliability(project, self.progress)
            case "sample":
                return reliability.sample(project, self.progress, options["seed"])
            case "snapshot":
                snapshot = reliability.take_snapshot(project, options["name"] or "", self.progress)
                return reliability.describe_snapshot(snapshot, reliability.previous_snapshot(snapshot))
            case "lift":
                return {"lift": reliability.lift(*(reliability.find_snapshot(project, pk) for pk in options["lift"]))}
            case "extract_rules" | "show_rules":
                if mode == "extract_rules":
                    jobs.update(project, self.progress)
                return {"rules": rules.list_rules(project)}
            case "choose":
                method, category = "policy" if options["policy"] else "thompson", options["category"] or ""
                task, seed = options["choose"], options["seed"]
                choice = choose(project, task, category=category, models=models, method=method, seed=seed)
                return dict(ChoiceSerializer(choice).data)
            case "queue":
                event, response = options["queue"], options["response"]
                return queue_event(project, event, response=response, model=models[0], actor=COMMAND_LINE)
        return jobs.update(project, self.progress)

    def show(self, result: dict[str, Any]) -> None:
        if "rules" in result:
            self.say(rules.as_markdown(result["rules"]))
        elif "samples" in result:
            draws = [(name, "all", draw) for name, draw in result["samples"].items()]
            draws += [(name, *each) for name, models in result["models"].items() for each in models.items()]
            rows = [(name, model, f"{draw:.3f}") for name, model, draw in sorted(draws, key=lambda row: row[0])]
            self.table(["Category", "Model", "Draw"], rows, left=["Category", "Model"])
        elif "categories" in result:
            self._show_report(result)
        elif "lift" not in result:
            super().show(result)
        if lift := result.get("lift"):
            self.say(f"Lift from snapshot {lift['before']} to {lift['after']}:")
            formats = {"before": ".1%", "after": ".1%", "lift": "+.1%", "probability": ".1%"}
            changes = [
                (name, *(format(one[key], spec) for key, spec in formats.items()))
                for name, one in [("All", lift["overall"]), *lift["categories"].items()]
            ]
            self.table(["Category", "Before", "After", "Lift", "Chance of a rise"], changes, left=["Category"])

    def _show_report(self, report: dict[str, Any]) -> None:
        def cells(one: dict[str, Any]) -> tuple[str, ...]:
            return f"{one['reliability']:.1%}", f"{one['low']:.1%} to {one['high']:.1%}", f"{one['samples']:,}"

        rows = []
        for name, one in report["categories"].items():
            rows.append((name, *cells(one), f"{one['recency_adjusted']['reliability']:.1%}"))
            rows += [(f"  {model}", *cells(each), "") for model, each in one["models"].items()]
        self.table(["Category", "Reliability", "95% interval", "Thumbs", "Recency-adjusted"], rows, left=["Category"])
        self.say(f"Events: {report['total_entries']:,}. Under 50%: {', '.join(report['weak']) or 'none'}.")
        if "id" in report:
            self.say(f"Saved as snapshot {report['id']}.")
        if (policy := report.get("policy")) and not policy["categories"]:
            self.say("No pair sets two named models against each other, so the DPO policy is its reference.")
        elif policy:
            accuracy = "unknown" if policy["held_out_accuracy"] is None else f"{policy['held_out_accuracy']:.1%}"
            held = f"held-out accuracy {accuracy} on {policy['held_out_pairs']:,} pairs"
            self.say(f"DPO policy at beta {policy['beta']:g}: {held}, KL from the reference {policy['kl']:.3f}.")
