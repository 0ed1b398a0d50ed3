"""The platform's own part of the overview, and the project switcher."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from tiebreak.admin.pages import project_page
from tiebreak.admin.panels import Suggestion, next_action, panel
from tiebreak.jobs.models import Status
from tiebreak.projects.models import Project
from tiebreak.text import shorten

RECENT_JOBS = 5


@project_page("switch/", name="switch")
def switch(request: HttpRequest, project: Project) -> HttpResponse:
    target = request.GET.get("next", "")
    inside = target.startswith(reverse("admin:index")) and url_has_allowed_host_and_scheme(target, None)
    return redirect(target if inside else "admin:index")


@panel("admin/panels/jobs.html", order=45)
def recent_jobs(request: HttpRequest, project: Project) -> dict[str, Any]:
    return {"jobs": project.jobs.defer("result", "traceback")[:RECENT_JOBS]}


@next_action(rank=5)
def mend_failed_job(project: Project) -> Suggestion | None:
    job = project.jobs.filter(created__gte=timezone.now() - timedelta(days=1)).first()
    if job is None or job.status != Status.FAILED:
        return None
    return Suggestion(
        f"{job} failed.",
        shorten(job.error.partition("\n")[0], 160),
        reverse("admin:jobs_job_change", args=[job.pk]),
        "See why",
    )
