"""The Leaderboard page, and its panel on the overview."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from annotations import labels
from annotations.formats.exporting.options import Switch
from annotations.models import Judgment
from annotations.models.comparisons import LABEL_LENGTH
from learning.jobs import is_large
from learning.ranking.admin.drawing import drawn_board, drawn_history
from learning.ranking.options import RankingOptions
from learning.ranking.query import Query
from learning.ranking.reports import newest_tally, quick_report
from tiebreak.admin.current import page_url
from tiebreak.admin.pages import project_page, render_page
from tiebreak.admin.panels import panel
from tiebreak.arguments import check_parameters
from tiebreak.errors import BadInput
from tiebreak.jobs.models import Job
from tiebreak.projects.models import Project

MAX_CHOICES = 500


class QueryForm(forms.Form):
    plain = Switch(required=False)
    style_control = Switch(required=False)
    category = forms.CharField(required=False, max_length=LABEL_LENGTH)
    since = forms.CharField(required=False, max_length=LABEL_LENGTH)
    until = forms.CharField(required=False, max_length=LABEL_LENGTH)
    a = forms.CharField(required=False, max_length=LABEL_LENGTH)
    b = forms.CharField(required=False, max_length=LABEL_LENGTH)


@project_page("leaderboard/", name="leaderboard", title="Leaderboard", section="Results", icon="trophy", position=5)
def leaderboard_page(request: HttpRequest, project: Project) -> HttpResponse:
    form = QueryForm(request.GET)
    errors = [f"{name}: {message}" for name, messages in form.errors.items() for message in messages]
    try:
        check_parameters(request.GET.lists(), form.fields)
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
            context |= {"job": report} if isinstance(report, Job) else drawn_board(report)
            if errors and not attempt:
                errors[-1] += " The leaderboard below is for all votes."
            break
    names = [model["name"] for model in context["board"]["models"][:MAX_CHOICES]] if "board" in context else []
    if names:
        context |= {"names": names, "a": asked.get("a") or names[0], "b": asked.get("b") or names[1]}
    context |= {"history": drawn_history(project), "options": RankingOptions.of(project)}
    return render_page(request, "admin/ranking/leaderboard.html", context)


def _categories(project: Project) -> list[str]:
    """A vote carries its own category, but a large project has too many to look through."""
    if is_large(project):
        return labels.categories(project)
    rows = Judgment.objects.filter(project=project).exclude(category="")
    return list(rows.order_by("category").values_list("category", flat=True).distinct()[: labels.MOST])


@panel("admin/ranking/panel.html", order=30, wide=True)
def leaderboard_panel(request: HttpRequest, project: Project) -> dict[str, Any]:
    tally = newest_tally(project)
    drawn = {"updated": tally.updated, **drawn_board(tally.leaderboard)} if tally else {}
    return {"url": page_url("leaderboard", project), **drawn}
