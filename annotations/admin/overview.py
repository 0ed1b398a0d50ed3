"""This app's part of a project's overview: progress, votes per day, shortcuts and the suggested next step."""

from datetime import date
from typing import Any, cast

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from annotations import totals
from annotations.changes import REFIT
from annotations.models import Comparison
from annotations.models.comparisons import WANTS_VOTES
from tiebreak.admin.base import capped_count
from tiebreak.admin.current import page_url
from tiebreak.admin.pages import Shortcut, Suggestion, next_action, panel, project_page, shortcuts, showing_refusal
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.members import join_as_curator
from tiebreak.projects.models import Project, Role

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
    with showing_refusal(request):
        join_as_curator(project, cast(User, request.user))
        return redirect("pages:compare", project.slug)
    return redirect(page_url("index", project))


@panel("admin/panels/totals.html", order=9, wide=True)
def age_of_totals(request: HttpRequest, project: Project) -> dict[str, Any] | None:
    return {"summed": totals.keep_fresh(project)} if totals.is_large(project) else None


@panel("admin/panels/progress.html", order=10, wide=True)
def progress(request: HttpRequest, project: Project) -> dict[str, Any] | None:
    return totals.recent(totals.collected, project)


@panel("admin/panels/votes_per_day.html", order=40)
def votes_per_day(request: HttpRequest, project: Project) -> dict[str, Any] | None:
    if (found := totals.recent(totals.per_day, project)) is None:
        return None
    days = [(date.fromisoformat(day), count) for day, count in found["days"]]
    counts = [count for _, count in days]
    return found | {"days": days, "first": days[0][0], "last": days[-1][0], "peak": max(counts), "total": sum(counts)}


@next_action(rank=10)
def import_something(project: Project) -> Suggestion | None:
    if Comparison.objects.filter(project=project).exists() or project.imports.exclude(published=None).exists():
        return None
    text = "Import prompts and responses to compare, or a log of votes to rank."
    return Suggestion("Start with a file.", text, page_url("import", project), "Import a file")


@next_action(rank=60)
def collect_votes(project: Project) -> Suggestion | None:
    waiting = capped_count(Comparison.objects.filter(WANTS_VOTES, project=project))
    if waiting == "0":
        return None
    title = "1 comparison wants votes." if waiting == "1" else f"{waiting} comparisons want votes."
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
