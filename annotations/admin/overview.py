"""Collecting, as the overview shows it: progress, votes per day, and what to do next."""

from datetime import datetime, time, timedelta
from typing import Any, cast

from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import Count, F, Max, Q, Sum
from django.db.models.functions import TruncDate
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from annotations.changes import REFIT
from annotations.demand import study_progress
from annotations.models import Comparison, Judgment, PreferencePair
from tiebreak.admin.pages import page_url, project_page
from tiebreak.admin.panels import Shortcut, Suggestion, next_action, panel, shortcuts
from tiebreak.errors import BadInput
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.admin.operations import join_as_curator
from tiebreak.projects.models import Project, Role

DAYS = 30

shortcuts.append(Shortcut(40, "Refit", "refresh", "refit", post=True))
shortcuts.append(Shortcut(50, "Vote yourself", "how_to_vote", "vote", post=True))


@project_page("refit/", name="refit")
@require_POST
def refit(request: HttpRequest, project: Project) -> HttpResponse:
    enqueue(REFIT, project)
    messages.success(request, "A refit is queued.")
    return redirect(page_url("index", project))


@project_page("vote/", name="vote")
@require_POST
def vote_yourself(request: HttpRequest, project: Project) -> HttpResponse:
    try:
        join_as_curator(project, cast(User, request.user))
    except BadInput as error:
        messages.error(request, str(error))
        return redirect(page_url("index", project))
    return redirect("pages:compare", project.slug)


@panel("admin/panels/progress.html", order=10, wide=True)
def progress(request: HttpRequest, project: Project) -> dict[str, Any]:
    totals = (
        Judgment.objects.counted(project)
        .filter(project=project)
        .aggregate(
            votes=Sum("count", default=0),
            ties=Sum("count", filter=Q(preference=0), default=0),
            voters=Count("annotator", distinct=True),
        )
    )
    pairs = PreferencePair.objects.filter(project=project).count()
    return {"progress": study_progress(project), "pairs": pairs, **totals}


@panel("admin/panels/votes_per_day.html", order=40)
def votes_per_day(request: HttpRequest, project: Project) -> dict[str, Any]:
    votes, today = Judgment.objects.counted(project), timezone.localdate()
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
    return {
        "days": [(day, counts.get(day, 0)) for day in days],
        "first": days[0],
        "last": last,
        "peak": max(counts.values(), default=0),
        "total": sum(counts.values()),
        "undated": totals["undated"],
    }


@next_action(rank=10)
def import_something(project: Project) -> Suggestion | None:
    if Comparison.objects.filter(project=project).exists() or project.imports.exclude(published=None).exists():
        return None
    text = "Import prompts and responses to compare, or a log of votes to rank."
    return Suggestion("Start with a file.", text, page_url("import", project), "Import a file")


@next_action(rank=60)
def collect_votes(project: Project) -> Suggestion | None:
    waiting = Comparison.objects.filter(project=project, votes__lt=F("wanted")).count()
    if not waiting:
        return None
    title = "1 comparison wants votes." if waiting == 1 else f"{waiting:,} comparisons want votes."
    if not project.guidelines:
        text = "First tell annotators what makes a response better."
        return Suggestion(title, text, page_url("settings", project), "Write guidelines")
    invited = project.members.filter(role=Role.ANNOTATOR, is_active=True).exists()
    text = "More annotators will finish them sooner." if invited else "No annotator has joined yet."
    return Suggestion(title, text, page_url("invite", project), "Invite annotators")


@next_action(rank=90)
def export_results(project: Project) -> Suggestion:
    text = "Export the results, or import more to compare."
    return Suggestion("Every comparison has its votes.", text, page_url("export", project), "Export the results")
