"""When learning runs. The mathematics is imported inside each job, so that other processes start without it."""

from typing import Any

from annotations.changes import REFIT
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

# Votes that arrive within this time share one refit.
REFIT_DELAY_SECONDS = 1


def refit_after_vote(project: Project, **signal: Any) -> None:
    enqueue(REFIT, project, delay=REFIT_DELAY_SECONDS)


def run_refit(job: JobContext) -> dict[str, Any]:
    from learning.refit import refit

    return refit(job, if_stale=bool(job.arguments.get("if_stale")))
