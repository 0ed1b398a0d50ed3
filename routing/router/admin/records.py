"""The lists: prices, batches and logged routes."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from routing.router import batches
from routing.router.lines import MAX_COST
from routing.router.models import Batch, Price, Route
from routing.router.prices import remove_price, set_prices
from tiebreak.admin.base import ProjectAdmin, ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge
from tiebreak.admin.pages import render_page
from tiebreak.errors import BadInput
from tiebreak.text import shorten

TONES = {"new": "accent", "accepted": "good", "quarantined": "bad"}


class PriceForm(forms.ModelForm):  # type: ignore[type-arg]
    def clean(self) -> dict[str, Any] | None:
        for side in ("input", "output"):
            if not 0 <= self.cleaned_data.get(side, 0) <= MAX_COST:
                self.add_error(side, f"A price is from 0 to {MAX_COST:,}.")
        return super().clean()


@admin.register(Price)
class PriceAdmin(ProjectAdmin):
    section = "Models"
    icon = "sell"
    position = 22
    empty_text = "The router needs a price for each model that it may choose."
    form = PriceForm
    fields = ("project", "model", "input", "output")
    list_display = ("model", "input", "output")
    search_fields = ordering = ("model",)
    actions = None

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("project", "model") if obj else ()

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: Any) -> None:
        price = {"input": obj.input, "output": obj.output}
        set_prices(obj.project, {obj.model: price}, actor=request.user.get_username())
        obj.pk = Price.objects.get(project=obj.project, model=obj.model).pk

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        remove_price(obj, actor=request.user.get_username())


@admin.register(Batch)
class BatchAdmin(ReadOnlyProjectAdmin):
    section = "Models"
    icon = "inventory_2"
    position = 24
    empty_text = "Each import of scores or trajectories is a batch, as are the outcomes between two retrains."
    list_display = ("batch", "id", "role", "size", "standing", "why", "created")
    list_filter = ("state", "origin")
    list_select_related = ("file",)
    fields = readonly_fields = (*list_display, "version")
    actions = ("release", "quarantine", "trust")

    def batch(self, batch: Batch) -> str:
        return str(batch)

    def role(self, batch: Batch) -> str:
        return "Reference" if batch.reference else "Production"

    @admin.display(description="state", ordering="state")
    def standing(self, batch: Batch) -> str:
        return badge(batch.state.capitalize(), TONES.get(batch.state, "plain"))

    @admin.display(description="reason")
    def why(self, batch: Batch) -> str:
        return format_html('<span style="white-space: normal">{}</span>', batch.reason)

    @admin.action(description="Release from quarantine")
    def release(self, request: HttpRequest, chosen: QuerySet[Batch]) -> None:
        self._each(request, chosen, batches.release)

    @admin.action(description="Quarantine")
    def quarantine(self, request: HttpRequest, chosen: QuerySet[Batch]) -> HttpResponse | None:
        """Ask first, if a version would stop serving."""
        if chosen and "post" not in request.POST:
            report = batches.preview_quarantine(chosen[0].project, chosen)
            if any(one["active"] for one in report["versions"]):
                context = {"title": "Quarantine", "chosen": chosen, **report}
                return render_page(request, "admin/router/quarantine.html", context)
        self._each(request, chosen, batches.quarantine)
        return None

    @admin.action(description="Trust as reference rows")
    def trust(self, request: HttpRequest, chosen: QuerySet[Batch]) -> None:
        self._each(request, chosen, batches.CHANGES["trust"])

    def _each(self, request: HttpRequest, chosen: QuerySet[Batch], act: Callable[..., dict[str, Any]]) -> None:
        for batch in chosen:
            try:
                notes = act(batch, actor=request.user.get_username())["notes"]
            except BadInput as error:
                messages.error(request, str(error))
            else:
                messages.success(
                    request, f"{batch}: {batch.reason} {' '.join(notes) or 'It takes effect at the next retrain.'}"
                )


@admin.register(Route)
class RouteAdmin(ReadOnlyProjectAdmin):
    section = "Models"
    icon = "receipt_long"
    position = 26
    empty_text = "Each routed task is logged here, with its predictions and the reason."
    change_form_template = "admin/router/route.html"
    list_display = ("created", "about", "model", "predicted", "outcome", "how")
    list_filter = ("explored",)
    search_fields = ("=decision_id", "task", "model")

    @admin.display(description="task")
    def about(self, route: Route) -> str:
        return shorten(route.task, 70) or ("(an embedding)" if route.retained_since else "(not stored)")

    def predicted(self, route: Route) -> str:
        return f"{route.predictions[route.model]:.2f}"

    def outcome(self, route: Route) -> str:
        return "–" if route.score is None else f"{route.score:.2f}"

    def how(self, route: Route) -> str:
        return badge("Explored", "warn") if route.explored else badge(route.policy)

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        facts = {
            "Version": row.version,
            "Policy": row.policy,
            "Probability": f"{row.probability:.3g}",
            "Outcome": self.outcome(row),
            "Tier": row.tier,
            "Time": row.created,
        }
        return {"facts": facts}
