"""The annotator's pages: their projects, voting, skipping and revising, the qualification round, and the endings."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from annotations import voting
from annotations.crowds import completion
from annotations.crowds.entry import return_url
from annotations.crowds.models import Worker
from annotations.gold.checks import feedback_for
from annotations.gold.questions import ANSWER_LABELS
from annotations.leasing import assignments_of, lease_next, own_assignment
from annotations.models import Annotator, Assignment, Judgment
from annotations.options import CollectingOptions
from annotations.pages.context import (
    Visitor,
    display_name,
    frame,
    memberships_of,
    progress_of,
    round_frame,
    task_of,
    tasks_waiting,
    user_of,
    visitor_of,
)
from annotations.pages.fields import Asked, asked_in
from annotations.pages.forms import SKIP_REASONS, AssignmentForm, VoteForm, answer_given, blank_controls, controls
from annotations.rendering.messages import render_text
from annotations.votes import MAX_REASON_LENGTH, Purpose
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects.models import Member
from tiebreak.submissions.middleware import repeatable
from tiebreak.text import shorten

# Sent by the page's script, which swaps the answer in and so has no use for a redirect's second request.
SWAP_HEADER = "Tiebreak-Swap"
OUTCOME_PAGES = {
    Worker.Outcome.COMPLETED: "compare/completed",
    Worker.Outcome.RAN_DRY: "compare/completed",
    Worker.Outcome.SCREENED_OUT: "compare/failed",
    Worker.Outcome.SUSPENDED: "compare/paused",
    Worker.Outcome.NO_WORK: "crowds/no_work",
    Worker.Outcome.MOSTLY_SKIPPED: "crowds/mostly_skipped",
}


@never_cache
@login_required
def home(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    members = memberships_of(user).order_by("project__name")
    projects = [
        (member.project, progress_of(_annotator_or_unsaved(member), getattr(member, "worker", None)))
        for member in members
    ]
    return render(request, "pages/home.html", {"projects": projects, "signed_in_as": display_name(user)})


def _annotator_or_unsaved(member: Member) -> Annotator:
    """Return a member's annotator. A new one is not saved, or a curator who only looks would become one."""
    known = Annotator.objects.filter(project=member.project)
    record = known.filter(member=member).first() or known.filter(name=member.name).first()
    return record or Annotator(pk=0, project=member.project)


@repeatable
@never_cache
@login_required
@require_http_methods(["GET", "POST"])
def compare(request: HttpRequest, slug: str) -> HttpResponse:
    """Show the next comparison, or take a vote on the one that was shown."""
    visitor = visitor_of(request, slug)
    return _vote(request, visitor) if request.method == "POST" else _next_page(request, visitor)


@never_cache
@login_required
@require_GET
def revise(request: HttpRequest, slug: str) -> HttpResponse:
    """Show the last vote again. Its form posts to `compare`, and names the vote that it replaces."""
    visitor = visitor_of(request, slug)
    last = _revisable(visitor)
    assignment = last.assignment if last else None
    if assignment is None or (vote := voting.standing_vote(assignment)) is None:
        return redirect("pages:compare", slug)
    form = VoteForm.showing(CollectingOptions.of(visitor.annotator.project), asked_in(assignment), vote)
    return _page(request, visitor, assignment, form, replaces=vote.replaces or voting.NO_VOTE)


@repeatable
@login_required
@require_POST
def skip(request: HttpRequest, slug: str) -> HttpResponse:
    visitor = visitor_of(request, slug)
    assignment, reason = _posted(request, visitor.annotator)[0], request.POST.get("reason", "")
    try:
        if visitor.worker:
            completion.skip_task(visitor.worker, assignment, reason)
        else:
            voting.skip(visitor.annotator, assignment, reason)
    except BadInput as error:
        messages.error(request, f"Not skipped. {error}")
    else:
        messages.info(request, "Skipped. You will not see that one again.")
    return redirect("pages:compare", slug)


def _next_page(request: HttpRequest, visitor: Visitor) -> HttpResponse:
    assignment = completion.next_task(visitor.worker) if visitor.worker else lease_next(visitor.annotator)[0]
    if assignment is None:
        return ending(request, visitor, _revisable(visitor))
    return _page(request, visitor, assignment)


def _vote(request: HttpRequest, visitor: Visitor) -> HttpResponse:
    """Store the posted vote and go on to the next comparison, or show this one again with the error."""
    annotator, slug = visitor.annotator, visitor.annotator.project.slug
    assignment, replaces = _posted(request, annotator)
    options, asked = CollectingOptions.of(annotator.project), asked_in(assignment)
    if request.POST.get("shown", asked.shown) != asked.shown:
        # Ranks and edits were for other texts. An untouched box would even pass for a rewrite.
        messages.error(request, "Not saved. A curator has just changed this task, so please look at it again.")
        form = VoteForm(options, asked, initial={name: request.POST.get(name) for name in ("confidence", "reason")})
        return _page(request, visitor, assignment, form, replaces=replaces, status=409)
    form = VoteForm(options, asked, request.POST)
    if not form.is_valid():
        return _page(request, visitor, assignment, form, replaces=replaces, status=400)
    try:
        if visitor.worker:
            completion.vote_within_quota(visitor.worker, assignment, form.vote(replaces))
        else:
            voting.cast_vote(annotator, assignment, form.vote(replaces))
    except voting.StaleVote as stale:
        # Both answers are on the page that comes back, and voting there is a deliberate revision.
        form.add_error(None, _already_voted(stale.standing))
        return _page(request, visitor, assignment, form, replaces=stale.standing.pk, status=409)
    except Conflict as error:
        messages.error(request, f"Not saved. {error}")
        return redirect("pages:compare", slug)
    except BadInput as error:
        form.refuse(error)
        return _page(request, visitor, assignment, form, replaces=replaces, status=400)
    if assignment.purpose == Purpose.QUALIFICATION:
        return redirect("pages:explain", slug)
    return _next_page(request, visitor) if SWAP_HEADER in request.headers else redirect("pages:compare", slug)


