"""The comparison page: voting, skipping and revising."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from annotations import voting
from annotations.leasing import annotator_for, assignments_of, lease_next
from annotations.models import Annotator, Assignment
from annotations.options import CollectingOptions
from annotations.pages.access import member_of
from annotations.pages.answers import BOTH_BAD, SCALES, answer_given
from annotations.pages.forms import SKIP_REASONS, AssignmentForm, VoteForm
from annotations.pages.progress import progress_of
from annotations.pages.task import task_of
from annotations.rendering import render_text
from tiebreak.errors import BadInput


@never_cache
@login_required
@require_http_methods(["GET", "POST"])
def compare(request: HttpRequest, slug: str) -> HttpResponse:
    annotator = annotator_for(member_of(request, slug))
    if request.method == "POST":
        return _vote(request, annotator)
    assignment, _ = lease_next(annotator)
    return _page(request, annotator, assignment, VoteForm(CollectingOptions.of(annotator.project)))


@never_cache
@login_required
@require_GET
def revise(request: HttpRequest, slug: str) -> HttpResponse:
    """Shows the last vote again. Its form posts to `compare`, where a second answer is a revision."""
    annotator = annotator_for(member_of(request, slug))
    assignment = voting.last_voted(annotator)
    if assignment is None:
        return redirect("pages:compare", slug)
    vote = voting.standing_vote(assignment)
    initial = {"answer": answer_given(vote).value, "confidence": vote.confidence, "reason": vote.reason}
    return _page(request, annotator, assignment, VoteForm(CollectingOptions.of(annotator.project), initial=initial))


@login_required
@require_POST
def skip(request: HttpRequest, slug: str) -> HttpResponse:
    annotator = annotator_for(member_of(request, slug))
    try:
        voting.skip(annotator, _posted_assignment(request, annotator), request.POST.get("reason", ""))
    except BadInput as error:
        messages.error(request, f"Not skipped. {error}")
    else:
        messages.info(request, "Skipped. You will not see that one again.")
    return redirect("pages:compare", slug)


def _vote(request: HttpRequest, annotator: Annotator) -> HttpResponse:
    assignment = _posted_assignment(request, annotator)
    form = VoteForm(CollectingOptions.of(annotator.project), request.POST)
    if not form.is_valid():
        return _page(request, annotator, assignment, form)
    try:
        voting.cast_vote(annotator, assignment, form.vote())
    except BadInput as error:
        messages.error(request, f"Not saved. {error}")
    return redirect("pages:compare", annotator.project.slug)


def _posted_assignment(request: HttpRequest, annotator: Annotator) -> Assignment:
    form = AssignmentForm(request.POST)
    if not form.is_valid():
        raise BadRequest("The form names no assignment.")
    return get_object_or_404(assignments_of(annotator), pk=form.cleaned_data["assignment"])


def _page(request: HttpRequest, annotator: Annotator, assignment: Assignment | None, form: VoteForm) -> HttpResponse:
    project, last = annotator.project, voting.last_voted(annotator)
    context: dict[str, Any] = {
        "project": project,
        "signed_in_as": annotator.name,
        "guidelines": render_text(project.guidelines) if project.guidelines.strip() else "",
        "progress": progress_of(annotator),
        "last_answer": answer_given(voting.standing_vote(last)) if last else None,
        "scale": SCALES[CollectingOptions.of(project).scale],
        "form": form,
    }
    if assignment is None:
        return render(request, "pages/compare/finished.html", context)
    context |= {
        "assignment_id": assignment.pk,
        "task": task_of(assignment),
        "revising": assignment == last,
        "both_bad": BOTH_BAD,
        "skip_reasons": SKIP_REASONS,
        "reason_length": voting.MAX_REASON_LENGTH,
    }
    return render(request, "pages/compare/task.html", context, status=400 if form.errors else 200)
