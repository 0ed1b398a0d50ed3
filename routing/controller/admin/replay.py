"""The replay buffer's list."""

import json
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.utils.html import format_html

from routing.controller.conversations.samples import Sample
from routing.controller.models import ReplaySample
from routing.controller.replay import buffer
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import bar
from tiebreak.admin.current import current_project, page_url
from tiebreak.admin.pages import project_page, render_page
from tiebreak.chat import plain_text
from tiebreak.projects.models import Project
from tiebreak.text import storable

MESSAGES_SHOWN = 12


@admin.register(ReplaySample)
class ReplaySampleAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Models", "replay", 72
    empty_text = (
        "A running agent sends its decisions to the API's controller/samples/, and they wait here for training."
    )
    change_form_template = "admin/controller/replay_sample.html"
    list_display = ("about", "source", "how_surprising", "created")
    list_filter = ("source",)
    search_fields = ("asked", "choice")
    ordering = ("-pk",)
    actions = ("remove",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("body")

    @admin.display(description="asked, and the step taken")
    def about(self, row: ReplaySample) -> str:
        snippet = '<span class="tb-snippet"><b dir="auto">{}</b><span>{}</span></span>'
        return format_html(snippet, row.asked or row, row.choice)

    @admin.display(description="surprise", ordering="surprise")
    def how_surprising(self, row: ReplaySample) -> str:
        return bar(row.surprise, 1, f"{row.surprise:.2f}")

    @admin.action(description="Remove from the buffer")
    def remove(self, request: HttpRequest, chosen: QuerySet[ReplaySample]) -> None:
        if project := current_project(request):
            _remove(request, project, list(chosen.values_list("pk", flat=True)))

    def page_context(self, request: HttpRequest, row: ReplaySample) -> dict[str, Any]:
        sample = Sample.from_json(json.loads(row.body))
        facts = {"Step taken": row.choice, "Surprise": f"{row.surprise:.2f}", "Source model": row.source}
        return {
            "facts": facts | {"Arrived": row.created, **{head: str(label) for head, label in sample.labels.items()}},
            "chat": [(one["role"], storable(plain_text(one))) for one in sample.messages[-MESSAGES_SHOWN:]],
            "earlier": len(sample.messages[:-MESSAGES_SHOWN]),
            "tools": storable(", ".join(tool.name for tool in sample.tools)),
        }


@project_page("controller/clear/", name="clear_replay", title="Clear the replay buffer")
def clear_page(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method != "POST":
        return render_page(request, "admin/controller/clear.html", buffer.clear(project, actor="", dry_run=True))
    _remove(request, project)
    return redirect(page_url("controller", project))


def _remove(request: HttpRequest, project: Project, ids: list[int] | None = None) -> None:
    report = buffer.clear(project, actor=request.user.get_username(), ids=ids)
    removed, notes = report["removed"], report["notes"]
    messages.success(request, " ".join([f"Removed {removed:,} sample{pluralize(removed)}.", *notes]))
