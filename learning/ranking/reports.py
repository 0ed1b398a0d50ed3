"""Leaderboards for the command, the API and the admin, read from the last refit or worked out on demand."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime, time
from typing import Any

from annotations.changes import data_revision
from annotations.criteria import CRITERION_HELP
from annotations.questions import find_criterion
from annotations.slices import BY_HELP, MAX_FILTERS, WHERE_HELP, may_name_people, parse_where
from annotations.totals import has_many_votes
from annotations.vocabulary import CATEGORIES
from learning.plots.charts import MAX_MODELS
from learning.ranking.answers import answer_by_job, keeping_refusal
from learning.ranking.models import Fit, Tally, current_fit, latest_fit, newest_tally
from learning.stats.ranking.standings import WITH_JUDGES_HELP
from tiebreak.errors import BadInput
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext
from tiebreak.progress import Progress, silent
from tiebreak.projects import text_places
from tiebreak.projects.models import Project
from tiebreak.text import shorten

REPORT = "leaderboard"
# Services may read the jobs of the first kind, but no annotator's name.
NAMING_REPORT = "annotator-leaderboard"
NAMES_LISTED = 20
# The columns of a fit that quote the names that models had at the time, so that an erasure must reach them.
QUOTING_COLUMNS = ["leaderboard", "plain_leaderboard", "ratings"]
HELP = {
    "plain": "Count every vote alike, and ties as half wins.",
    "style_control": "Discount length, lists, headers and bold.",
    "with_judges": WITH_JUDGES_HELP,
    "criterion": CRITERION_HELP,
    "category": "Use only this category's votes.",
    "where": WHERE_HELP,
    "by": BY_HELP,
    "since": "Use only votes from this day (YYYY-MM-DD, in UTC) or ISO time on.",
    "until": "Use only votes up to and including this day or time.",
    "win_rates": "Add the leading models' win rates against each other.",
}


@dataclass(frozen=True)
class Query:
    """What is asked of a leaderboard."""

    plain: bool = False
    style_control: bool = False
    with_judges: bool = False
    criterion: str = ""
    category: str = ""
    # Each is FIELD=VALUE.
    where: Sequence[str] = ()
    by: Sequence[str] = ()
    since: str = ""
    until: str = ""
    # Two models to set head to head.
    a: str = ""
    b: str = ""
    win_rates: bool = False

    def __post_init__(self) -> None:
        parse_where(self.where)
        if len(self.by) > MAX_FILTERS:
            raise BadInput(f"Split by at most {MAX_FILTERS} fields.", field="by")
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
    def names_annotators(self) -> bool:
        return may_name_people((*parse_where(self.where), *self.by))

    @property
    def is_stored(self) -> bool:
        """Tell whether a refit stores all that this asks for."""
        narrowed = self.style_control or self.category or self.where or self.by or self.since or self.until
        return not (narrowed or self.criterion or self.with_judges or self.a or (self.plain and self.win_rates))


def current_report(project: Project, query: Query, progress: Progress = silent) -> dict[str, Any]:
    """Return a `Leaderboard` of all votes so far, with `stale`, `slices`, `matchup` and `win_rates`, at any cost."""
    CATEGORIES.check(project, query.category, field="category")
    query = replace(query, criterion=find_criterion(project, query.criterion))
    if query.is_stored and (fit := current_fit(project)) and (report := _stored_report(fit, query, stale=False)):
        return report
    # Imported here, so that a process that only serves forms never loads scipy.
    from learning.ranking.slices import rank_slice

    period = query.period if query.since or query.until else None
    versus = (query.a, query.b) if query.a else ()
    asked = {
        name: getattr(query, name)
        for name in ("criterion", "category", "where", "by", "plain", "style_control", "with_judges")
    }
    ranking, board, slices = rank_slice(project, progress, period=period, versus=versus, **asked)
    report, names = {**board, "stale": False}, [model["name"] for model in board["models"]]
    if query.criterion:
        report["criterion"] = query.criterion
    if query.by:
        report["slices"] = slices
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
    query = replace(query, criterion=find_criterion(project, query.criterion))
    fit = latest_fit(project)
    stale = fit is None or fit.revision != data_revision(project)
    if fit and query.is_stored and (report := _stored_report(fit, query, stale=stale)):
        return report
    if (
        fit
        and query.a
        and not (query.with_judges or query.criterion)
        and (unknown := {query.a, query.b} - {one["name"] for one in fit.plain_leaderboard["models"]})
    ):
        raise BadInput(f"No model {min(unknown)!r} is on the leaderboard.", field="a" if query.a in unknown else "b")
    return answer_by_job(project, NAMING_REPORT if query.names_annotators else REPORT, asdict(query))


def run_report(job: JobContext) -> dict[str, Any]:
    return keeping_refusal(lambda: current_report(job.project, Query(**job.arguments["query"]), job.progress))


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
queue.register(NAMING_REPORT, run_report, label="Leaderboard by annotator")
text_places.register(
    text_places.Place(Fit, "earlier rankings", remarks=QUOTING_COLUMNS, theirs=["ratings"], quotes_names=True),
    text_places.Place(Tally, "running totals", remarks=["leaderboard", "win_rates", "names"], quotes_names=True),
)
