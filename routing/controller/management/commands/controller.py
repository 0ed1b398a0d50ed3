from itertools import chain
from typing import Any

from django.core.management import CommandError, CommandParser

from learning.versions.swapping import roll_back
from routing.controller.engine.evaluation import head_figure
from routing.controller.jobs import TRAIN
from routing.controller.models import KIND
from routing.controller.options import MAX_SEED, TOP_K
from routing.controller.serving import Session
from tiebreak.cli import commands
from tiebreak.files.readers import Source, file_rows
from tiebreak.jobs.worker import run_now
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project
from tiebreak.text import percent, shorten

# The actions that each option is for.
OPTIONS = {
    "--in": ("predict", "evaluate"),
    "--encoder": ("train",),
    "--dry-run": ("train",),
    "--seed": ("train",),
    "--epochs": ("train",),
    "--top-k": ("predict",),
    "--ignore-pictures": ("predict", "evaluate"),
}


class Command(commands.Command):
    help = "Train a controller on a project's conversations, predict next steps, evaluate it, or go back a version."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["train", "predict", "evaluate", "rollback"])
        parser.add_argument("project")
        parser.add_argument(
            "--in", metavar="FILE", help="Chats to predict for or evaluate on. Default for evaluate: the held-out ones."
        )
        parser.add_argument("--encoder", help="Train with this one instead of TIEBREAK_ENCODER.")
        parser.add_argument("--dry-run", action="store_true", default=None, help="Train and report, but store nothing.")
        parser.add_argument("--seed", type=int, help="Train with this one instead of the setting controller_seed.")
        parser.add_argument("--epochs", type=int, help="Train for at most this many, instead of controller_epochs.")
        parser.add_argument("--top-k", type=int, help=f"How many tools each prediction lists. Default: {TOP_K}.")
        parser.add_argument("--ignore-pictures", action="store_true", default=None, help="Read only the chats' texts.")

    def run(self, **options: Any) -> dict[str, Any]:
        action, given = options["action"], _given(options)
        project = find_project(options["project"])
        if action == "rollback":
            back = roll_back(project, KIND, actor=COMMAND_LINE)
            metrics = project.versions.get(kind=KIND, number=back["version"]).metrics
            return {**back, "samples": metrics["samples"], "metrics": metrics}
        if action == "train":
            return run_now(TRAIN, project, given, progress=self.progress)
        source = Source.named(given["in"]) if "in" in given else None
        session = Session(project, ignore_pictures="ignore_pictures" in given)
        if action == "evaluate":
            samples = chain.from_iterable(file_rows(source, session.samples, session.pictures)) if source else None
            return session.evaluate(samples, self.progress)
        assert source is not None
        queries = file_rows(source, session.query, session.pictures)
        return session.predict(queries, given.get("top_k", TOP_K), self.progress)

    def show(self, result: dict[str, Any]) -> None:
        if "decision" in result:
            self.say("{decision}: {reason}".format(**result))
            if result["metrics"]:
                self.say(_summary(result["metrics"], "held-out "))
            if result["swapped"]:
                self.say(f"Version {result['version']} now serves.")
        elif "predictions" in result:
            if "note" in result:
                self.stderr.write(result["note"])
            self.stdout.write("tool\tconfidence")
            for answer in result["predictions"]:
                self.say(f"{shorten(answer['tool'], 200)}\t{answer['confidence']:.3f}" if answer["tool"] else "\t")
        else:
            version = f"Version {result['version']}." if result["version"] else ""
            self.say(f"{version} {result.get('note', '')}".strip())
            self.say(_summary(result))


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were given, or raise if one does not fit the action."""
    action, given = options["action"], {}
    for flag, actions in OPTIONS.items():
        if (value := options[name := flag[2:].replace("-", "_")]) is None:
            continue
        if action not in actions:
            hint = " To train on a file, import it with --kind conversations." if action == "train" else ""
            raise CommandError(f"{flag} is for {' and '.join(actions)}.{hint if name == 'in' else ''}", returncode=2)
        given[name] = value
    if action == "predict" and "in" not in given:
        raise CommandError("predict needs --in FILE.", returncode=2)
    if not 0 <= given.get("seed", 0) <= MAX_SEED:
        raise CommandError(f"--seed is from 0 to {MAX_SEED:,}.", returncode=2)
    if given.get("top_k", TOP_K) < 1:
        raise CommandError("--top-k is at least 1.", returncode=2)
    return given


def _summary(figures: dict[str, Any], scope: str = "") -> str:
    lines = [f"On {figures['samples']:,} {scope}samples:"]
    if figures["accuracy"] is not None:
        shares = ("accuracy", "baseline_accuracy", "no_tool_recall", "ranking_accuracy")
        text = "  tool: accuracy {}, where the baseline gets {}; no-tool recall {}; ranking accuracy {}"
        lines.append(text.format(*(percent(figures[name]) for name in shares)))
    lines += [f"  {name}: {head_figure(one)}" for name, one in figures["by_head"].items() if name != "tool"]
    if pictures := figures.get("pictures"):
        text = "Pictures learned: {learned:,}. Samples trained without one that is held out: {withheld_from:,}."
        lines.append(text.format(**pictures))
    return "\n".join(lines)
