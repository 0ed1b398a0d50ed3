"""Jobs in the admin: their list, their panel on the overview, and the pages of a correction that runs as a job."""

import hashlib
import json
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from django.contrib import admin, messages
from django.contrib.humanize.templatetags.humanize import naturaltime
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.current import page_url
from tiebreak.admin.display import column, for_page
from tiebreak.admin.forms import PageForm
from tiebreak.admin.pages import Suggestion, next_action, panel, project_page, render_page
from tiebreak.admin.sidebar import Section
from tiebreak.errors import BadInput
from tiebreak.jobs.models import KINDS, Job, Status
from tiebreak.jobs.queue import cancel, retry
from tiebreak.jobs.worker import MAX_ATTEMPTS
from tiebreak.projects.models import AuditEntry, Project
from tiebreak.text import shorten

Change = Callable[[Job], Job | None]
RECENT_JOBS = 5
# Answers that may change after the preview, since it does not depend on them.
NOT_PREVIEWED = ("reason", "identical", "confirm")

sidebar.add("Activity", "pending_actions", Section.MANAGE, 20, tabs=[Job, AuditEntry])


class KindFilter(admin.SimpleListFilter):
    title = parameter_name = "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return sorted(((kind.name, kind.label) for kind in KINDS.values()), key=lambda choice: choice[1])

    def queryset(self, request: HttpRequest, queryset: QuerySet[Job]) -> QuerySet[Job]:
        return queryset.filter(kind=self.value()) if self.value() else queryset


@admin.register(Job)
class JobAdmin(ReadOnlyProjectAdmin):
    list_display = ("__str__", "state", "progress", "asked", "took")
    list_filter = ("status", KindFilter, "queue", "created")
    search_fields = ("kind", "error", "message")
    actions = ("retry_selected", "cancel_selected")
    buttons = ("retry", "cancel")

    asked = column("requested", "created", naturaltime, ordering="created")

    @admin.display(description="status", ordering="status")
    def state(self, job: Job) -> str:
        return render_to_string("admin/jobs/status.html", {"job": job})

    def progress(self, job: Job) -> str:
        return render_to_string("admin/jobs/progress.html", {"job": job})

    @admin.display(description="duration")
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

    def retry_view(self, request: HttpRequest, job: Job) -> HttpResponse:
        queued = self._apply(request, retry, [job]) or [job]
        return redirect("admin:jobs_job_change", queued[0].pk)

    def cancel_view(self, request: HttpRequest, job: Job) -> HttpResponse:
        self._apply(request, cancel, [job])
        return redirect("admin:jobs_job_change", job.pk)

    @admin.action(description="Retry the selected jobs", permissions=["view"])
    def retry_selected(self, request: HttpRequest, queryset: QuerySet[Job]) -> None:
        if queued := set(self._apply(request, retry, queryset)):
            self.message_user(request, f"Jobs queued again: {len(queued)}.", messages.SUCCESS)

    @admin.action(description="Cancel the selected jobs", permissions=["view"])
    def cancel_selected(self, request: HttpRequest, queryset: QuerySet[Job]) -> None:
        if stopped := self._apply(request, cancel, queryset):
            self.message_user(request, f"Jobs told to stop: {len(stopped)}.", messages.SUCCESS)

    def _apply(self, request: HttpRequest, change: Change, jobs: Iterable[Job]) -> list[Job]:
        """Apply `change` to each job, and return the jobs that result. Refusals become one message."""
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


@panel("admin/panels/jobs.html", order=45)
def recent_jobs(request: HttpRequest, project: Project) -> dict[str, Any]:
    return {"jobs": project.jobs.defer("result", "traceback")[:RECENT_JOBS]}


@next_action(rank=5)
def show_failed_job(project: Project) -> Suggestion | None:
    job = project.jobs.filter(created__gte=timezone.now() - timedelta(days=1)).first()
    if job is None or job.status != Status.FAILED:
        return None
    return Suggestion(
        f"{job} failed.",
        shorten(for_page(job.error.partition("\n")[0]), 160),
        reverse("admin:jobs_job_change", args=[job.pk]),
        "See why",
    )


def correction_page(
    request: HttpRequest,
    form: PageForm,
    preview: Callable[..., dict[str, Any]],
    act: Callable[..., HttpResponseBase | Job],
    *,
    button: str,
    at_once: bool = False,
    **context: Any,
) -> HttpResponseBase:
    """Call `act` with the form's answers only once the curator has seen `preview` of those very answers.

    `preview` returns a report with the lists `summary` and `notes`. With `at_once` it takes no answers, and is
    shown as the page opens.
    """
    asked = [name for name in form.fields if name not in NOT_PREVIEWED]
    report, seen = None, ""
    if at_once or form.is_valid():
        answers = {name: form.cleaned_data[name] for name in asked}
        seen = hashlib.sha256(repr(answers).encode()).hexdigest()
        try:
            report = preview(**answers)
            if form.is_valid() and (at_once or request.POST.get("previewed") == seen):
                done = act(**form.cleaned_data)
                return redirect(page_url("correction", done.project, done.pk)) if isinstance(done, Job) else done
        except BadInput as error:
            context["refusal"] = str(error)
    shown = {"form": form, "report": report, "seen": seen, "asks": not at_once, "button": button}
    return render_page(request, "admin/corrections/form.html", shown | context)


@project_page("corrections/<int:pk>/", name="correction", under=Job)
def job_page(request: HttpRequest, project: Project, pk: int) -> HttpResponse:
    job = get_object_or_404(project.jobs, pk=pk)
    return render_page(request, "admin/corrections/job.html", {"title": job.label, "job": job, "report": job.result})
