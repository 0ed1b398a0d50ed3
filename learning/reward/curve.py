"""The job that draws the reward model's learning curve, and how a command or page shows it. It stores no version."""

from dataclasses import fields
from functools import partial
from typing import Any

from learning.encoder.cache import embed
from learning.encoder.encoders import pin
from learning.plots.charts import COLOURS, Curve, curve_chart
from learning.reward.dataset import load_training_data
from learning.reward.network import scoring
from learning.reward.network.curve import check_enough, learning_curve
from learning.reward.network.scoring import Examples
from learning.reward.options import RewardOptions
from learning.stats.votes import Floats
from tiebreak.extras import TORCH
from tiebreak.jobs import queue
from tiebreak.jobs.queue import JobContext
from tiebreak.progress import Progress

CURVE = "reward_curve"
COLUMNS = ("Comparisons", "Model-labelled", "Accuracy", "95% interval", "Log loss", "95% interval")


def run_curve(job: JobContext) -> dict[str, Any]:
    """Train on more and more of the project's prompts, with the settings and encoder of a new version."""
    TORCH.require()
    from learning.reward.network.training import Hyperparameters, train

    options, examples = RewardOptions.of(job.project), load_training_data(job.project, job.progress).examples
    check_enough(examples)
    pinned = pin(job.arguments.get("encoder", ""))
    inputs = scoring.extract_features(examples.replies, partial(embed, encoder=pinned, progress=job.progress), pinned)
    hyper = Hyperparameters(**{one.name: getattr(options, f"reward_{one.name}") for one in fields(Hyperparameters)})

    def fit(some: Examples, progress: Progress) -> Floats:
        return scoring.score(train(inputs, some, hyper, progress).arrays, inputs)

    return learning_curve(examples, fit, hyper.seed, job.progress) | {"encoder": pinned.name}


def curve_rows(curve: dict[str, Any]) -> list[list[str]]:
    """Return a table's rows, under COLUMNS."""
    cells = (
        "{comparisons:,}",
        "{model_labelled:,}",
        "{accuracy[value]:.1%}",
        "{accuracy[low]:.1%} to {accuracy[high]:.1%}",
        "{log_loss[value]:.3f}",
        "{log_loss[low]:.3f} to {log_loss[high]:.3f}",
    )
    return [[cell.format(**point) for cell in cells] for point in curve["points"]]


def tested_on(curve: dict[str, Any]) -> str:
    return (
        "Each size was tested on people's votes on {prompts:,} prompts that it had not trained on. Of {decisive:,} "
        "comparisons with a winner, the longer one wins {longer_wins:.1%}."
    ).format(**curve["tested_on"])


def draw_curve(curve: dict[str, Any]) -> str:
    """Draw the accuracy and its interval against the number of comparisons, beside the longer response's."""
    points = curve["points"]

    def line(part: str, tooltip: str = "") -> list[tuple[float, float, str]]:
        return [(one["comparisons"], 100 * one["accuracy"][part], tooltip.format(**one)) for one in points]

    longer = [(one["comparisons"], 100 * curve["tested_on"]["longer_wins"], "") for one in points]
    curves = [
        Curve("Reward model", line("value", "{comparisons:,} comparisons: {accuracy[value]:.1%}")),
        Curve("95% interval", [*line("low"), *line("high")[::-1], line("low")[0]], "dashed", COLOURS[-1]),
        Curve("The longer one wins", longer, colour=COLOURS[1]),
    ]
    return curve_chart("Accuracy by training comparisons", curves, "Comparisons trained on", "Accuracy, in percent")


queue.register(CURVE, run_curve, label="Reward model's learning curve", queue="training")
