"""Read-only links to a report: making one, and the page that it opens without signing in."""

from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any

from csp.constants import SELF, UNSAFE_INLINE
from csp.decorators import csp_update
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path, reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from learning.compare.collecting import current_names
from learning.compare.engine.page import render_page
from learning.compare.engine.question import Question
from learning.compare.models import ReportLink
from learning.compare.reports import quick_report
from tiebreak.errors import BadInput
from tiebreak.jobs.models import Job
from tiebreak.limits.pages import limit_link
from tiebreak.projects import audit, credentials, text_places
from tiebreak.projects.models import BEING_DELETED, Project

DAYS, MAX_DAYS = 7, 365
RELOAD_SECONDS = 5


def create_link(project: Project, question: Question, *, days: int, texts: bool, actor: str) -> tuple[ReportLink, str]:
    """Create a link, and return it and its secret. A question that cannot be answered raises `BadInput`."""
    question = replace(question, why=True, named=False)
    quick_report(project, question)
    expires = timezone.now() + timedelta(days=days)
    link = ReportLink(project=project, question=asdict(question), shows_texts=texts, expires=expires)
    with transaction.atomic():
        secret = credentials.save_with_new_secret(link)
        audit.record(project, actor, "created report link", link, a=question.a, b=question.b, texts=texts)
    return link, secret


def link_url(secret: str, base_url: str) -> str:
    return credentials.full_url(reverse("report", args=[secret]), base_url)


@never_cache
@require_safe
@limit_link(ReportLink)
def shared_report(request: HttpRequest, secret: str) -> HttpResponse:
    links = ReportLink.objects.exclude(project__slug__startswith=BEING_DELETED).select_related("project")
    link = links.filter(digest=credentials.digest(secret)).first()
    if link is None or not link.works:
        return _notice(request, "This link cannot be used", "It has expired or was revoked. Ask for a new one.", 404)
    a, b = current_names(link.project, link.question["a"], link.question["b"])
    try:
        report = quick_report(link.project, Question(**link.question | {"a": a, "b": b}), may_refit=False)
    except BadInput:
        # The cause would list the known values, which may be annotators' names.
        return _notice(request, "This report cannot be made", "Its votes have changed. Ask for a new link.", 410)
    if isinstance(report, Job):
        response = _notice(request, "The report is being worked out", "This page reloads until it is ready.", 202)
        response["Refresh"] = str(RELOAD_SECONDS)
        return response
    if not link.shows_texts:
        report["why"] = {**report["why"], "losses": [], "leads": []}
    return HttpResponse(render_page(report, link.project.name), headers={"Referrer-Policy": "no-referrer"})


def _notice(request: HttpRequest, heading: str, text: str, status: int) -> HttpResponse:
    return render(request, "pages/notice.html", {"heading": heading, "text": text}, status=status)


# The report's style is inline, and its own policy forbids all else.
_with_inline_style: Callable[[Any], Any] = csp_update({"style-src": [SELF, UNSAFE_INLINE]})
urlpatterns = [path("report/<str:secret>/", _with_inline_style(shared_report), name="report")]
text_places.register(text_places.Place(ReportLink, "report links", remarks=["question"], quotes_names=True))
