"""Reports that a job works out, because a web request must not read all of a large project's votes."""

from collections.abc import Callable
from typing import Any

from annotations.changes import data_revision
from learning.ranking.models import latest_fit
from tiebreak.errors import BadInput
from tiebreak.jobs.models import ACTIVE, Job, Status, job_key
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project


def answer_by_job(project: Project, kind: str, query: dict[str, Any]) -> dict[str, Any] | Job:
    """Return the report that a job of this kind made, with `stale`, or else the job that will make it.

    The job finds `query` in its arguments, and runs in `keeping_refusal`. Its answer serves until the next full refit.
    """
    fit = latest_fit(project)
    arguments = {"query": query, "revision": fit.revision if fit else ""}
    same = project.jobs.filter(kind=kind, key=job_key(kind, project.pk, arguments))
    job = same.filter(status__in=[*ACTIVE, Status.SUCCEEDED]).order_by("pk").last()
    if job is None or job.status != Status.SUCCEEDED:
        return job or enqueue(kind, project, arguments)
    result = job.result or {}
    if "refused" in result:
        raise BadInput(result["refused"], field=result["field"])
    return {**result, "stale": fit is None or fit.revision != data_revision(project)}


def keeping_refusal(report: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return the report, or its refusal as a job's result, so that asking again does not read all the votes again."""
    try:
        return report()
    except BadInput as error:
        return {"refused": str(error), "field": error.field}
