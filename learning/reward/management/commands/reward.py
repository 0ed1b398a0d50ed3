from typing import Any

from django.core.management import CommandError, CommandParser

from learning.reward.curve import COLUMNS, CURVE, curve_rows, tested_on
from learning.reward.dataset import file_votes
from learning.reward.evaluation import evaluate, summary
from learning.reward.models import KIND
from learning.reward.serving import SCORE, parse_query, project_scores, score_rows
from learning.reward.training import TRAIN
from learning.versions.swapping import roll_back
from tiebreak.cli import commands
from tiebreak.cli.terminal import add_map
from tiebreak.errors import unique_keys
from tiebreak.files.options import WINNERS_HELP, add_verdict_options
from tiebreak.files.readers import Source, file_rows
from tiebreak.files.shapes import Hints
from tiebreak.jobs.worker import run_now
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import find_project

TRAINING_OPTIONS = ("encoder", "dry_run", "force")
TRAINED_ON = "Comparisons trained on: {trained_on:,}, of which {model_labelled:,} are model-labelled."


class Command(commands.Command):
    help = "Train a reward model, score responses with it, evaluate it, draw its learning curve, or go back a version."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["train", "score", "evaluate", "curve", "rollback"])
        parser.add_argument("project")
        parser.add_argument(
            "--in",
            dest="file",
            help="Rows to score or evaluate on. Default: the project's responses, or its held-out prompts.",
        )
        add_map(parser, "For evaluate --in: read a field from this column, as an import does.")
        parser.add_argument("--winners", default="", metavar="VALUE=SIDE,...", help=WINNERS_HELP)
        add_verdict_options(parser)
        parser.add_argument("--encoder", default="", help="Train with this one instead of TIEBREAK_ENCODER.")
        parser.add_argument("--dry-run", action="store_true", help="Train and report, but store no version.")
        parser.add_argument("--force", action="store_true", help="Serve the new version whatever the gate finds.")

    def run(self, **options: Any) -> dict[str, Any]:
        action, file = options["action"], options["file"]
        if file is not None and action in ("train", "curve", "rollback"):
            raise CommandError("--in is for score and evaluate. To train on a file, import it first.", returncode=2)
        arguments = {name: options[name] for name in TRAINING_OPTIONS if options[name]}
        if action != "train" and arguments.keys() - ({"encoder"} if action == "curve" else set()):
            raise CommandError("--dry-run and --force are for train, and --encoder for train and curve.", returncode=2)
        hints = Hints(
            unique_keys(options["map"], field="map"), options["winners"], scale=options["scale"], vouch=options["vouch"]
        )
        if hints != Hints() and (action != "evaluate" or file is None):
            raise CommandError("--map, --winners, --scale and --vouch are for evaluate --in.", returncode=2)
        project, source = find_project(options["project"]), None if file is None else Source.named(file)
        if action == "rollback":
            return roll_back(project, KIND, actor=COMMAND_LINE)
        if action == "evaluate":
            return evaluate(project, file_votes(source, hints) if source else None, self.progress)
        if action == "score" and source:
            return score_rows(project, file_rows(source, parse_query), self.progress)
        if action == "score":
            return project_scores(project, self.progress)
        if action == "curve":
            return run_now(CURVE, project, arguments, progress=self.progress)
        result = run_now(TRAIN, project, arguments, progress=self.progress)
        if result["swapped"]:
            run_now(SCORE, project, progress=self.progress)
        return result

    def show(self, result: dict[str, Any]) -> None:
        if "decision" in result:
            self.say("{decision}: {reason}".format(**result))
            if result.get("metrics"):
                self.say(summary(result["metrics"], "held-out "))
                self.say(TRAINED_ON.format(**result["metrics"]))
            if result["swapped"]:
                self.say(f"Version {result['version']} now serves.")
        elif "points" in result:
            self.table(COLUMNS, curve_rows(result))
            self.say(tested_on(result))
            self.say(result["advice"])
        elif "scores" in result:
            columns = list(dict.fromkeys(name for answer in result["scores"] for name in answer))
            self.stdout.write("\t".join(columns))
            for answer in result["scores"]:
                self.say("\t".join(str(answer.get(name, "")) for name in columns))
        else:
            self.say(f"Version {result['version']}. {summary(result)}")
