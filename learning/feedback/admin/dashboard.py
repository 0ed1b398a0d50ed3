"""The reliability page and the overview's panel. Both show the stored report, so they load at once."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from learning.feedback import jobs
from learning.feedback.admin import drawing
from learning.feedback.models import Event, Policy, Summary
from learning.feedback.options import FeedbackOptions
from tiebreak.admin.cells import list_link
from tiebreak.admin.current import page_url
from tiebreak.admin.pages import project_page, render_page
from tiebreak.admin.panels import panel
from tiebreak.jobs.models import ACTIVE
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

MAX_ROWS, PANEL_ROWS = 100, 6


class BetaForm(forms.Form):
    beta = forms.FloatField(min_value=jobs.MIN_BETA, max_value=jobs.MAX_BETA)


@project_page(
    "reliability/", name="reliability", title="Reliability", section="Feedback", icon="thumbs_up_down", position=10
)
def reliability_page(request: HttpRequest, project: Project) -> HttpResponse:
    summary, policy = _summary(project), Policy.objects.filter(project=project).first()
    # Updates that new events asked for come too often to reload the page for.
    watched = [jobs.TRAIN, jobs.UPDATE] if "updating" in request.GET or not summary else [jobs.TRAIN]
    training = project.jobs.filter(kind=jobs.TRAIN).first()
    context: dict[str, Any] = {
        "job": project.jobs.filter(kind__in=watched, status__in=ACTIVE).first(),
        "failure": training and training.error,
        "summary": summary,
        "policy": policy,
        "beta": policy.beta if policy else jobs.DEFAULT_BETA,
        "favourites": _favourites(policy) if policy else [],
    }
    if summary:
        report, history, options = summary.report, summary.history, FeedbackOptions.of(project)
        rows = _rows(report, MAX_ROWS)
        charts = [
            (row, drawing.band_chart(row["name"], history["times"], points))
            for row in rows
            if (points := history["categories"].get(row["name"]))
        ]
        outdated = (report["decay"], report["half_life_days"]) != (options.feedback_decay, options.feedback_half_life)
        context |= {"report": report, "rows": rows, "charts": charts, "outdated": outdated}
        context |= {"heat": drawing.heat_rows(report), "style": drawing.STYLE}
    return render_page(request, "admin/feedback/reliability.html", context)


@project_page("reliability/update/", name="update_feedback")
@require_POST
def update_page(request: HttpRequest, project: Project) -> HttpResponse:
    form = BetaForm(request.POST)
    if "beta" not in request.POST:
        jobs.request_update(project, delay=0)
    elif form.is_valid():
        enqueue(jobs.TRAIN, project, form.cleaned_data)
    else:
        messages.error(request, f"Beta must be a number from {jobs.MIN_BETA} to {jobs.MAX_BETA}.")
    return redirect(page_url("reliability", project) + "?updating")


@panel("admin/feedback/panel.html", order=70)
def feedback_panel(request: HttpRequest, project: Project) -> dict[str, Any] | None:
    summary = _summary(project)
    return {"report": summary.report, "rows": _rows(summary.report, PANEL_ROWS)} if summary else None


def _summary(project: Project) -> Summary | None:
    return Summary.objects.filter(project=project, report__total_entries__gt=0).first()


def _rows(report: dict[str, Any], limit: int) -> list[dict[str, Any]]:
    """The categories that have thumbs, the least reliable first."""
    judged = sorted((one["reliability"], name) for name, one in report["categories"].items() if one["samples"])
    rows = [{**report["categories"][name], "name": name, "weak": name in report["weak"]} for _, name in judged[:limit]]
    for row in rows:
        row |= {"interval": drawing.interval(row), "link": list_link(Event, row["name"], sorted_into=row["name"])}
    return rows


def _favourites(policy: Policy) -> list[dict[str, Any]]:
    rows = []
    for name, one in sorted(policy.report["categories"].items())[:MAX_ROWS]:
        chance, model = max((chance, model) for model, chance in one["policy"].items())
        rows.append({**one, "name": name, "model": model, "chance": chance, "before": one["reference"][model]})
    return rows
