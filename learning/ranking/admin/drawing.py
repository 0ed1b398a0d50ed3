"""Plots for the admin's templates. Each plot escapes the names in it."""

from collections.abc import Mapping
from typing import Any

from django.utils.safestring import mark_safe

from learning.plots.heatmap import heat_map
from learning.plots.intervals import interval_plot
from learning.plots.lines import COLOURS, line_chart
from learning.ranking.models import Fit
from tiebreak.projects.models import Project


def drawn_board(board: Mapping[str, Any]) -> dict[str, Any]:
    plot = interval_plot(board["models"]) if board["models"] else ""
    rates = heat_map(board["win_rates"]) if board.get("win_rates") else ""
    return {"board": board, "plot": mark_safe(plot), "heat_map": mark_safe(rates)}


def drawn_history(project: Project) -> dict[str, Any]:
    """Each fit is a step, labelled with its number of votes."""
    fits = list(Fit.objects.filter(project=project).order_by("pk").values("judgments", "ratings", "holdout"))
    fits = [fit for fit in fits if fit["ratings"]]
    if not fits:
        return {}
    labels, last = [f"{fit['judgments']:,}" for fit in fits], fits[-1]["ratings"]
    leaders = sorted(last, key=lambda name: (-last[name], name))[: len(COLOURS)]
    ratings = {name: [fit["ratings"].get(name) for fit in fits] for name in leaders}
    loss, training, right = (
        [fit["holdout"].get(name) for fit in fits] for name in ("loss", "training_loss", "accuracy")
    )
    percent = [None if share is None else 100 * share for share in right]
    return {
        "fits": len(fits),
        "holdout": fits[-1]["holdout"],
        "ratings": mark_safe(line_chart("Ratings at each refit", labels, ratings)),
        "loss": mark_safe(line_chart("Loss at each refit", labels, {"Held out": loss, "Fitted on": training})),
        "accuracy": mark_safe(line_chart("Accuracy at each refit", labels, {"Held out": percent}, "%")),
    }
