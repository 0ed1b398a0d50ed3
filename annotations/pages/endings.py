"""What someone sees when there is no comparison for them, and why."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from annotations.crowds.links import return_url
from annotations.crowds.models import Worker
from annotations.pages.frame import Visitor, frame
from annotations.pages.progress import progress_of
from annotations.pages.qualifying import round_frame
from annotations.queue import unseen_by

WORKERS_PAGES = {
    Worker.Outcome.COMPLETED: "compare/completed",
    Worker.Outcome.RAN_DRY: "compare/completed",
    Worker.Outcome.SCREENED_OUT: "compare/failed",
    Worker.Outcome.SUSPENDED: "compare/paused",
    Worker.Outcome.NO_WORK: "crowds/no_work",
    Worker.Outcome.MOSTLY_SKIPPED: "crowds/mostly_skipped",
}


def ending(request: HttpRequest, visitor: Visitor, revisable: dict[str, Any]) -> HttpResponse:
    """Render the reason why there is no comparison. `revisable` offers the last vote for revision."""
    annotator, worker = visitor.annotator, visitor.worker
    context = round_frame(visitor)
    if worker:
        page = WORKERS_PAGES[worker.status]
    elif context["round"].state == "failed":
        page = "compare/failed"
    else:
        page = "compare/finished" if annotator.may_vote else "compare/paused"
    if page != "compare/failed":
        progress = progress_of(annotator, worker)
        context = frame(visitor, progress) | (revisable if progress.done else {})
    if worker:
        wanted = unseen_by(annotator.project_id, annotator.pk).exists()
        context |= {
            "outcome": worker.status,
            "code": worker.code,
            "return_url": return_url(worker),
            "others_hold": wanted and not context["progress"].budget_spent,
        }
    return render(request, f"pages/{page}.html", context)
