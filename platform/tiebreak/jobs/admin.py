import json
from collections.abc import Callable, Iterable
from typing import Any

from django.contrib import admin, messages
from django.contrib.humanize.templatetags.humanize import naturaltime
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.errors import BadInput
from tiebreak.jobs.models import MAX_ATTEMPTS, Job
from tiebreak.jobs.queue import cancel, retry
from tiebreak.jobs.registry import KINDS

Change = Callable[[Job], Job | None]


class KindFilter(admin.SimpleListFilter):
    title = parameter_name = "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return sorted(((kind.name, kind.label) for kind in KINDS.values()), key=lambda choice: choice[1])

    def queryset(self, request: HttpRequest, queryset: QuerySet[Job]) -> QuerySet[Job]:
        return queryset.filter(kind=self.value()) if self.value() else queryset


@admin.register(Job)
class JobAdmin(ReadOnlyProjectAdmin):
    icon = "pending_actions"
    position = 70

    list_display = ("job", "state", "progress", "asked", "took")
    list_filter = ("status", KindFilter, "queue", "created")
    search_fields = ("kind", "error", "message")
    actions = ("retry_selected", "cancel_selected")

    def job(self, job: Job) -> str:
        return str(job)

    @admin.display(description="status", ordering="status")
    def state(self, job: Job) -> str:
        return render_to_string("admin/jobs/status.html", {"job": job})

    def progress(self, job: Job) -> str:
        return render_to_string("admin/jobs/progress.html", {"job": job})

    @admin.display(description="requested", ordering="created")
    def asked(self, job: Job) -> str:
        return str(naturaltime(job.created))

    def took(self, job: Job) -> str:
        if job.duration is None:
            return "–"
        seconds = job.duration.total_seconds()
        if seconds < 60:
            return f"{seconds:.1f} s"
        minutes = int(seconds // 60)
        return f"{minutes} min {int(seconds % 60)} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"

    def page_context(self, request: HttpRequest, row: Job) -> dict[str, Any]:
        documents = {"Result": row.result, "Arguments": row.arguments}
        return {
            "took": self.took(row),
            "max_attempts": MAX_ATTEMPTS,
            "documents": {name: json.dumps(it, indent=2, ensure_ascii=False) for name, it in documents.items() if it},
        }

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.button_view))
        return [
            path("<int:pk>/retry/", view, {"change": retry}, name="jobs_job_retry"),
            path("<int:pk>/cancel/", view, {"change": cancel}, name="jobs_job_cancel"),
            *super().get_urls(),
        ]

    def button_view(self, request: HttpRequest, pk: int, change: Change) -> HttpResponse:
        job = get_object_or_404(self.get_queryset(request), pk=pk)
        changed = self._apply(request, change, [job])
        return redirect("admin:jobs_job_change", changed[0].pk if changed else pk)

    @admin.action(description="Retry the selected jobs", permissions=["view"])
    def retry_selected(self, request: HttpRequest, queryset: QuerySet[Job]) -> None:
        if queued := set(self._apply(request, retry, queryset)):
            self.message_user(request, f"Jobs queued again: {len(queued)}.", messages.SUCCESS)

    @admin.action(description="Cancel the selected jobs", permissions=["view"])
    def cancel_selected(self, request: HttpRequest, queryset: QuerySet[Job]) -> None:
        if stopped := self._apply(request, cancel, queryset):
            self.message_user(request, f"Jobs told to stop: {len(stopped)}.", messages.SUCCESS)

    def _apply(self, request: HttpRequest, change: Change, jobs: Iterable[Job]) -> list[Job]:
        """The jobs that came of the change. Refusals become one message."""
        changed, refusals = [], []
        for job in jobs:
            try:
                changed.append(change(job) or job)
            except BadInput as error:
                refusals.append(str(error))
        if refusals:
            more = f" {len(refusals) - 1} more stayed as they were." if refusals[1:] else ""
            self.message_user(request, refusals[0] + more, messages.WARNING)
        return changed
