"""The qualification round's own pages: each answer explained, and the pass. A fail is one of the `endings`."""

from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from annotations import voting
from annotations.checks.qualification import feedback_for, qualification_of
from annotations.leasing import assignments_of
from annotations.models import Assignment
from annotations.options import CheckOptions
from annotations.pages.answers import answer_given
from annotations.pages.frame import Visitor, frame, visitor_of
from annotations.pages.progress import Progress
from annotations.pages.task import task_of
from annotations.rendering import render_text

RIGHT_ANSWERS = {1: "A is better", 0: "Neither is better", -1: "B is better"}


def round_frame(visitor: Visitor) -> dict[str, Any]:
    test = qualification_of(visitor.annotator)
    mark = CheckOptions.of(visitor.annotator.project).qualification_pass
    needed = next((right for right in range(test.total) if right / test.total >= mark), test.total)
    progress = Progress(test.answered, test.total - test.answered)
    return frame(visitor, progress, in_round=True) | {"round": test, "needed": needed}


@never_cache
@login_required
@require_GET
def explain(request: HttpRequest, slug: str) -> HttpResponse:
    """Leases nothing, so the time spent reading is not put down to the next answer."""
    visitor = visitor_of(request, slug)
    assignment = assignments_of(visitor.annotator).filter(state=Assignment.State.VOTED).order_by("-closed").first()
    feedback = feedback_for(assignment) if assignment else None
    if assignment is None or feedback is None:
        return redirect("pages:compare", slug)
    context = {
        "task": task_of(assignment),
        "correct": feedback.correct,
        "given": answer_given(voting.standing_vote(assignment)),
        "right_answer": RIGHT_ANSWERS[feedback.direction],
        "explanation": render_text(feedback.explanation) if feedback.explanation.strip() else "",
    }
    return render(request, "pages/compare/explained.html", round_frame(visitor) | context)


@never_cache
@login_required
@require_GET
def result(request: HttpRequest, slug: str) -> HttpResponse:
    context = round_frame(visitor_of(request, slug))
    if context["round"].state != "passed":
        return redirect("pages:compare", slug)
    return render(request, "pages/compare/passed.html", context)
