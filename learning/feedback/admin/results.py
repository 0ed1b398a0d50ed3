"""Rules and snapshots."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect

from learning.feedback import rules, snapshots
from learning.feedback.admin.drawing import lift_badge
from learning.feedback.models import Snapshot
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge, bar
from tiebreak.admin.current import page_url
from tiebreak.admin.forms import EditForm, PageForm, form_page
from tiebreak.admin.pages import project_page, render_page
from tiebreak.projects.models import Project

TONES = {"improving": "good", "deteriorating": "bad", "needs_attention": "warn", "stable": "plain"}
RIVALS_OFFERED = 100


@project_page("rules/", name="feedback_rules", title="Rules", section="Feedback", icon="rule", position=20)
def rules_page(request: HttpRequest, project: Project) -> HttpResponse:
    found = rules.list_rules(project)
    for rule in found:
        rule["badge"] = badge(rule["trend"].replace("_", " ").capitalize(), TONES[rule["trend"]])
        rule["meter"] = bar(rule["confidence"], 1, f"{rule['confidence']:.0%} confidence")
    return render_page(request, "admin/feedback/rules.html", {"rules": found})


@project_page("rules/markdown/", name="feedback_markdown")
def markdown_page(request: HttpRequest, project: Project) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{project.slug}-rules.md"'}
    return HttpResponse(rules.as_markdown(rules.list_rules(project)), rules.MEDIA_TYPE, headers=headers)


class ActionForm(EditForm):
    action = forms.CharField(
        widget=forms.Textarea({"rows": 4, "dir": "auto"}),
        required=False,
        max_length=rules.MAX_ACTION,
        help_text="Leave it empty to use the category's action.",
    )


@project_page("rules/<slug:rule>/edit/", name="feedback_action", title="Edit a rule")
def action_page(request: HttpRequest, project: Project, rule: str) -> HttpResponseBase:
    found = rules.rule_or_404(project, rule)

    def save(action: str) -> HttpResponse:
        rules.set_action(found, action, actor=request.user.get_username())
        return redirect(page_url("feedback_rules", project))

    described = rules.describe_one(found)
    form = ActionForm(request, initial={"action": described["action"]})
    form.headings = {"action": described["condition"]}
    return form_page(request, form, save, button="Save")


class SnapshotForm(PageForm):
    name = forms.CharField(required=False, max_length=200, help_text="Such as the change that you are about to make.")


@project_page("snapshot/", name="take_snapshot", title="Take a snapshot")
def snapshot_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def take(name: str) -> HttpResponse:
        return redirect("admin:feedback_snapshot_change", snapshots.take_snapshot(project, name).pk)

    return form_page(request, SnapshotForm(request), take, button="Take it")


@admin.register(Snapshot)
class SnapshotAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Feedback", "photo_camera", 30
    empty_text = "Take one before a change and one after it, to see the lift."
    add_page, add_label = "take_snapshot", "Take a snapshot"
    change_form_template = "admin/feedback/snapshot.html"
    list_display = ("__str__", "time", "events", "reliability", "under_half")
    ordering = ("-time",)

    def events(self, snapshot: Snapshot) -> str:
        return f"{snapshot.report['total_entries']:,}"

    def reliability(self, snapshot: Snapshot) -> str:
        overall = snapshot.report["overall"]["reliability"]
        return bar(overall, 1, f"{overall:.0%}")

    @admin.display(description="Under 50%")
    def under_half(self, snapshot: Snapshot) -> str:
        return ", ".join(snapshot.report["weak"])

    def page_context(self, request: HttpRequest, row: Snapshot) -> dict[str, Any]:
        others = row.project.feedback_snapshots.exclude(pk=row.pk).defer("report").order_by("-time")[:RIVALS_OFFERED]
        asked = next((one for one in others if str(one.pk) == request.GET.get("against")), None)
        before = asked or snapshots.previous(row)
        lift = snapshots.lift(before, row) if before else {"overall": None, "categories": {}}
        parts = [(name, one, lift["categories"].get(name)) for name, one in sorted(row.report["categories"].items())]
        rows = [
            {**one, "name": name, "change": change, "badge": change and lift_badge(change)}
            for name, one, change in [("All", row.report["overall"], lift["overall"]), *parts]
            if one["samples"]
        ]
        return {"others": others, "before": before, "rows": rows}
