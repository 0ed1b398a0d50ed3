"""Whether this installation can run the trainings that need torch."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings

from tiebreak.extras import TORCH
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import enqueue
from tiebreak.monitoring.checks import Finding, check, fine, warning
from tiebreak.projects.models import Project


def request_training(job: str, project: Project, arguments: dict[str, Any] | None = None) -> Job:
    """Queue a job that needs torch, or refuse at once if it is sure to fail for want of it."""
    # Celery's workers may be on other hosts, and have torch though this one has not. The job checks there.
    if not settings.REDIS_URL:
        TORCH.require()
    return enqueue(job, project, arguments)


@check("training")
def check_torch() -> Iterator[Finding]:
    yield fine("torch is installed.") if TORCH.is_installed else warning(TORCH.problem, TORCH.remedy)
