"""The platform's own part of the overview."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from tiebreak.admin.advice import for_page
from tiebreak.admin.panels import Suggestion, next_action, panel
from tiebreak.jobs.models import Status
from tiebreak.projects.models import Project
from tiebreak.text import shorten

RECENT_JOBS = 5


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
        shorten(for_page(job.error.partition("\n")[0]), 160),
        reverse("admin:jobs_job_change", args=[job.pk]),
        "See why",
    )
