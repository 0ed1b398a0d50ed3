"""The router in the admin: its page and overview panel, and the lists of prices, batches and logged routes."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Count, F, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.safestring import SafeString, mark_safe
from django.views.decorators.http import require_POST

from learning.feedback.options import FeedbackOptions
from learning.plots.charts import COLOURS, Curve, curve_chart
from learning.versions.admin import outcome_badge, training_records, withdrawal_notice
from learning.versions.serving import active_version, awaiting_approval
from routing.router import batches
from routing.router.formats import MAX_COST, POLICIES, parse_task
from routing.router.models import KIND, RETRAIN, Batch, Route
from routing.router.options import RouterOptions
from tiebreak.admin import sidebar
from tiebreak.admin.base import ProjectAdmin, ReadOnlyProjectAdmin
from tiebreak.admin.current import page_url
from tiebreak.admin.display import badge, column, list_url, wrapped
from tiebreak.admin.forms import PageForm, text_area
from tiebreak.admin.pages import Suggestion, next_action, panel, project_page, render_page, showing_refusal
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.endpoints.models import Price
from tiebreak.endpoints.prices import remove_price, set_prices
from tiebreak.endpoints.spending import dollars
from tiebreak.errors import BadInput
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project
from tiebreak.text import shorten

DECISIONS_SHOWN = 8
# The traffic figures cover this many of the latest routes, so that the page stays quick.
RECENT_ROUTES = 100_000
ORANGE, TEAL, GREY = COLOURS[1], COLOURS[2], COLOURS[-1]
# Nothing that costs more than the best model is worth buying, and it would squeeze the rest into a corner.
MAX_COST_SHOWN = 1.001
STATE_TONES = {"new": "accent", "accepted": "good", "quarantined": "bad"}

FEATURE = Feature(
    "router",
    "Send each task to the cheapest model that is likely to answer it well.",
    used_by=[
        Price.objects.exclude(project__endpoints__name=F("model")),
        Batch._base_manager.all(),
        *training_records(KIND, RETRAIN),
    ],
)
ENTRY = sidebar.add("Router", "alt_route", Section.MODELS, 20, tabs=["router", Price, Batch, Route], feature=FEATURE)


class TryTaskForm(PageForm):
    # No `max_length`, since a browser would silently cut the end off a pasted document.
    task = text_area(4)
    policy = forms.ChoiceField(choices=[(name, name.replace("_", " ").capitalize()) for name in POLICIES])
    value = forms.FloatField(min_value=0)

    def clean_task(self) -> dict[str, Any]:
        """Return the row to route: a chat if the text is one in JSON, bare or as a request's body."""
        text = self.cleaned_data["task"].replace("\r\n", "\n")
        with suppress(ValueError, RecursionError):
            pasted = json.loads(text)
            turns = pasted.get("messages") if isinstance(pasted, dict) else pasted
            if isinstance(turns, list) and any(isinstance(turn, dict) and "role" in turn for turn in turns):
                return {"messages": turns}
        return {"task": text}


@project_page("router/", name="router", title="Router")
def router_page(request: HttpRequest, project: Project) -> HttpResponse:
    version = active_version(project, KIND)
    form = TryTaskForm(request, initial={"value": RouterOptions.of(project).router_keep_quality})
    decisions = project.gate_decisions.filter(kind=KIND).order_by("-pk")[:DECISIONS_SHOWN]
    context: dict[str, Any] = {
        "version": version,
        # The schedule's own runs mostly find nothing to do.
        "job": project.jobs.filter(kind=RETRAIN, arguments__has_key="plan").first(),
        "decisions": [(outcome_badge(one), one) for one in decisions],
        "held": awaiting_approval(project, KIND),
        "withdrawal": withdrawal_notice(project, KIND),
        "quarantined": Batch.objects.filter(project=project, state=Batch.State.QUARANTINED).count(),
        "form": form,
        "prompt_days": FeedbackOptions.of(project).decision_prompt_days,
    }
    if version:
        try:
            context |= _figures(project) | {"trial": _try_task(project, form)}
        except BadInput as error:
            context["problem"] = str(error)
    return render_page(request, "admin/router/page.html", context)


@project_page("router/retrain/", name="retrain_router")
@require_POST
def retrain_page(request: HttpRequest, project: Project) -> HttpResponse:
    enqueue(RETRAIN, project, {"plan": {}})
    return redirect(page_url("router", project))


@panel("admin/router/panel.html", order=42)
def router_panel(request: HttpRequest, project: Project) -> dict[str, Any] | None:
    version = active_version(project, KIND)
    return {"version": version, "traffic": _traffic(project)} if version else None


@next_action(rank=40)
def approve_router(project: Project) -> Suggestion | None:
    if not (held := awaiting_approval(project, KIND)):
        return None
    text = f"Version {held.number} looks better, but too few reference rows vouch for it."
    return Suggestion("A router awaits approval", text, page_url("router", project), "Review it")


def _traffic(project: Project) -> dict[str, Any]:
    routes = Route.objects.filter(project=project, version__isnull=False)
    oldest = routes.order_by("-pk").values_list("pk", flat=True)[RECENT_ROUTES : RECENT_ROUTES + 1].first()
    rows = list(
        routes.filter(pk__gt=oldest or 0)
        .values("model")
        .annotate(routes=Count("pk"), spent=Sum("cost"), unrouted=Sum("best_cost"))
        .order_by("-routes", "model")
    )
    total, spent, unrouted = (sum(row[name] for row in rows) for name in ("routes", "spent", "unrouted"))
    return {
        "models": [(row["model"], row["routes"]) for row in rows],
        "routes": total,
        "recent": oldest is not None,
        "saved": dollars(unrouted - spent),
        "unrouted": dollars(unrouted),
        "share": f"{1 - spent / unrouted:.0%}" if unrouted else "",
    }


