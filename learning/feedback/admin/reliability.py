"""The admin's pages on how reliable each model is: the current figures, the rules drawn from them, and snapshots."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.views.decorators.http import require_POST

from learning.feedback import jobs, rules
from learning.feedback.models import (
    DEFAULT_BETA,
    MAX_ACTION,
    MAX_BETA,
    MIN_BETA,
    Category,
    Choice,
    Event,
    Policy,
    Snapshot,
    Summary,
)
from learning.feedback.options import FeedbackOptions
from learning.feedback.reliability import lift, previous_snapshot, take_snapshot
from learning.plots.charts import FULL_TINT, HEAT_MAP_STYLE, LINE_STYLE
from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.current import page_url
from tiebreak.admin.display import badge, bar, list_link, share_bar
from tiebreak.admin.forms import EditForm, PageForm, form_page, text_area
from tiebreak.admin.pages import panel, project_page, render_page
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.jobs.models import ACTIVE
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

MAX_ROWS, PANEL_ROWS = 100, 6
STYLE = mark_safe(f"<style>{LINE_STYLE}{HEAT_MAP_STYLE}</style>")
HEATMAP_MODELS = 12
# A lift is coloured if its direction is at least this probable.
SURE = 0.95
TREND_TONES = {"improving": "good", "deteriorating": "bad", "needs_attention": "warn", "stable": "plain"}
SNAPSHOTS_OFFERED = 100

FEATURE = Feature(
    "feedback",
    "Collect thumbs from production, and see in which categories each model is reliable.",
    used_by=[Event._base_manager.all(), Choice.objects.all(), Snapshot.objects.all()],
)
sidebar.add(
    "Feedback",
    "thumbs_up_down",
    Section.RESULTS,
    30,
    tabs=["reliability", "feedback_rules", Snapshot, Event, Choice, Category],
    feature=FEATURE,
)


class BetaForm(forms.Form):
    beta = forms.FloatField(min_value=MIN_BETA, max_value=MAX_BETA)


@project_page("reliability/", name="reliability", title="Reliability")
def reliability_page(request: HttpRequest, project: Project) -> HttpResponse:
    summary, policy = _summary(project), Policy.objects.filter(project=project).first()
    # New events queue updates too often for the page to reload after each.
    watched = [jobs.TRAIN, jobs.UPDATE] if "updating" in request.GET or not summary else [jobs.TRAIN]
    training = project.jobs.filter(kind=jobs.TRAIN).first()
    context: dict[str, Any] = {
        "job": project.jobs.filter(kind__in=watched, status__in=ACTIVE).first(),
        "failure": training and training.error,
        "summary": summary,
        "policy": policy,
        "beta": policy.beta if policy else DEFAULT_BETA,
        "favourites": _favourites(policy) if policy else [],
    }
    if summary:
        report, history, options = summary.report, summary.history, FeedbackOptions.of(project)
        rows = _category_rows(report, MAX_ROWS)
        charts = [
            (row, _band_chart(row["name"], history["times"], points))
            for row in rows
            if (points := history["categories"].get(row["name"]))
        ]
        outdated = (report["decay"], report["half_life_days"]) != (options.feedback_decay, options.feedback_half_life)
        context |= {"report": report, "rows": rows, "charts": charts, "outdated": outdated}
        context |= {"heat": _heatmap(report), "style": STYLE}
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
        messages.error(request, f"Beta must be a number from {MIN_BETA} to {MAX_BETA}.")
    return redirect(page_url("reliability", project) + "?updating")


@panel("admin/feedback/panel.html", order=70)
def feedback_panel(request: HttpRequest, project: Project) -> dict[str, Any] | None:
    summary = _summary(project)
    return {"report": summary.report, "rows": _category_rows(summary.report, PANEL_ROWS)} if summary else None


def _summary(project: Project) -> Summary | None:
    return Summary.objects.filter(project=project, report__total_entries__gt=0).first()


def _category_rows(report: dict[str, Any], limit: int) -> list[dict[str, Any]]:
    """Return the categories that have thumbs, the least reliable first."""
    judged = sorted((one["reliability"], name) for name, one in report["categories"].items() if one["samples"])
    rows = [{**report["categories"][name], "name": name, "weak": name in report["weak"]} for _, name in judged[:limit]]
    for row in rows:
        row |= {"interval": _interval_bar(row), "link": list_link(Event, row["name"], sorted_into=row["name"])}
    return rows


def _favourites(policy: Policy) -> list[dict[str, Any]]:
    """Return the model that the policy picks most often in each category."""
    rows = []
    for name, one in sorted(policy.report["categories"].items())[:MAX_ROWS]:
        chance, model = max((chance, model) for model, chance in one["policy"].items())
        rows.append({**one, "name": name, "model": model, "chance": chance, "before": one["reference"][model]})
    return rows


def _band_chart(name: str, times: Sequence[str], points: Sequence[Sequence[float]]) -> SafeString:
    """Draw `points` of (low, mean, high). Every chart runs from 0 to 100%, so that they compare at a glance."""
    last = len(points) - 1
    low, mean, high = (
        [f"{100 * at / last:.1f} {100 * (1 - value):.1f}" for at, value in enumerate(series)]
        for series in zip(*points, strict=True)
    )
    grid = format_html_join(
        "",
        '<line x2="100%" y1="{0}%" y2="{0}%"/><text x="-8" y="{0}%" dy="4" text-anchor="end">{1}%</text>',
        [(100 - mark, mark) for mark in (0, 50, 100)],
    )
    days = [(100 * at // last, datetime.fromisoformat(times[at])) for at in (0, last // 2, last)]
    axis = format_html_join("", '<text x="{}%" y="100%" dy="20">{} {}</text>', [(x, t.day, f"{t:%b}") for x, t in days])
    return format_html(
        '<div class="lc"><div><svg role="img" aria-label="Reliability of {} over time">{}{}'
        '<svg class="fb-line" viewBox="0 0 100 100" preserveAspectRatio="none">'
        '<path class="fb-band" d="M{}Z"/><path d="M{}"/></svg></svg></div></div>',
        *(name, grid, axis, "L".join([*high, *reversed(low)]), "L".join(mean)),
    )


def _heatmap(report: dict[str, Any]) -> dict[str, Any]:
    """Return the busiest models, the most reliable first, and a row of cells for each category that has any."""
    totals = report["overall"]["models"]
    busiest = sorted(totals, key=lambda model: (-totals[model]["samples"], model))[:HEATMAP_MODELS]
    models = sorted(busiest, key=lambda model: -totals[model]["reliability"])
    rows = [
        (name, [_heatmap_cell(one["models"].get(model)) for model in models])
        for name, one in sorted(report["categories"].items())
        if not one["models"].keys().isdisjoint(models)
    ]
    return {"models": models, "rows": rows, "left_out": len(totals) - len(models)}


def _heatmap_cell(one: dict[str, Any] | None) -> SafeString:
    if one is None:
        return mark_safe('<td class="hm-unmet" title="No thumbs">–</td>')
    mean = one["reliability"]
    return format_html(
        '<td class="{}" style="--hm-tint: {}%" title="95% interval: {}">{} <small>{}</small></td>',
        *("hm-won" if mean >= 0.5 else "hm-lost", round(FULL_TINT * abs(2 * mean - 1))),
        *(f"{one['low']:.0%} to {one['high']:.0%}", f"{mean:.0%}", f"{one['samples']:,}"),
    )


def _interval_bar(one: dict[str, Any]) -> SafeString:
    return format_html(
        '<span class="fb-interval{}" aria-hidden="true"><i style="left:{};width:{}"></i><b style="left:{}"></b></span>',
        " fb-weak" if one["reliability"] < 0.5 else "",
        *(f"{one[name]:.1%}" for name in ("low", "ci_width", "reliability")),
    )


@project_page("rules/", name="feedback_rules", title="Rules")
def rules_page(request: HttpRequest, project: Project) -> HttpResponse:
    found = rules.list_rules(project)
    for rule in found:
        rule["badge"] = badge(rule["trend"].replace("_", " ").capitalize(), TREND_TONES[rule["trend"]])
        rule["meter"] = bar(rule["confidence"], 1, f"{rule['confidence']:.0%} confidence")
    return render_page(request, "admin/feedback/rules.html", {"rules": found})


@project_page("rules/markdown/", name="feedback_markdown")
def markdown_page(request: HttpRequest, project: Project) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{project.slug}-rules.md"'}
    return HttpResponse(rules.as_markdown(rules.list_rules(project)), rules.MEDIA_TYPE, headers=headers)


class ActionForm(EditForm):
    action = text_area(
        4, required=False, max_length=MAX_ACTION, help_text="Leave it empty to use the category's action."
    )


@project_page("rules/<slug:rule>/edit/", name="feedback_action", title="Edit a rule", under="feedback_rules")
def action_page(request: HttpRequest, project: Project, rule: str) -> HttpResponseBase:
    found = rules.rule_or_404(project, rule)

    def save(action: str) -> HttpResponse:
        rules.set_action(found, action, actor=request.user.get_username())
        return redirect(page_url("feedback_rules", project))

    described = rules.describe_rule(found)
    form = ActionForm(request, initial={"action": described["action"]})
    form.headings = {"action": described["condition"]}
    return form_page(request, form, save, button="Save")


class SnapshotForm(PageForm):
    name = forms.CharField(required=False, max_length=200, help_text="Such as the change that you are about to make.")


@project_page("snapshot/", name="take_snapshot", title="Take a snapshot", under=Snapshot)
def snapshot_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def take(name: str) -> HttpResponse:
        return redirect("admin:feedback_snapshot_change", take_snapshot(project, name).pk)

    return form_page(request, SnapshotForm(request), take, button="Take the snapshot")


@admin.register(Snapshot)
class SnapshotAdmin(ReadOnlyProjectAdmin):
    empty_text = "Take one before a change and one after it, to see the lift."
    add_page, add_label = "take_snapshot", "Take a snapshot"
    change_form_template = "admin/feedback/snapshot.html"
    list_display = ("__str__", "time", "events", "reliability", "under_half")
    ordering = ("-time",)

    def events(self, snapshot: Snapshot) -> str:
        return f"{snapshot.report['total_entries']:,}"

    def reliability(self, snapshot: Snapshot) -> str:
        overall = snapshot.report["overall"]["reliability"]
        return share_bar(overall)

    @admin.display(description="Under 50%")
    def under_half(self, snapshot: Snapshot) -> str:
        return ", ".join(snapshot.report["weak"])

    def page_context(self, request: HttpRequest, row: Snapshot) -> dict[str, Any]:
        others = row.project.feedback_snapshots.exclude(pk=row.pk).defer("report").order_by("-time")[:SNAPSHOTS_OFFERED]
        asked = next((one for one in others if str(one.pk) == request.GET.get("against")), None)
        before = asked or previous_snapshot(row)
        changes = lift(before, row) if before else {"overall": None, "categories": {}}
        parts = [(name, one, changes["categories"].get(name)) for name, one in sorted(row.report["categories"].items())]
        rows = [
            {**one, "name": name, "change": change, "badge": change and _lift_badge(change)}
            for name, one, change in [("All", row.report["overall"], changes["overall"]), *parts]
            if one["samples"]
        ]
        return {"others": others, "before": before, "rows": rows}


def _lift_badge(change: dict[str, float]) -> SafeString:
    tone = "good" if change["probability"] >= SURE else "bad" if change["probability"] <= 1 - SURE else "plain"
    return badge(f"{100 * change['lift']:+.1f} points".replace("-", "−"), tone)
