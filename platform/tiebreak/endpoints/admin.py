"""Endpoints in the admin, and the page that every run of calls starts from. No page holds a key."""

import json
from collections.abc import Callable
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.views.decorators.debug import sensitive_post_parameters

from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.current import page_url
from tiebreak.admin.display import badge, list_url, text_column
from tiebreak.admin.forms import EditForm, PageForm, form_page
from tiebreak.admin.pages import project_page, render_page, showing_refusal
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.encryption import is_readable
from tiebreak.endpoints import configuration
from tiebreak.endpoints.configuration import EndpointForm
from tiebreak.endpoints.models import Endpoint
from tiebreak.endpoints.spending import RUN_HELP, Estimate
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

FEATURE = Feature(
    "endpoints",
    "Start from prompts: generate responses, have a judge model vote, and measure it against people.",
    used_by=[Endpoint.objects.all()],
)
ENTRY = sidebar.add("Generate and judge", "neurology", Section.COLLECT, 15, tabs=[Endpoint], feature=FEATURE)


class EndpointPageForm(EndpointForm, EditForm):
    headings = {
        "name": "Server",
        "system_prompt": "How it is asked",
        "context_tokens": "What it can take",
        "price_in": "Prices",
    }

    def __getitem__(self, name: str) -> forms.BoundField:
        field = super().__getitem__(name)
        # A hidden copy would put the key into the page when the form is shown again.
        field.field.show_hidden_initial &= name != "key"
        return field


def _edit(request: HttpRequest, endpoint: Endpoint, **context: Any) -> HttpResponseBase:
    def save(**given: Any) -> HttpResponseBase:
        acting: dict[str, Any] = {"actor": request.user.get_username(), "by_operator": request.user.is_superuser}
        return redirect("admin:endpoints_endpoint_change", configuration.save_endpoint(endpoint, given, **acting).pk)

    form = EndpointPageForm(request, initial=configuration.describe(endpoint))
    form.fields["name"].disabled = endpoint.pk is not None
    return form_page(request, form, save, **context)


@project_page("endpoint/", name="endpoint", title="New endpoint", under=Endpoint)
@sensitive_post_parameters("key")
def endpoint_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    return _edit(request, Endpoint(project=project), button="Add endpoint")


@admin.register(Endpoint)
class EndpointAdmin(ReadOnlyProjectAdmin):
    add_page, add_label = "endpoint", "New endpoint"
    empty_text = "An endpoint is a model on any OpenAI-compatible server. It can write responses, or judge them."
    change_form_template = "admin/endpoints/endpoint.html"
    list_display = ("name", "model", "address", "key", "prices", "concurrency")
    ordering = ("name",)
    buttons = ("test", "remove")

    address = text_column("URL", "url")

    def key(self, endpoint: Endpoint) -> str:
        if not endpoint.has_key:
            return badge("None")
        return badge("Stored", "good") if is_readable(endpoint.encrypted_key) else badge("Cannot be read", "bad")

    @admin.display(description="USD per million tokens")
    def prices(self, endpoint: Endpoint) -> str:
        return f"{price.input:g} in, {price.output:g} out" if (price := endpoint.price) else "Not set"

    def page_context(self, request: HttpRequest, row: Endpoint) -> dict[str, Any]:
        facts = {
            "Model": row.model,
            "Key": self.key(row),
            "USD per million tokens": self.prices(row),
            "Output limit": row.max_tokens and f"{row.max_tokens:,}, as {row.limit_name}",
            "Calls at once": row.concurrency,
            "Context size": row.context_tokens and f"{row.context_tokens:,}",
            "Takes": ", ".join(["Text", *["tools"] * row.takes_tools, *["images"] * row.takes_images]),
        }
        return {"facts": facts, "sampling": json.dumps(row.parameters, ensure_ascii=False)}

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(sensitive_post_parameters("key")(self.edit_view))
        return [path("<int:pk>/edit/", view, name="endpoints_endpoint_edit"), *super().get_urls()]

    def edit_view(self, request: HttpRequest, pk: int) -> HttpResponseBase:
        endpoint = self.row_or_404(request, pk)
        return _edit(request, endpoint, button="Save", title=str(endpoint))

    def test_view(self, request: HttpRequest, endpoint: Endpoint) -> HttpResponseBase:
        with showing_refusal(request):
            found = configuration.try_endpoint(endpoint)
            messages.add_message(request, messages.SUCCESS if found["ok"] else messages.ERROR, found["message"])
        return redirect("admin:endpoints_endpoint_change", endpoint.pk)

    def remove_view(self, request: HttpRequest, endpoint: Endpoint) -> HttpResponseBase:
        configuration.remove_endpoint(endpoint, actor=request.user.get_username())
        messages.success(request, "The endpoint is removed. Its responses and votes stay.")
        return redirect(list_url(Endpoint))


class RunForm(PageForm):
    max_cost = forms.FloatField(label="Most to spend", required=False, min_value=0, help_text=RUN_HELP["max_cost"])
    retry = forms.BooleanField(label="Ask again", required=False, help_text=RUN_HELP["retry"])

    def offer(self, **choices: list[tuple[str, str]]) -> None:
        for name, offered in choices.items():
            cast(forms.ChoiceField, self.fields[name]).choices = offered


def endpoint_choices(project: Project) -> list[tuple[str, str]]:
    return list(project.endpoints.order_by("name").values_list("name", "name"))


def run_page(
    request: HttpRequest, project: Project, kind: str, form: RunForm, estimate: Callable[..., Estimate], **context: Any
) -> HttpResponseBase:
    """Show a form for the job `kind`. It starts only once the estimate for the very same answers has been seen."""
    context |= {
        "template": "admin/endpoints/run.html",
        "button": "Estimate",
        "has_endpoints": project.endpoints.exists(),
    }
    context["job"] = project.jobs.filter(kind=kind).first()

    def submit(**order: Any) -> HttpResponseBase:
        found, asked = estimate(**order), json.dumps(order, sort_keys=True)
        if request.POST.get("start") != asked:
            return render_page(
                request, context["template"], {**context, "form": form, "estimate": found, "asked": asked}
            )
        enqueue(kind, project, {"order": order, "actor": request.user.get_username()})
        return redirect(page_url(kind, project))

    return form_page(request, form, submit, **context)
