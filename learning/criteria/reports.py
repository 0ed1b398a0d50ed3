"""The report on a project's criteria: who leads on each, how far people agree, and which explain the overall vote."""

from typing import Any

from annotations.totals import has_many_votes
from learning.ranking.answers import answer_by_job
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.text import percent

REPORT = "criteria"
COLUMNS = ("Votes", "Leader", "Agreement", "Alpha", "Same side as overall", "Explains")
KEY = (
    "Agreement is how often two people give one comparison the same answer, and alpha is that beyond chance. "
    "Explains is the criterion's share of the variance of the overall vote."
)


def current_report(project: Project, progress: Progress = silent) -> dict[str, Any]:
    """Report on all the votes so far, however long that takes."""
    # Imported here, so that a process that only serves forms never loads scipy.
    from learning.criteria.figures import work_out_report

    return work_out_report(project, progress)


def quick_report(project: Project) -> dict[str, Any] | Job:
    """Answer a web request without reading a large project's votes: with the report, or the job that will make it."""
    return answer_by_job(project, REPORT, {}) if has_many_votes(project) else current_report(project)


def run_report(job: JobContext) -> dict[str, Any]:
    return current_report(job.project, job.progress)


def cells(row: dict[str, Any]) -> list[str]:
    """Return `COLUMNS` for a criterion."""
    leaders = row["leaders"]
    return [
        f"{row['votes']:,}",
        f"{leaders[0]}, not clearly" if leaders[1:] else "".join(leaders) or "–",
        percent(row["agreement"]),
        "–" if row["alpha"] is None else f"{row['alpha']:.2f}",
        percent(row["with_overall"]),
        percent(row["explains"]),
    ]


queue.register(REPORT, run_report, label="Report on the criteria", shared=True)
