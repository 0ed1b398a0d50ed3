"""Leaderboards for the command, the API and the admin, read from the last refit or worked out on demand."""

from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time
from typing import Any

from annotations.changes import data_revision
from annotations.totals import has_many_votes
from annotations.vocabulary import CATEGORIES
from learning.plots.charts import MAX_MODELS
from learning.ranking.models import Fit, Tally, current_fit, latest_fit, newest_tally
from tiebreak.errors import BadInput
from tiebreak.jobs import queue
from tiebreak.jobs.models import ACTIVE, Job, Status, job_key
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.progress import Progress, silent
from tiebreak.projects import text_places
from tiebreak.projects.models import Project
from tiebreak.text import shorten

REPORT = "leaderboard"
NAMES_LISTED = 20
# The columns of a fit that quote the names that models had at the time, so that an erasure must reach them.
QUOTING_COLUMNS = ["leaderboard", "plain_leaderboard", "ratings"]
HELP = {
    "plain": "Count every vote alike, and ties as half wins.",
    "style_control": "Discount length, lists, headers and bold.",
    "category": "Use only this category's votes.",
    "since": "Use only votes from this day (YYYY-MM-DD, in UTC) or ISO time on.",
    "until": "Use only votes up to and including this day or time.",
    "win_rates": "Add the leading models' win rates against each other.",
}


@dataclass(frozen=True)
class Query:
    """What is asked of a leaderboard."""

    plain: bool = False
    style_control: bool = False
    category: str = ""
    since: str = ""
    until: str = ""
    # Two models to set head to head.
    a: str = ""
    b: str = ""
    win_rates: bool = False

    def __post_init__(self) -> None:
        start, end = self.period
        if start > end:
            raise BadInput(f"since ({self.since}) is after until ({self.until}).", field="since")
        if bool(self.a) != bool(self.b) or (self.a and self.a == self.b):
            raise BadInput("Name two different models to set head to head.", field="b")

    @property
    def period(self) -> tuple[float, float]:
        """Return the start and the end in seconds since 1970. Both are included."""
        return (
            _moment(self.since, "since", time.min) if self.since else float("-inf"),
            _moment(self.until, "until", time.max) if self.until else float("inf"),
        )

    @property
    def is_stored(self) -> bool:
        """Tell whether a refit stores all that this asks for."""
        narrowed = self.style_control or self.category or self.since or self.until
        return not (narrowed or self.a or (self.plain and self.win_rates))


def current_report(project: Project, query: Query, progress: Progress = silent) -> dict[str, Any]:
    """Return a `Leaderboard` of all votes so far, with `stale`, `matchup` and `win_rates`, however long it takes."""
    CATEGORIES.check(project, query.category, field="category")
    if query.is_stored and (fit := current_fit(project)) and (report := _stored_report(fit, query, stale=False)):
        return report
    # Imported here, so that a process that only serves forms never loads scipy.
    from learning.ranking.slices import rank_slice

    period = query.period if query.since or query.until else None
    ranking, board = rank_slice(
        project, query.category, period, progress, plain=query.plain, style_control=query.style_control
    )
    report, names = {**board, "stale": False}, [model["name"] for model in board["models"]]
    if query.a and names:
        for field, name in (("a", query.a), ("b", query.b)):
            if name not in names:
                listed = ", ".join(names[:NAMES_LISTED]) + (", …" if names[NAMES_LISTED:] else "")
                raise BadInput(f"No model {shorten(name)!r} is on this leaderboard: {listed}.", field=field)
        report["matchup"] = ranking.matchup(query.a, query.b)
    if query.win_rates and names:
        report["win_rates"] = ranking.win_rates(MAX_MODELS)
    return report


def quick_report(project: Project, query: Query) -> dict[str, Any] | Job:
    """Answer a web request without reading a large project's votes: with a report, or the job that will make it."""
    if not has_many_votes(project):
        return current_report(project, query)
    CATEGORIES.check(project, query.category, field="category")
    fit = latest_fit(project)
    stale = fit is None or fit.revision != data_revision(project)
    if fit and query.is_stored and (report := _stored_report(fit, query, stale=stale)):
        return report
    # A job's answer serves until the next full refit.
    arguments = {"query": asdict(query), "revision": fit.revision if fit else ""}
    same = project.jobs.filter(kind=REPORT, key=job_key(REPORT, project.pk, arguments))
    job = same.filter(status__in=[*ACTIVE, Status.SUCCEEDED]).order_by("pk").last()
    if job and job.status == Status.SUCCEEDED:
        result = job.result or {}
        if "refused" in result:
            raise BadInput(result["refused"], field=result["field"])
        return {**result, "stale": stale}
    if fit and query.a and (unknown := {query.a, query.b} - {one["name"] for one in fit.plain_leaderboard["models"]}):
        raise BadInput(f"No model {min(unknown)!r} is on the leaderboard.", field="a" if query.a in unknown else "b")
    return job or enqueue(REPORT, project, arguments)


def run_report(job: JobContext) -> dict[str, Any]:
    try:
        return current_report(job.project, Query(**job.arguments["query"]), job.progress)
    except BadInput as error:
        # Kept like any other answer, so that asking again does not read all the votes again.
        return {"refused": str(error), "field": error.field}


def _stored_report(fit: Fit, query: Query, *, stale: bool) -> dict[str, Any] | None:
    """Answer from the latest `fit` or, if that is `stale`, from the incremental updates since."""
    if (tally := newest_tally(fit.project)) is None:
        return None
    board = fit.plain_leaderboard if query.plain else tally.leaderboard if stale else fit.leaderboard
    rates = {"win_rates": tally.win_rates} if query.win_rates and board["models"] else {}
    return {**board, "stale": stale, **rates}


def _moment(text: str, field: str, time_of_day: time) -> float:
    try:
        try:
            moment = datetime.combine(date.fromisoformat(text), time_of_day)
        except ValueError:
            moment = datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(f"{field}={shorten(text)}: give a day as YYYY-MM-DD, or an ISO time.", field=field) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


queue.register(REPORT, run_report, label="Leaderboard", shared=True)
text_places.register(
    text_places.Place(Fit, "earlier rankings", remarks=QUOTING_COLUMNS, theirs=["ratings"], quotes_names=True),
    text_places.Place(Tally, "running totals", remarks=["leaderboard", "win_rates", "names"], quotes_names=True),
)
