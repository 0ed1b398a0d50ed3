import json
from typing import Any

from django.contrib import admin, messages
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from learning.versions.models import GateDecision, ModelVersion
from learning.versions.swapping import activate, roll_back
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge
from tiebreak.errors import BadInput

TONES = {"swap": "good", "would-swap": "accent", "regression": "bad", "error": "bad", "rollback": "warn"}


def outcome_badge(decision: GateDecision) -> str:
    return badge(decision.decision, TONES.get(decision.decision, "plain"))


def plain_values(document: dict[str, Any]) -> dict[str, str]:
    """The entries that fit in a few words."""
    return {
        name.replace("_", " ").capitalize(): f"{value:.4g}" if isinstance(value, float) else str(value)
        for name, value in sorted(document.items())
        if isinstance(value, str | int | float)
    }


@admin.register(ModelVersion)
class VersionAdmin(ReadOnlyProjectAdmin):
    section = "Models"
    icon = "deployed_code"
    position = 80
    empty_text = "Each model that passes the gate is kept here."
    change_form_template = "admin/versions/version.html"
    list_display = ("__str__", "state", "created", "encoder", "revision")
    list_filter = ("kind",)
    search_fields = ("kind", "encoder")
    ordering = ("-pk",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        served = Exists(GateDecision.objects.filter(version=OuterRef("pk"), swapped=True))
        versions: QuerySet[Any] = super().get_queryset(request).annotate(active=Q(serving__isnull=False), served=served)
        return versions

    def state(self, version: Any) -> str:
        if version.active:
            return badge("Active", "good")
        return badge("Replaced") if version.served else badge("Awaits approval", "warn")

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        documents = {"Metrics": row.metrics, "Settings": row.settings}
        return {
            "state": self.state(row),
            "decisions": [(outcome_badge(one), one) for one in row.decisions.order_by("-pk")],
            "documents": [
                (name, plain_values(one), json.dumps(one, indent=2, ensure_ascii=False))
                for name, one in documents.items()
            ],
        }

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.swap_view))
        return [path("<int:pk>/swap/", view, name="versions_modelversion_swap"), *super().get_urls()]

    def swap_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        version, actor = self.row_or_404(request, pk), request.user.get_username()
        try:
            # A second click on the same button must not go back a second version.
            if "rollback" in request.POST and not version.active:
                raise BadInput(f"{version} is no longer the active one.")
            if "rollback" in request.POST:
                result = roll_back(version.project, version.kind, actor=actor)
            else:
                result = activate(version, actor=actor)
        except BadInput as error:
            messages.error(request, str(error))
        else:
            messages.success(request, f"Version {result['version']} now serves.")
        return redirect("admin:versions_modelversion_changelist")


@admin.register(GateDecision)
class GateDecisionAdmin(ReadOnlyProjectAdmin):
    section = "Models"
    icon = "rule"
    position = 85
    empty_text = "Every training run leaves its decision here."
    list_display = ("created", "kind", "outcome", "why", "actor")
    list_filter = ("kind", "decision")
    search_fields = ("reason",)
    fields = ("created", "kind", "outcome", "reason", "actor", "previous", "version", "baseline", "candidate", "rows")
    readonly_fields = ("outcome",)

    @admin.display(description="decision", ordering="decision")
    def outcome(self, decision: GateDecision) -> str:
        return outcome_badge(decision)

    @admin.display(description="reason")
    def why(self, decision: GateDecision) -> str:
        return format_html('<span style="white-space: normal">{}</span>', decision.reason)
