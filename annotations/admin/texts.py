"""Prompts and responses."""

from typing import Any

from django.contrib import admin
from django.db.models import Count
from django.http import HttpRequest

from annotations.admin.display import per_row, reply, turns
from annotations.admin.filters import BlindingFilter, category_filter, model_filter
from annotations.models import Comparison, Prompt, Response
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import list_link
from tiebreak.admin.current import page_url
from tiebreak.text import shorten


@admin.register(Prompt)
class PromptAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Data", "chat", 20
    add_page, add_label = "import", "Import"
    change_form_template = "admin/annotations/texts.html"
    list_display = ("prompt", "category", "response_count", "comparison_count")
    list_filter = (category_filter("category"), "has_text")
    search_fields = ("text", "=external_id")
    ordering = ("pk",)

    def get_queryset(self, request: HttpRequest) -> Any:
        totals = {
            "response_total": per_row(Response.objects.all(), "prompt", Count("pk")),
            "comparison_total": per_row(Comparison.objects.all(), "prompt", Count("pk")),
        }
        return super().get_queryset(request).annotate(**totals)

    def prompt(self, prompt: Prompt) -> str:
        return str(prompt)

    @admin.display(description="responses", ordering="response_total")
    def response_count(self, prompt: Any) -> str:
        return list_link(Response, f"{prompt.response_total:,}", prompt__id__exact=prompt.pk)

    @admin.display(description="comparisons", ordering="comparison_total")
    def comparison_count(self, prompt: Any) -> str:
        return list_link(Comparison, f"{prompt.comparison_total:,}", prompt__id__exact=prompt.pk)

    def page_context(self, request: HttpRequest, row: Prompt) -> dict[str, Any]:
        facts = {"Responses": self.response_count(row), "Comparisons": self.comparison_count(row)}
        facts |= {"Category": row.category, "Id in the file": row.external_id}
        return {"turns": turns(row), "facts": facts, "erase": f"{page_url('erase', row.project)}?prompt=%23{row.pk}"}


@admin.register(Response)
class ResponseAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Data", "notes", 30
    add_page, add_label = "import", "Import"
    change_form_template = "admin/annotations/texts.html"
    list_display = ("response", "model", "asked", "characters")
    list_filter = ("has_text", model_filter("model"), BlindingFilter)
    list_select_related = ("prompt",)
    search_fields = ("text", "model", "prompt__text")
    ordering = ("pk",)

    def response(self, response: Response) -> str:
        return str(response)

    @admin.display(description="prompt")
    def asked(self, response: Response) -> str:
        return shorten(response.prompt, 32)

    def characters(self, response: Response) -> str:
        return f"{len(response.text):,}"

    def page_context(self, request: HttpRequest, row: Response) -> dict[str, Any]:
        return {"turns": turns(row.prompt), "replies": [reply(row)]}
