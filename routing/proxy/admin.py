"""The proxy in the admin: the page of savings, and the list of requests."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from learning.versions.serving import active_version, awaiting_approval
from routing.proxy.diagnostics import problems
from routing.proxy.jobs import FIRST_ROWS, FOLLOW_DUELS, prompts_with_verdicts
from routing.proxy.models import Ending, LoggedRequest, Purpose, Spending
from routing.proxy.options import ProxyOptions
from routing.proxy.savings import BASES, default_model, savings
from routing.router.admin import ENTRY, FEATURE
from routing.router.models import KIND, Route
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.display import badge, link
from tiebreak.admin.pages import project_page, render_page
from tiebreak.endpoints.prices import prices_of
from tiebreak.endpoints.spending import dollars
from tiebreak.errors import BadInput
from tiebreak.projects.credentials import live_tokens
from tiebreak.projects.models import Project

DAYS_SHOWN = 30
ENDING_TONES = {Ending.ANSWERED: "good", Ending.LEFT: "plain", Ending.BROKEN: "bad", Ending.FAILED: "bad"}

ENTRY.tabs[1:1] = ["proxy", LoggedRequest]
FEATURE.used_by.append(LoggedRequest.objects.all())


class PeriodForm(forms.Form):
    against = forms.ChoiceField(required=False)
    since = forms.DateField(label="From", required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))


@project_page("proxy/", name="proxy", title="Proxy")
def proxy_page(request: HttpRequest, project: Project) -> HttpResponse:
    options, default = ProxyOptions.of(project), default_model(project)
    recent = {"against": default, "since": timezone.localdate() - timedelta(days=DAYS_SHOWN - 1)}
    form = PeriodForm(request.GET if request.GET.keys() & PeriodForm.base_fields else recent)
    priced = dict.fromkeys([default, *prices_of(project)])
    form.fields["against"].choices = [(name, name) for name in priced]  # type: ignore[attr-defined]
    version = active_version(project, KIND)
    context: dict[str, Any] = {
        **{"form": form, "options": options, "default": default, "version": version, "first_rows": FIRST_ROWS},
        "held": awaiting_approval(project, KIND),
        "has_traffic": LoggedRequest.objects.filter(project=project).exists(),
        "judged": None if version else prompts_with_verdicts(project),
        "judging": project.jobs.filter(kind=FOLLOW_DUELS).exclude(finished=None).order_by("finished").last(),
        "problems": problems(project),
        "budgets": _budgets(project, options),
    }
    if context["has_traffic"] and form.is_valid():
        try:
            report = savings(project, **form.cleaned_data)
        except BadInput as error:
            form.add_error(None, str(error))
        else:
            context |= {"report": _spelled(report), "shadow": report["shadow"] and _spelled(report["shadow"])}
            context["models"] = [_spelled(one) for one in report["models"]]
    return render_page(request, "admin/proxy/page.html", context)


def _spelled(figures: dict[str, Any]) -> dict[str, Any]:
    """Return the figures with their money and shares as text, under `shown`."""
    money = {
        name: dollars(figures[name])
        for name in ("cost", "baseline_cost", "duel_cost", "saved")
        if figures.get(name) is not None
    }
    shares = {name: f"{figures[name]:.1%}" for name in ("quality_kept", "low", "high") if figures.get(name) is not None}
    if figures["baseline_cost"] and figures["cost"] is not None:
        shares["cost_share"] = f"{figures['cost'] / figures['baseline_cost']:.0%}"
    return figures | {"shown": money | shares | {"basis": BASES.get(figures.get("basis", ""))}}


def _budgets(project: Project, options: ProxyOptions) -> list[tuple[str, str, str]]:
    """Return each budget's name, what has been spent of it, and its size."""
    today, rows = timezone.localdate(), Spending.objects.filter(project=project)
    daily = dict(rows.filter(day=today).values_list("purpose").annotate(Sum("cost")))
    month = rows.filter(purpose=Purpose.TRAFFIC, day__gte=today.replace(day=1))
    monthly, found = dict(month.values_list("token").annotate(Sum("cost"))), []
    if options.duel_rate:
        found.append(("Duels, today", daily.get(Purpose.DUELS, 0), options.duel_daily_budget))
    if options.duel_judge:
        found.append(("Their judge, today", daily.get(Purpose.JUDGE, 0), options.duel_judge_daily_budget))
    budgets = [(name, dollars(spent), dollars(size)) for name, spent, size in found]
    for token in live_tokens().filter(member__project=project).select_related("member").order_by("pk"):
        if token.pk in monthly or token.monthly_budget is not None:
            size = "No limit" if token.monthly_budget is None else dollars(token.monthly_budget)
            budgets.append((f"{token.member} ({token}), this month", dollars(monthly.get(token.pk, 0)), size))
    return budgets


@admin.register(LoggedRequest)
class LoggedRequestAdmin(ReadOnlyProjectAdmin):
    empty_text = "Each request to the proxy is logged here, with its tokens, cost and latency."
    change_form_template = "admin/proxy/request.html"
    list_display = ("created", "model", "how", "ended", "tokens", "spent", "first_token", "took")
    list_filter = ("how", "ending", "model")
    search_fields = ("=decision_id",)
    ordering = ("-created",)

    @admin.display(description="ending")
    def ended(self, row: LoggedRequest) -> str:
        label = "After a failure" if row.failures and row.ending == Ending.ANSWERED else row.get_ending_display()
        return badge(label, "warn" if label != row.get_ending_display() else ENDING_TONES[Ending(row.ending)])

    @admin.display(description="tokens in, out")
    def tokens(self, row: LoggedRequest) -> str:
        return f"{'about ' * row.estimated}{row.prompt_tokens:,} + {row.completion_tokens:,}"

    @admin.display(description="cost")
    def spent(self, row: LoggedRequest) -> str:
        return "No price" if row.cost is None else f"${row.cost + row.failed_cost:,.6f}"

    def first_token(self, row: LoggedRequest) -> str:
        return "–" if row.first_token_seconds is None else f"{row.first_token_seconds:,.2f} s"

    def took(self, row: LoggedRequest) -> str:
        return f"{row.seconds:,.2f} s"

    def page_context(self, request: HttpRequest, row: LoggedRequest) -> dict[str, Any]:
        route = Route.objects.filter(decision_id=row.decision_id).first()
        facts = {
            **{"Time": row.created, "Model": row.model, "Chosen": row.get_how_display(), "Version": row.version},
            "The router's choice": row.routed if row.routed != row.model else "",
            **{"Ending": self.ended(row), "Failed": row.failures, "Tokens in, out": self.tokens(row)},
            **{"Cached tokens": row.cached_tokens, "Cost": self.spent(row)},
            **{"First token": self.first_token(row), "In all": self.took(row)},
            "Token": row.token and f"{row.token.member} ({row.token})",
            "Why": route and link(route, route.reason),
        }
        return {"facts": facts}
