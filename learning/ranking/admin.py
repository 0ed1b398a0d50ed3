from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.safestring import mark_safe

from learning.plots.intervals import interval_plot
from learning.ranking.history import latest_fit
from learning.ranking.models import Fit
from learning.stats.standings import Leaderboard
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.panels import panel
from tiebreak.projects.models import Project


@admin.register(Fit)
class FitAdmin(ReadOnlyProjectAdmin):
    section = "Results"
    icon = "leaderboard"
    position = 10

    list_display = ("__str__", "created", "leader", "models", "judgments", "comparisons", "pairs")
    list_filter = ("created",)
    search_fields = ("=id",)
    search_help_text = "A fit's number"
    ordering = ("-pk",)

    def leader(self, fit: Fit) -> str:
        best = [model["name"] for model in fit.leaderboard["models"] if model["rank"] == 1]
        return f"{len(best)} models are level" if best[1:] else "".join(best) or "–"

    def models(self, fit: Fit) -> int:
        return len(fit.leaderboard["models"])

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        fit, plain = context["original"], "plain" in request.GET
        context.update(_drawn(fit.plain_leaderboard if plain else fit.leaderboard), fit=fit, plain=plain)
        context["is_latest"] = latest_fit(fit.project) == fit
        return super().render_change_form(request, context, *args, **kwargs)


@panel("admin/ranking/panel.html", order=30, wide=True)
def leaderboard_panel(request: HttpRequest, project: Project) -> dict[str, Any]:
    fit = latest_fit(project)
    return {"fit": fit, **(_drawn(fit.leaderboard) if fit else {})}


def _drawn(board: Leaderboard) -> dict[str, Any]:
    # The plot escapes the models' names.
    return {"board": board, "plot": mark_safe(interval_plot(board["models"])) if board["models"] else ""}
