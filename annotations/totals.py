"""Totals over a whole project, for the overview. A page computes a small project's, and a job a large one's."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime, time, timedelta
from typing import Any

from django.db.models import Count, Max, Q, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from annotations import ledger
from annotations.demand import study_progress
from annotations.models import Comparison, Judgment, PreferencePair
from tiebreak.jobs import queue
from tiebreak.jobs.models import ACTIVE, Job, Status
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.projects.models import Project

JOB = "totals"
# With more votes or comparisons than this, reading them all is too slow for a request, and is left to a job.
LARGE_PROJECT_ROWS = 20_000
# A large project's totals are computed again when someone looks at them and they are older than this.
KEPT_FOR = timedelta(minutes=5)
DAYS = 30

Total = Callable[[Project], dict[str, Any]]
_totals: dict[str, Total] = {}


def total(function: Total) -> Total:
    """Register a function that computes a total of a project, as JSON."""
    _totals[function.__name__] = function
    return function


def has_many_votes(project: Project) -> bool:
    return Judgment.objects.filter(project=project)[LARGE_PROJECT_ROWS:].exists()


def is_large(project: Project) -> bool:
    return has_many_votes(project) or Comparison.objects.filter(project=project)[LARGE_PROJECT_ROWS:].exists()


def recent(function: Total, project: Project) -> dict[str, Any] | None:
    """Return the total, or None while a job is still computing it for a large project."""
    if not is_large(project):
        return function(project)
    last = _last_run(project)
    return (last.result or {}).get(function.__name__) if last else None


def keep_fresh(project: Project) -> datetime | None:
    """Queue the job if the totals are missing or old. Returns the time at which they were last computed."""
    last = _last_run(project)
    summed = last.started if last else None
    due = summed is None or timezone.now() - summed > KEPT_FOR
    if due and not project.jobs.filter(kind=JOB, status__in=ACTIVE).exists():
        enqueue(JOB, project)
    return summed


def run_totals(job: JobContext) -> dict[str, Any]:
    results = {}
    for done, (name, function) in enumerate(_totals.items()):
        job.progress(done, len(_totals), "Counting")
        results[name] = function(job.project)
    return results


queue.register(JOB, run_totals, label="Totals")


def _last_run(project: Project) -> Job | None:
    return project.jobs.filter(kind=JOB, status=Status.SUCCEEDED).order_by("-created").first()


@total
def collected(project: Project) -> dict[str, Any]:
    """Count the votes, ties, voters and pairs, and how far the study has come."""
    progress = study_progress(project)
    votes = ledger.counted(project).aggregate(
        votes=Sum("count", default=0),
        ties=Sum("count", filter=Q(preference=0), default=0),
        voters=Count("annotator", distinct=True),
    )
    pairs = PreferencePair.objects.filter(project=project).count()
    textless = pairs > 0 and not PreferencePair.objects.filter(project=project, chosen__has_text=True).exists()
    return {"progress": asdict(progress) | {"percent": progress.percent}, "pairs": pairs, "textless": textless, **votes}


@total
def per_day(project: Project) -> dict[str, Any]:
    """Count the votes on each of `DAYS` days, and those with no date."""
    votes, today = ledger.counted(project), timezone.localdate()
    totals = votes.aggregate(
        latest=Max("time", filter=Q(time__lte=timezone.now())), undated=Sum("count", filter=Q(time=None), default=0)
    )
    latest = timezone.localdate(totals["latest"]) if totals["latest"] else today
    # An old log is shown as of its last vote.
    last = today if (today - latest).days < DAYS or latest.year < 1970 else latest
    days = [last - timedelta(days=back) for back in reversed(range(DAYS))]
    start, end = (timezone.make_aware(datetime.combine(*edge)) for edge in ((days[0], time.min), (last, time.max)))
    by_day = votes.filter(time__range=(start, end)).annotate(day=TruncDate("time")).values_list("day")
    counts = dict(by_day.annotate(total=Sum("count")))
    return {"days": [(day.isoformat(), counts.get(day, 0)) for day in days], "undated": totals["undated"]}
