"""The router's page, and its panel on the overview."""

import json
from contextlib import suppress
from typing import Any

from django import forms
from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from learning.feedback.options import FeedbackOptions
from learning.versions.admin import outcome_badge, withdrawal_notice
from learning.versions.serving import active_version, awaiting_approval
from routing.router.admin.charts import calibration_chart, frontier_chart
from routing.router.jobs import RETRAIN
from routing.router.lines import POLICIES, parse_task
from routing.router.models import KIND, Batch, Route
from routing.router.options import RouterOptions
from tiebreak.admin.cells import list_url
from tiebreak.admin.current import page_url
from tiebreak.admin.forms import PageForm
from tiebreak.admin.pages import project_page, render_page
from tiebreak.admin.panels import Suggestion, next_action, panel
from tiebreak.errors import BadInput
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

DECISIONS_SHOWN = 8
# The traffic figures cover this many of the latest routes, so that the page stays quick.
RECENT_ROUTES = 100_000


class TrialForm(PageForm):
    # No `max_length`: a browser would cut the end off a pasted document without a word.
    task = forms.CharField(widget=forms.Textarea({"rows": 4, "dir": "auto"}))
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


@project_page("router/", name="router", title="Router", section="Models", icon="alt_route", position=20)
def router_page(request: HttpRequest, project: Project) -> HttpResponse:
    version = active_version(project, KIND)
    form = TrialForm(request, initial={"value": RouterOptions.of(project).router_keep_quality})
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
            context |= _figures(project) | {"trial": _trial(project, form)}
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
    return {"version": version, "traffic": traffic_of(project)} if version else None


@next_action(rank=40)
def approve_router(project: Project) -> Suggestion | None:
    if not (held := awaiting_approval(project, KIND)):
        return None
    text = f"Version {held.number} looks better, but too few reference rows vouch for it."
    return Suggestion("A router awaits approval", text, page_url("router", project), "Review it")


def traffic_of(project: Project) -> dict[str, Any]:
    routes = Route.objects.filter(project=project)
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


def dollars(amount: float) -> str:
    return f"{'−' if amount < 0 else ''}${abs(amount):,.{4 if 0 < abs(amount) < 0.1 else 2}f}"


def _figures(project: Project) -> dict[str, Any]:
    from routing.router.serving import Desk

    report, traffic = Desk(project, {}).evaluate(None), traffic_of(project)
    models = sorted(report["models"].items(), key=lambda item: item[1]["cost"])
    routed = dict(traffic["models"])
    shares = ("quality_kept", "relative_cost", "fixed_mix_cost")
    return {
        "report": report,
        "shares": {name: f"{report[name]:.1%}" for name in shares if report[name] is not None},
        "traffic": traffic,
        "routes_url": list_url(Route),
        "models": [{**one, "name": name, "routes": routed.get(name, 0)} for name, one in models],
        "frontier": frontier_chart(report),
        "calibration": calibration_chart(report),
    }


def _trial(project: Project, form: TrialForm) -> Route | None:
    """Not logged, since no model is called."""
    from routing.router.serving import Desk

    if not form.is_valid():
        return None
    answers = form.cleaned_data
    try:
        task = parse_task(answers["task"])
        return Desk(project, {answers["policy"]: answers["value"]}).decide([task])[0]
    except BadInput as error:
        form.add_error(None, str(error))
        return None
