from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from learning.ranking.admin.drawing import drawn_board
from learning.ranking.history import latest_fit
from learning.ranking.models import Fit
from tiebreak.admin.base import ReadOnlyProjectAdmin


@admin.register(Fit)
class FitAdmin(ReadOnlyProjectAdmin):
    section = "Results"
    icon = "history"
    position = 10

    list_display = ("__str__", "created", "leader", "models", "judgments", "comparisons", "pairs", "held_out")
    list_filter = ("created",)
    search_fields = ("=id",)
    search_help_text = "A fit's number"
    ordering = ("-pk",)

    def leader(self, fit: Fit) -> str:
        best = [model["name"] for model in fit.leaderboard["models"] if model["rank"] == 1]
        return f"{len(best)} models are level" if best[1:] else "".join(best) or "–"

    def models(self, fit: Fit) -> int:
        return len(fit.leaderboard["models"])

    def held_out(self, fit: Fit) -> str:
        if fit.holdout.get("accuracy") is None:
            return "–"
        return "{accuracy:.0%} right, loss {loss:.3f}".format(**fit.holdout)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        fit, plain = context["original"], "plain" in request.GET
        context.update(drawn_board(fit.plain_leaderboard if plain else fit.leaderboard), fit=fit, plain=plain)
        context["is_latest"] = latest_fit(fit.project) == fit
        return super().render_change_form(request, context, *args, **kwargs)