def _figures(project: Project) -> dict[str, Any]:
    # Imported here and below, to keep scipy out of start-up.
    from routing.router.serving import ActiveRouter

    report, traffic = ActiveRouter(project, {}).evaluate(None), _traffic(project)
    models = sorted(report["models"].items(), key=lambda item: item[1]["cost"])
    routed = dict(traffic["models"])
    shares = ("quality_kept", "relative_cost", "fixed_mix_cost")
    return {
        "report": report,
        "shares": {name: f"{report[name]:.1%}" for name in shares if report[name] is not None},
        "traffic": traffic,
        "routes_url": list_url(Route),
        "models": [{**one, "name": name, "routes": routed.get(name, 0)} for name, one in models],
        "frontier": _frontier_chart(report),
        "calibration": _calibration_chart(report),
    }


def _try_task(project: Project, form: TryTaskForm) -> Route | None:
    """Route the form's task. The decision is not logged, since no model is called."""
    from routing.router.serving import ActiveRouter

    if not form.is_valid():
        return None
    answers = form.cleaned_data
    try:
        task = parse_task(answers["task"])
        return ActiveRouter(project, {answers["policy"]: answers["value"]}).decide([task])[0]
    except BadInput as error:
        form.add_error(None, str(error))
        return None


def _frontier_chart(report: dict[str, Any]) -> SafeString:
    """Draw quality against cost. `curve_chart` escapes what it is given, here and for the calibration chart."""

    def point(cost: float, quality: float, name: str = "") -> tuple[float, float, str]:
        return round(100 * cost, 6), 100 * quality, name and f"{name}: quality {quality:.1%} for {cost:.1%} of the cost"

    def line(name: str) -> list[tuple[float, float, str]]:
        return [point(one["cost"], one["quality"]) for one in report[name] if one["cost"] <= MAX_COST_SHOWN]

    models = [(one["cost"], one["quality"], name) for name, one in report["models"].items()]
    curves = [
        Curve("Router", line("frontier")),
        Curve("Best fixed mix", line("fixed_mix"), "dashed", ORANGE),
        Curve("One model", [point(*one) for one in models if one[0] <= MAX_COST_SHOWN], "", GREY),
        Curve("As served", [point(report["relative_cost"], report["quality"], "As served")], "", TEAL, radius=6),
    ]
    return mark_safe(curve_chart("Quality against cost", curves, "Cost, against the best model's", "Quality", "%"))


def _calibration_chart(report: dict[str, Any]) -> SafeString:
    text = "Predicted {predicted:.2f}, scored {actual:.2f} on {count:,} scores"
    bins = [(one["predicted"], one["actual"], text.format(**one)) for one in report["calibration"]]
    curves = [Curve("Perfect", [(0, 0, ""), (1, 1, "")], "dashed", GREY), Curve("Router", bins)]
    return mark_safe(curve_chart("Actual against predicted scores", curves, "Predicted score", "Actual score"))


class PriceForm(forms.ModelForm):  # type: ignore[type-arg]
    def clean(self) -> dict[str, Any] | None:
        for side in ("input", "output"):
            if not 0 <= self.cleaned_data.get(side, 0) <= MAX_COST:
                self.add_error(side, f"A price is from 0 to {MAX_COST:,}.")
        return super().clean()


@admin.register(Price)
class PriceAdmin(ProjectAdmin):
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
    empty_text = "Each import of scores or trajectories is a batch, as are the outcomes between two retrains."
    list_display = ("batch", "id", "role", "size", "standing", "why", "created")
    list_filter = ("state", "origin")
    list_select_related = ("file",)
    fields = readonly_fields = (*list_display, "version")
    actions = ("release", "quarantine", "trust")

    why = column("reason", "reason", wrapped)

    def batch(self, batch: Batch) -> str:
        return str(batch)

    def role(self, batch: Batch) -> str:
        return "Reference" if batch.reference else "Production"

    @admin.display(description="state", ordering="state")
    def standing(self, batch: Batch) -> str:
        return badge(batch.state.capitalize(), STATE_TONES.get(batch.state, "plain"))

    @admin.action(description="Release from quarantine")
    def release(self, request: HttpRequest, chosen: QuerySet[Batch]) -> None:
        self._each(request, chosen, batches.release)

    @admin.action(description="Quarantine")
    def quarantine(self, request: HttpRequest, chosen: QuerySet[Batch]) -> HttpResponse | None:
        """Quarantine the batches, but ask first if a version would stop serving."""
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
            with showing_refusal(request):
                notes = " ".join(act(batch, actor=request.user.get_username())["notes"])
                messages.success(request, f"{batch}: {batch.reason} {notes or 'It takes effect at the next retrain.'}")


@admin.register(Route)
class RouteAdmin(ReadOnlyProjectAdmin):
    empty_text = "Each routed task is logged here, with its predictions and the reason."
    change_form_template = "admin/router/route.html"
    list_display = ("created", "about", "model", "predicted", "outcome", "how")
    list_filter = ("explored",)
    search_fields = ("=decision_id", "task", "model")

    @admin.display(description="task")
    def about(self, route: Route) -> str:
        return shorten(route.task, 70) or ("(an embedding)" if route.retained_since else "(not stored)")

    def predicted(self, route: Route) -> str:
        return f"{route.predictions[route.model]:.2f}" if route.model in route.predictions else "–"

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
