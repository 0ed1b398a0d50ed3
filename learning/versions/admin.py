"""The admin's lists of model versions and gate decisions, and the buttons that swap a version."""

import json
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from learning.versions.models import GateDecision, ModelVersion
from learning.versions.serving import active_version, fallback_in_force, objection_to, state_of, with_states
from learning.versions.swapping import activate, reject, roll_back
from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.display import badge, column, wrapped
from tiebreak.admin.pages import showing_refusal
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.errors import BadInput
from tiebreak.jobs.models import Job
from tiebreak.projects.models import Project

TONES = {"swap": "good", "would-swap": "accent", "regression": "bad", "error": "bad", "rollback": "warn"}
TONES |= {"fallback": "warn", "withdrawn": "warn", "reinstatement": "good"}
STATES = {
    "active": ("Active", "good"),
    "replaced": ("Replaced", "plain"),
    "held": ("Awaits approval", "warn"),
    "rejected": ("Rejected", "plain"),
    "tainted": ("Tainted", "bad"),
}

FEATURE = Feature(
    "versions",
    "See each trained reward model, router and controller, why it serves or not, and roll one back.",
    used_by=[GateDecision.objects.all()],
)
sidebar.add("Model versions", "deployed_code", Section.MODELS, 40, tabs=[ModelVersion, GateDecision], feature=FEATURE)


def training_records(kind: str, job_kind: str) -> list[QuerySet[Any]]:
    """Return the rows that show that a kind of model has been trained, or is being trained."""
    return [GateDecision.objects.filter(kind=kind), Job.objects.filter(kind=job_kind)]


def outcome_badge(decision: GateDecision) -> str:
    return badge(decision.decision, TONES.get(decision.decision, "plain"))


def withdrawal_notice(project: Project, kind: str) -> str:
    """Return what withdrawn data means for the version that serves, for `admin/versions/withdrawal.html`."""
    fallback, decisions = fallback_in_force(project, kind), project.gate_decisions.filter(kind=kind)
    # A fallback to a clean version is shown only until the next decision.
    if fallback and (fallback.version_id is None or not decisions.filter(pk__gt=fallback.pk).exists()):
        return fallback.reason
    if (active := active_version(project, kind)) and active.withdrawn:
        return f"A curator forced {str(active).lower()} to serve, though it {objection_to(active)}."
    return ""


def _scalar_entries(document: dict[str, Any]) -> dict[str, str]:
    """Return the entries of a JSON document that are single values, formatted for a page."""
    return {
        name.replace("_", " ").capitalize(): f"{value:.4g}" if isinstance(value, float) else str(value)
        for name, value in sorted(document.items())
        if isinstance(value, str | int | float)
    }


@admin.register(ModelVersion)
class VersionAdmin(ReadOnlyProjectAdmin):
    empty_text = "Each model that passes the gate is kept here."
    change_form_template = "admin/versions/version.html"
    list_display = ("__str__", "state", "created", "encoder", "revision")
    list_filter = ("kind",)
    search_fields = ("kind", "encoder")
    buttons = ("swap",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return with_states(super().get_queryset(request))

    def state(self, version: Any) -> str:
        if version.active and version.withdrawn:
            return badge("Active, tainted", "bad")
        return badge(*STATES[state_of(version)])

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        documents = {"Metrics": row.metrics, "Settings": row.settings}
        return {
            "state": self.state(row),
            "objection": objection_to(row),
            "rejectable": not row.served and not row.rejected,
            "decisions": [(outcome_badge(one), one) for one in row.decisions.order_by("-pk")],
            "documents": [
                (name, _scalar_entries(one), json.dumps(one, indent=2, ensure_ascii=False))
                for name, one in documents.items()
            ],
        }

    def swap_view(self, request: HttpRequest, version: Any) -> HttpResponse:
        actor = request.user.get_username()
        with showing_refusal(request):
            # A second click on the same button must not go back a second version.
            if "rollback" in request.POST and not version.active:
                raise BadInput(f"{version} is no longer the active one.")
            if "rollback" in request.POST:
                result = roll_back(version.project, version.kind, actor=actor)
            elif "reject" in request.POST:
                result = reject(version, actor=actor)
            else:
                reason, force = request.POST.get("reason", "")[:5000], "force" in request.POST
                result = activate(version, actor=actor, reason=reason, force=force)
            outcome = "now serves" if result["swapped"] else "is rejected"
            messages.success(request, f"Version {result['version']} {outcome}.")
        return redirect("admin:versions_modelversion_changelist")


@admin.register(GateDecision)
class GateDecisionAdmin(ReadOnlyProjectAdmin):
    empty_text = "Every training run leaves its decision here."
    list_display = ("created", "kind", "outcome", "why", "actor")
    list_filter = ("kind", "decision")
    search_fields = ("reason",)
    fields = ("created", "kind", "outcome", "reason", "actor", "previous", "version", "baseline", "candidate", "rows")
    readonly_fields = ("outcome",)

    why = column("reason", "reason", wrapped)

    @admin.display(description="decision", ordering="decision")
    def outcome(self, decision: GateDecision) -> str:
        return outcome_badge(decision)
