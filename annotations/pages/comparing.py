"""The comparison page: voting, skipping and revising."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from annotations import voting
from annotations.crowds import working
from annotations.leasing import lease_next, own_assignment
from annotations.models import Annotator, Assignment, Judgment
from annotations.options import CollectingOptions
from annotations.pages.answers import answer_given
from annotations.pages.ballot import blank_controls, controls
from annotations.pages.endings import ending
from annotations.pages.forms import SKIP_REASONS, AssignmentForm, VoteForm
from annotations.pages.frame import Visitor, frame, visitor_of
from annotations.pages.progress import progress_of
from annotations.pages.qualifying import round_frame
from annotations.pages.task import task_of
from annotations.votes import Purpose
from tiebreak.errors import BadInput
from tiebreak.submissions.middleware import repeatable
from tiebreak.text import shorten

# Sent by the page's script, which swaps the answer in and so has no use for a redirect's second request.
SWAP_HEADER = "Tiebreak-Swap"


@repeatable
@never_cache
@login_required
@require_http_methods(["GET", "POST"])
def compare(request: HttpRequest, slug: str) -> HttpResponse:
    visitor = visitor_of(request, slug)
    return _vote(request, visitor) if request.method == "POST" else _next_page(request, visitor)


@never_cache
@login_required
@require_GET
def revise(request: HttpRequest, slug: str) -> HttpResponse:
    """Shows the last vote again. Its form posts to `compare`, and names the vote that it replaces."""
    visitor = visitor_of(request, slug)
    vote = _revisable(visitor)
    if vote is None or vote.assignment is None:
        return redirect("pages:compare", slug)
    initial = {"answer": answer_given(vote).value, "confidence": vote.confidence, "reason": vote.reason}
    form = VoteForm(CollectingOptions.of(visitor.annotator.project), initial=initial)
    return _page(request, visitor, vote.assignment, form, replaces=vote.pk)


@repeatable
@login_required
@require_POST
def skip(request: HttpRequest, slug: str) -> HttpResponse:
    visitor = visitor_of(request, slug)
    assignment, reason = _posted(request, visitor.annotator)[0], request.POST.get("reason", "")
    try:
        if visitor.worker:
            working.skip_task(visitor.worker, assignment, reason)
        else:
            voting.skip(visitor.annotator, assignment, reason)
    except BadInput as error:
        messages.error(request, f"Not skipped. {error}")
    else:
        messages.info(request, "Skipped. You will not see that one again.")
    return redirect("pages:compare", slug)


def _next_page(request: HttpRequest, visitor: Visitor) -> HttpResponse:
    assignment = working.next_task(visitor.worker) if visitor.worker else lease_next(visitor.annotator)[0]
    if assignment is None:
        return ending(request, visitor, _last_answer(_revisable(visitor)))
    return _page(request, visitor, assignment)


def _vote(request: HttpRequest, visitor: Visitor) -> HttpResponse:
    annotator, slug = visitor.annotator, visitor.annotator.project.slug
    assignment, replaces = _posted(request, annotator)
    form = VoteForm(CollectingOptions.of(annotator.project), request.POST)
    if not form.is_valid():
        return _page(request, visitor, assignment, form, replaces=replaces, status=400)
    try:
        if visitor.worker:
            working.vote_within_quota(visitor.worker, assignment, form.vote(replaces))
        else:
            voting.cast_vote(annotator, assignment, form.vote(replaces))
    except voting.StaleVote as stale:
        # Both answers are on the page that comes back, and voting there is a deliberate revision.
        form.add_error(None, _already_voted(stale.standing))
        return _page(request, visitor, assignment, form, replaces=stale.standing.pk, status=409)
    except BadInput as error:
        messages.error(request, f"Not saved. {error}")
        return redirect("pages:compare", slug)
    if assignment.purpose == Purpose.QUALIFICATION:
        return redirect("pages:explain", slug)
    return _next_page(request, visitor) if SWAP_HEADER in request.headers else redirect("pages:compare", slug)


def _already_voted(standing: Judgment) -> str:
    reason = f", with the reason “{shorten(standing.reason, 200)}”" if standing.reason else ""
    return f"You have already voted “{answer_given(standing).label}” here{reason}. Vote again to replace that."


def _posted(request: HttpRequest, annotator: Annotator) -> tuple[Assignment, int]:
    """Return the assignment that was on the screen, and the id of the vote that was shown with it."""
    form = AssignmentForm(request.POST)
    if not form.is_valid():
        raise BadRequest("The form names no assignment.")
    if (assignment := own_assignment(annotator, form.cleaned_data["assignment"])) is None:
        raise Http404
    return assignment, form.cleaned_data["replaces"]


def _revisable(visitor: Visitor) -> Judgment | None:
    return voting.revisable_vote(visitor.annotator) if visitor.annotator.may_vote else None


def _last_answer(last: Judgment | None) -> dict[str, Any]:
    return {"last_answer": answer_given(last) if last else None}


def _page(
    request: HttpRequest,
    visitor: Visitor,
    assignment: Assignment,
    form: VoteForm | None = None,
    *,
    replaces: int = voting.NO_VOTE,
    status: int = 200,
) -> HttpResponse:
    if assignment.purpose == Purpose.QUALIFICATION:
        context = round_frame(visitor)
    else:
        last, progress = _revisable(visitor), progress_of(visitor.annotator, visitor.worker)
        revising = last is not None and last.assignment_id == assignment.pk
        # At the start of a worker's second study, their last vote belongs to the first.
        shown = last if progress.done or revising else None
        context = frame(visitor, progress) | _last_answer(shown) | {"revising": revising}
    options = CollectingOptions.of(visitor.annotator.project)
    skippable = assignment.purpose != Purpose.QUALIFICATION and not context["revising"]
    drawn = controls(options, form, skippable=skippable) if form else blank_controls(options, skippable=skippable)
    context |= {
        "controls": drawn,
        "skippable": skippable,
        "assignment_id": assignment.pk,
        "replaces": replaces,
        "task": task_of(assignment),
        "skip_reasons": SKIP_REASONS,
        "reason_length": voting.MAX_REASON_LENGTH,
    }
    return render(request, "pages/compare/task.html", context, status=status)
