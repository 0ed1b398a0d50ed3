"""The Leaderboard page with its panel on the overview, and the lists of fits and of responses' strengths."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.utils.safestring import mark_safe

from annotations import vocabulary as labels
from annotations.admin.slices import slice_controls
from annotations.exports.options import RepeatedField, YesNoField
from annotations.ledger import judges
from annotations.models import Judgment, Response
from annotations.models.comparisons import LABEL_LENGTH
from annotations.questions import criterion_names
from annotations.totals import has_many_votes
from learning.options import RankingOptions
from learning.plots.charts import COLOURS, heat_map, interval_plot, line_chart
from learning.plots.slices import slice_tables
from learning.ranking.models import Fit, Strength, latest_fit, newest_tally
from learning.ranking.reports import Query, quick_report
from learning.ranking.strengths import ranked_responses
from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.current import page_url
from tiebreak.admin.display import column, link, share_bar, text_column
from tiebreak.admin.pages import panel, project_page, render_page
from tiebreak.admin.sidebar import Section
from tiebreak.errors import BadInput, check_parameters
from tiebreak.jobs.models import Job
from tiebreak.projects.models import Project
from tiebreak.text import shorten

MAX_CHOICES = 500
MAX_ROWS = 200

sidebar.add("Leaderboard", "trophy", Section.RESULTS, 10, tabs=["leaderboard", Fit, Strength])


class QueryForm(forms.Form):
    plain = YesNoField(required=False)
    style_control = YesNoField(required=False)
    with_judges = YesNoField(required=False)
    criterion = forms.CharField(required=False, max_length=LABEL_LENGTH)
    category = forms.CharField(required=False, max_length=LABEL_LENGTH)
    where = RepeatedField(required=False)
    by = RepeatedField(required=False)
    since = forms.CharField(required=False, max_length=LABEL_LENGTH)
    until = forms.CharField(required=False, max_length=LABEL_LENGTH)
    a = forms.CharField(required=False, max_length=LABEL_LENGTH)
    b = forms.CharField(required=False, max_length=LABEL_LENGTH)

    def clean_by(self) -> list[str]:
        return [name for name in self.cleaned_data["by"] if name]


@project_page("leaderboard/", name="leaderboard", title="Leaderboard")
def leaderboard_page(request: HttpRequest, project: Project) -> HttpResponse:
    form = QueryForm(request.GET)
    errors = [f"{name}: {message}" for name, messages in form.errors.items() for message in messages]
    try:
        check_parameters(request.GET.lists(), form.fields, ("where", "by"))
    except BadInput as error:
        errors.append(str(error))
    asked = {} if errors else form.cleaned_data
    context: dict[str, Any] = {"asked": asked, "errors": errors, "categories": _categories(project)}
    # A head to head that is refused should not take the leaderboard with it.
    for attempt in (asked, {**asked, "a": "", "b": ""}, {}):
        try:
            report = quick_report(project, Query(**attempt, win_rates=True))
        except BadInput as error:
            errors += [] if str(error) in errors else [str(error)]
        else:
            context |= {"job": report} if isinstance(report, Job) else _draw_board(report)
            if errors and not attempt:
                errors[-1] += " The leaderboard below is for all votes."
            break
    names = [model["name"] for model in context["board"]["models"][:MAX_CHOICES]] if "board" in context else []
    if names:
        pair = {"a": asked.get("a") or names[0], "b": asked.get("b") or names[1]}
        # A model that is not in this slice stays chosen for the next.
        context |= {"names": list(dict.fromkeys([*names, *pair.values()])), **pair}
    context["kept"] = [(name, one) for name in asked if name not in ("a", "b") for one in request.GET.getlist(name)]
    context["slicing"] = slice_controls(project, asked.get("where", ()), asked.get("by", ()))
    context |= {"history": _draw_history(project), "options": RankingOptions.of(project)}
    context |= {"has_judges": judges(project).exists(), "criteria": criterion_names(project)}
    return render_page(request, "admin/ranking/leaderboard.html", context)


@panel("admin/ranking/panel.html", order=30, wide=True)
def leaderboard_panel(request: HttpRequest, project: Project) -> dict[str, Any]:
    tally = newest_tally(project)
    drawn = {"updated": tally.updated, **_draw_board(tally.leaderboard)} if tally else {}
    return {"url": page_url("leaderboard", project), **drawn}


@admin.register(Fit)
class FitAdmin(ReadOnlyProjectAdmin):
    list_display = ("__str__", "created", "leader", "models", "judgments", "comparisons", "pairs", "held_out")
    list_filter = ("created",)
    search_fields = ("=id",)
    search_help_text = "A fit's number"

    def leader(self, fit: Fit) -> str:
        best = [model["name"] for model in fit.leaderboard["models"] if model["rank"] == 1]
        return f"{len(best)} models are tied" if best[1:] else "".join(best) or "–"

    def models(self, fit: Fit) -> int:
        return len(fit.leaderboard["models"])

    def held_out(self, fit: Fit) -> str:
        if fit.holdout.get("accuracy") is None:
            return "–"
        return "{accuracy:.0%} right, loss {loss:.3f}".format(**fit.holdout)

    def page_context(self, request: HttpRequest, row: Fit) -> dict[str, Any]:
        plain = "plain" in request.GET
        board = _draw_board(row.plain_leaderboard if plain else row.leaderboard)
        return {**board, "fit": row, "plain": plain, "is_latest": latest_fit(row.project) == row}


@admin.register(Strength)
class StrengthAdmin(ReadOnlyProjectAdmin):
    empty_text = "A response gets a strength at the first refit after a vote on it."
    change_form_template = "admin/ranking/responses.html"
    list_display = ("reply", "written_by", "asked", "strength", "votes")
    list_select_related = ("response__prompt",)
    search_fields = ("response__prompt__text", "response__model", "response__text")
    ordering = ("-value", "pk")

    reply = text_column("response", "response", 48)
    written_by = column("model", "response.model")
    asked = text_column("prompt", "response.prompt", 32)

    @admin.display(ordering="value")
    def strength(self, row: Strength) -> str:
        return f"{row.value:+.2f} ± {row.variance**0.5:.2f}"

    def page_context(self, request: HttpRequest, row: Strength) -> dict[str, object]:
        opened: Response = row.response
        ranked = ranked_responses(opened.prompt)
        this = next(one for one in ranked if one.response == opened)
        rows = [
            {
                "rated": one,
                "link": link(one.response, shorten(one.response, 90)),
                "error": one.variance**0.5,
                "chance": None if one is this else share_bar(one.beats(this)),
            }
            for one in ranked[:MAX_ROWS]
        ]
        beta = RankingOptions.of(row.project).reward_beta
        return {"prompt": link(opened.prompt), "rows": rows, "total": len(ranked), "beta": beta}


def _categories(project: Project) -> list[str]:
    """List the categories to offer. A vote carries its own, but a large project has too many to look through."""
    if has_many_votes(project):
        return labels.categories(project)
    rows = Judgment.objects.filter(project=project).exclude(category="")
    return list(rows.order_by("category").values_list("category", flat=True).distinct()[: labels.MAX_LISTED])


def _draw_board(board: Mapping[str, Any]) -> dict[str, Any]:
    """Return a board with its plots, for a template. The plots escape the names in them."""
    plot = interval_plot(board["models"]) if board["models"] else ""
    rates = heat_map(board["win_rates"]) if board.get("win_rates") else ""
    slices = [(by, mark_safe(table)) for by, table in slice_tables(board)]
    return {"board": board, "plot": mark_safe(plot), "heat_map": mark_safe(rates), "slice_tables": slices}


def _draw_history(project: Project) -> dict[str, Any]:
    """Return charts of the ratings and the held-out scores, with a step for each fit."""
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