def _already_voted(standing: Judgment) -> str:
    reason = f", with the reason “{shorten(standing.reason, 200)}”" if standing.reason else ""
    return f"You have already voted “{answer_given(standing)}” here{reason}. Vote again to replace that."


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


def _page(
    request: HttpRequest,
    visitor: Visitor,
    assignment: Assignment,
    form: VoteForm | None = None,
    *,
    replaces: int = voting.NO_VOTE,
    status: int = 200,
) -> HttpResponse:
    """Render a comparison and its ballot, which is blank unless `form` is given."""
    task, asked = task_of(assignment), form.asked if form else asked_in(assignment)
    if assignment.purpose == Purpose.QUALIFICATION:
        context = round_frame(visitor, task.parts(asked))
    else:
        last, progress = _revisable(visitor), progress_of(visitor.annotator, visitor.worker)
        revising = last is not None and last.answer is not None and last.answer.assignment_id == assignment.pk
        # At the start of a worker's second study, their last vote belongs to the first.
        shown = last if progress.done or revising else None
        context = frame(visitor, progress, task.parts(asked))
        context |= {"last_answer": shown and answer_given(shown), "revising": revising}
    options = CollectingOptions.of(visitor.annotator.project)
    skippable = assignment.purpose != Purpose.QUALIFICATION and not context["revising"]
    if form:
        ballot = controls(options, form, skippable=skippable)
    else:
        # The texts are no part of the controls, and stay out of their cache.
        ballot = blank_controls(options, Asked(asked.criteria, asked.ranked), skippable=skippable)
        form = VoteForm(options, asked) if asked.shown else None
    context |= {
        "controls": ballot,
        "shown": asked.shown,
        "skippable": skippable,
        "assignment_id": assignment.pk,
        "replaces": replaces,
        "task": task,
        "responses": [(side, form.controls_of(side.letter) if form else {}) for side in task.sides],
        "skip_reasons": SKIP_REASONS,
        "reason_length": MAX_REASON_LENGTH,
    }
    return render(request, "pages/compare/task.html", context, status=status)


@never_cache
@login_required
@require_GET
def explain(request: HttpRequest, slug: str) -> HttpResponse:
    """Explain the last qualification answer. It leases nothing, so reading does not count as time on the next."""
    visitor = visitor_of(request, slug)
    assignment = assignments_of(visitor.annotator).filter(state=Assignment.State.VOTED).order_by("-closed").first()
    feedback = feedback_for(assignment) if assignment else None
    if assignment is None or feedback is None:
        return redirect("pages:compare", slug)
    task = task_of(assignment)
    context = {
        "task": task,
        "responses": [(side, {}) for side in task.sides],
        "correct": feedback.correct,
        "given": answer_given(voting.standing_judgments(assignment)[0]),
        "right_answer": ANSWER_LABELS[feedback.direction],
        "explanation": render_text(feedback.explanation) if feedback.explanation.strip() else "",
    }
    return render(request, "pages/compare/explained.html", round_frame(visitor, task.parts(Asked())) | context)


@never_cache
@login_required
@require_GET
def qualified(request: HttpRequest, slug: str) -> HttpResponse:
    """Tell the annotator that they passed the qualification round."""
    context = round_frame(visitor_of(request, slug))
    if context["round"].state != "passed":
        return redirect("pages:compare", slug)
    return render(request, "pages/compare/passed.html", context)


def ending(request: HttpRequest, visitor: Visitor, revisable: Judgment | None = None) -> HttpResponse:
    """Render the page that says why there is no comparison. It offers to revise the vote `revisable`."""
    annotator, worker = visitor.annotator, visitor.worker
    context = round_frame(visitor)
    if worker:
        page = OUTCOME_PAGES[worker.status]
    elif context["round"].state == "failed":
        page = "compare/failed"
    else:
        page = "compare/finished" if annotator.may_vote else "compare/paused"
    if page != "compare/failed":
        progress = progress_of(annotator, worker)
        last_answer = answer_given(revisable) if revisable and progress.done else None
        context = frame(visitor, progress) | {"last_answer": last_answer}
    if worker:
        wanted = tasks_waiting(annotator) > 0
        context |= {
            "outcome": worker.status,
            "code": worker.code,
            "return_url": return_url(worker),
            "others_hold": wanted and not context["progress"].budget_spent,
        }
    return render(request, f"pages/{page}.html", context)
