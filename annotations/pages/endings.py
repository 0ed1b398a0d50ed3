"""What someone sees when there is no comparison for them, and why."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from annotations.crowds.links import return_url
from annotations.crowds.models import Worker
from annotations.pages.frame import Visitor, frame
from annotations.pages.progress import progress_of
from annotations.pages.qualifying import round_frame


def ending(request: HttpRequest, visitor: Visitor, revisable: dict[str, Any]) -> HttpResponse:
    """`revisable` offers the last vote for revision, where the ending allows it."""
    annotator, worker = visitor.annotator, visitor.worker
    context = round_frame(visitor)
    failed = worker.outcome == Worker.Outcome.SCREENED_OUT if worker else context["round"].state == "failed"
    if failed:
        page = "failed"
    else:
        context = frame(visitor, progress_of(annotator, worker))
        if worker and worker.finished:
            page = "completed"
        elif not annotator.may_vote:
            page = "paused"
        else:
            page, context = "finished", context | revisable
    if worker:
        context |= {"code": worker.code, "return_url": return_url(worker.link, worker.code), "outcome": worker.outcome}
    return render(request, f"pages/compare/{page}.html", context)
