"""Leaderboards for web requests, which must not read a large project's votes."""

from dataclasses import asdict
from typing import Any

from annotations.changes import data_revision
from annotations.vocabulary import CATEGORIES
from learning import jobs
from learning.ranking.history import latest_fit
from learning.ranking.models import Fit, Tally
from learning.ranking.query import Query
from tiebreak.errors import BadInput
from tiebreak.jobs.keys import job_key
from tiebreak.jobs.models import ACTIVE, Job, Status
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project


def newest_tally(project: Project) -> Tally | None:
    return Tally.objects.filter(project=project).defer("totals", "names").first()


def stored_report(fit: Fit, query: Query, *, stale: bool) -> dict[str, Any] | None:
    """`fit` is the latest. If it is stale, incremental updates may have got further."""
    if (tally := newest_tally(fit.project)) is None:
        return None
    board = fit.plain_leaderboard if query.plain else tally.leaderboard if stale else fit.leaderboard
    rates = {"win_rates": tally.win_rates} if query.win_rates and board["models"] else {}
    return {**board, "stale": stale, **rates}


def quick_report(project: Project, query: Query) -> dict[str, Any] | Job:
    """A small project's is worked out at once. A large one's is what is stored, or else the job that will make it."""
    if not jobs.is_large(project):
        # Imported here, so that a process that only serves forms never loads scipy.
        from learning.ranking.current import current_report

        return current_report(project, query)
    CATEGORIES.check(project, query.category, field="category")
    fit = latest_fit(project)
    stale = fit is None or fit.revision != data_revision(project)
    if fit and query.is_stored and (report := stored_report(fit, query, stale=stale)):
        return report
    # A job's answer serves until the next full refit.
    arguments = {"query": asdict(query), "revision": fit.revision if fit else ""}
    same = project.jobs.filter(kind=jobs.REPORT, key=job_key(jobs.REPORT, project.pk, arguments))
    job = same.filter(status__in=[*ACTIVE, Status.SUCCEEDED]).order_by("pk").last()
    if job and job.status == Status.SUCCEEDED:
        result = job.result or {}
        if "refused" in result:
            raise BadInput(result["refused"], field=result["field"])
        return {**result, "stale": stale}
    if fit and query.a and (unknown := {query.a, query.b} - {one["name"] for one in fit.plain_leaderboard["models"]}):
        raise BadInput(f"No model {min(unknown)!r} is on the leaderboard.", field="a" if query.a in unknown else "b")
    return job or enqueue(jobs.REPORT, project, arguments)
