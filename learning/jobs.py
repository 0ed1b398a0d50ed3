"""When learning runs. The mathematics is imported inside each job, so that other processes start without it."""

from typing import Any

from annotations.changes import REFIT
from annotations.finishing import finish_is_awaited
from annotations.models import Judgment
from learning.ranking.models import Tally
from learning.ranking.options import FULL_BATCH, MINI_BATCH, RankingOptions
from learning.ranking.query import Query
from tiebreak.errors import BadInput
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

UPDATE, REPORT = "update_ranking", "leaderboard"
# Votes that arrive within this time share one update.
UPDATE_DELAY_SECONDS = 1
# With more judgments than this, a full refit is too dear to run for each vote or request.
SMALL_PROJECT = 20_000
# A large project's next refit waits this many times as long as its last one took.
REST = 10


def is_large(project: Project) -> bool:
    return Judgment.objects.filter(project=project)[SMALL_PROJECT:].exists()


def update_after_vote(project: Project, **signal: Any) -> None:
    options = RankingOptions.of(project)
    if options.update_mode != FULL_BATCH:
        enqueue(UPDATE, project, delay=UPDATE_DELAY_SECONDS)
    elif options.refit_minutes:
        enqueue(REFIT, project, delay=60 * options.refit_minutes)


def run_update(job: JobContext) -> dict[str, Any]:
    """Once a batch is full, refit a small project. Update a large one, and book its next refit."""
    project, options = job.project, RankingOptions.of(job.project)
    # A study's last votes may never fill a batch.
    if finish_is_awaited(project):
        return run_refit(job)
    last = Tally.objects.filter(project=project).values("last_vote", "refit_seconds").first()
    if options.update_mode == MINI_BATCH:
        new = Judgment.objects.filter(project=project, pk__gt=last["last_vote"] if last else 0)
        if (waiting := new[: options.batch_votes].count()) < options.batch_votes:
            return {"waiting": waiting}
    if last is None or not is_large(project):
        return run_refit(job)
    from learning.ranking.updating import update_ranking

    enqueue(REFIT, project, delay=REST * last["refit_seconds"])
    return {"added": update_ranking(job)}


def run_refit(job: JobContext) -> dict[str, Any]:
    from learning.refit import refit

    return refit(job, if_stale=bool(job.arguments.get("if_stale")))


def run_report(job: JobContext) -> dict[str, Any]:
    from learning.ranking.current import current_report

    try:
        return current_report(job.project, Query(**job.arguments["query"]), job.progress)
    except BadInput as error:
        # Kept like any other answer, so that asking again does not read all the votes again.
        return {"refused": str(error), "field": error.field}
