"""What the annotators' templates are given: who is visiting, their progress, and the comparison to show.

Templates get no model of a comparison, so they cannot leak a model's name or another's vote.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

from django.contrib.auth.models import User
from django.db.models import OuterRef, QuerySet
from django.http import Http404, HttpRequest
from django.utils.safestring import SafeString

from annotations.blinding import shown_messages
from annotations.budget import votes_left
from annotations.crowds.completion import towards_quota
from annotations.crowds.models import Worker
from annotations.gold.checks import qualification_of
from annotations.leasing import annotator_for, unseen_by
from annotations.models import Annotator, Assignment, Comparison, Judgment
from annotations.models.comparisons import WANTS_VOTES, in_focus
from annotations.options import CheckOptions, CollectingOptions, TaskOptions
from annotations.pages.fields import LETTERS, Asked
from annotations.pages.forms import keymap
from annotations.ranking_tasks import tasks_left
from annotations.rendering.cpu_limit import Budget
from annotations.rendering.diff import word_diff
from annotations.rendering.messages import (
    message_source,
    render_message,
    render_response,
    render_source,
    render_text,
    render_tools,
    response_source,
)
from annotations.votes import Purpose
from tiebreak.chat import Message
from tiebreak.db.queries import count_of, prepared
from tiebreak.projects.members import is_link_only, voting_memberships
from tiebreak.projects.models import Member

# Every page shows the count, and counting a large queue to its end would cost more than the vote.
MAX_COUNTED = 500
# Nor need each annotator's be counted, while the project's is far longer than all that they have met.
LONG_QUEUE, RECOUNT_SECONDS = 10_000, 5
# So that it does not stand out, a check lowers `left` like any task. The count catches up once in this many answers.
CATCH_UP_EVERY = 10
UNANSWERED = [state for state in Assignment.State if state != Assignment.State.VOTED]


def user_of(request: HttpRequest) -> User:
    """Return the user of a view that is behind `login_required`."""
    assert isinstance(request.user, User)
    return request.user


def memberships_of(user: User | int) -> QuerySet[Member]:
    """Select a user's voting memberships, with the entry link so that recognising a worker costs no query."""
    return voting_memberships(user).select_related("worker__link")


@prepared
def _member(user: int, slug: str) -> QuerySet[Member]:
    return memberships_of(user).filter(project__slug=slug)


def display_name(user: User) -> str:
    """Return the name to show. An account made by a personal link has a random username, so use its member's."""
    member = user.memberships.first() if is_link_only(user) else None
    return member.name if member else user.username


@dataclass(frozen=True)
class Visitor:
    annotator: Annotator
    # Set for someone who came through an entry link.
    worker: Worker | None


def visitor_of(request: HttpRequest, slug: str) -> Visitor:
    """Return who is visiting. A project that is not theirs looks the same as one that does not exist."""
    if (member := _member.first(user_of(request).pk, slug)) is None:
        raise Http404
    annotator, worker = annotator_for(member), getattr(member, "worker", None)
    if worker:
        worker.annotator = annotator
    return Visitor(annotator, worker)


@dataclass(frozen=True)
class Progress:
    """How far one annotator has come. The counter must not tell gold and repeats from other tasks."""

    done: int
    left: int
    # There are more than `left`.
    more: bool = False
    budget_spent: bool = False

    @property
    def total(self) -> int:
        return self.done + self.left


def progress_of(annotator: Annotator, worker: Worker | None = None) -> Progress:
    progress, affordable = _progress_ignoring_budget(annotator, worker), votes_left(annotator.project)
    if affordable is None or affordable > progress.left:
        return progress
    return Progress(progress.done, affordable, budget_spent=not affordable)


@prepared
def _answered(annotator: int) -> QuerySet[Annotator, int]:
    """Select an annotator's number of answers after the qualification round. Each part is counted in an index."""
    tasks = Assignment.objects.filter(annotator=OuterRef("pk")).exclude(purpose=Purpose.QUALIFICATION)
    answers = count_of(tasks) - count_of(tasks.filter(state__in=UNANSWERED))
    return Annotator.with_hidden.filter(pk=annotator).values_list(answers, flat=True)


@prepared
def _recent(annotator: int) -> QuerySet[Assignment, tuple[str, str]]:
    tasks = Assignment.objects.filter(annotator=annotator, state__in=(Assignment.State.OPEN, Assignment.State.VOTED))
    return tasks.exclude(purpose=Purpose.QUALIFICATION).order_by("-pk").values_list("state", "purpose")[:CATCH_UP_EVERY]


@prepared
def _queued(project: int, annotator: int) -> QuerySet[Comparison, int]:
    return unseen_by(project, annotator)[: MAX_COUNTED + 1]


@prepared
def _wanting_votes(project: int) -> QuerySet[Comparison, int]:
    waiting = Comparison.objects.filter(WANTS_VOTES, in_focus(project), project=project)
    return waiting.values_list("pk", flat=True)[:LONG_QUEUE]


@lru_cache(maxsize=256)
def _queue_length(project: int, period: int) -> int:
    """Count the project's queue up to LONG_QUEUE, once in each `period` for all its annotators."""
    return _wanting_votes.count(project)


@prepared
def _met(annotator: int) -> QuerySet[Annotator, int]:
    """Select the most comparisons that an annotator can have met. Each part is counted in an index."""
    votes = Judgment.with_hidden.filter(annotator=OuterRef("pk"))
    others = Assignment.objects.filter(annotator=OuterRef("pk"), state__in=UNANSWERED)
    return Annotator.with_hidden.filter(pk=annotator).values_list(count_of(votes) + count_of(others), flat=True)


def tasks_waiting(annotator: Annotator) -> int:
    """Count the tasks that still want this annotator, up to one more than MAX_COUNTED. Others may hold some."""
    if TaskOptions.of(annotator.project).task == "rank":
        return tasks_left(annotator, MAX_COUNTED + 1)
    # The margin is for what the queue has lost since it was counted.
    spare = _queue_length(annotator.project_id, int(time.monotonic() / RECOUNT_SECONDS)) - 2 * MAX_COUNTED
    if spare > 0 and spare > (_met.first(annotator.pk) or 0):
        return MAX_COUNTED + 1
    return _queued.count(annotator.project_id, annotator.pk)


def _progress_ignoring_budget(annotator: Annotator, worker: Worker | None) -> Progress:
    if worker:
        done = towards_quota.count(worker.pk)
        return Progress(done, 0 if worker.finished else max(worker.link.quota - done, 0))
    done, recent = _answered.first(annotator.pk) or 0, _recent.all(annotator.pk)
    held = [purpose for state, purpose in recent if state == Assignment.State.OPEN]
    answered = [purpose for state, purpose in recent if state == Assignment.State.VOTED]
    checks = sum(purpose != Purpose.VOTE for purpose in answered[: done % CATCH_UP_EVERY])
    queued = tasks_waiting(annotator) + held.count(Purpose.VOTE)
    if queued > MAX_COUNTED:
        return Progress(done, MAX_COUNTED, more=True)
    return Progress(done, max(queued - checks, 1 if queued or held else 0))


def frame(visitor: Visitor, progress: Progress, parts: Sequence[str] = (), *, in_round: bool = False) -> dict[str, Any]:
    """Return the context of `pages/compare/frame.html`, which surrounds a comparison and the pages in its place.

    Each of `parts` names a script and a style sheet that this page needs, and has its lines in the list of keys.
    """
    project = visitor.annotator.project
    guidelines = render_text(project.guidelines) if project.guidelines.strip() else ""
    return {
        "project": project,
        "signed_in_as": str(visitor.worker or visitor.annotator),
        "guidelines": guidelines,
        "progress": progress,
        "parts": parts,
        "keymap": keymap(CollectingOptions.of(project), (*parts,), in_round=in_round, has_guidelines=bool(guidelines)),
    }


def round_frame(visitor: Visitor, parts: Sequence[str] = ()) -> dict[str, Any]:
    """Return the same context for the qualification round, with the number of right answers `needed`."""
    qualification = qualification_of(visitor.annotator)
    mark = CheckOptions.of(visitor.annotator.project).qualification_pass
    needed = next(
        (right for right in range(qualification.total) if right / qualification.total >= mark), qualification.total
    )
    progress = Progress(qualification.answered, qualification.total - qualification.answered)
    return frame(visitor, progress, parts, in_round=True) | {"round": qualification, "needed": needed}


@dataclass(frozen=True)
class Turn:
    speaker: str
    html: SafeString | None
    source: SafeString


@dataclass(frozen=True)
class Side:
    letter: str
    html: SafeString
    source: SafeString


@dataclass(frozen=True)
class Task:
    earlier: list[Turn]
    # The last question, and the calls and results that came between it and the responses.
    latest: Turn | None
    steps: list[Turn]
    tools: SafeString | None
    sides: list[Side]
    is_ranking: bool
    # Whether the sources carry the marks of a diff.
    compared: bool
    identical: bool
    has_pictures: bool

    def parts(self, asked: Asked) -> list[str]:
        """Name what the page must load beside its own script and styles."""
        used = {
            "criteria": asked.criteria,
            "ranking": self.is_ranking,
            "rewriting": asked.originals,
            "zoom": self.has_pictures,
        }
        return [part for part, is_used in used.items() if is_used]


def task_of(assignment: Assignment) -> Task:
    """Render an assignment's prompt and responses, blinded."""
    responses = [shown_messages(response.messages, assignment) for response in assignment.responses]
    sources = [response_source(response) for response in responses]
    diff = None if assignment.is_ranking else word_diff(*sources)
    raw = (diff.left, diff.right) if diff else map(render_source, sources)
    slug = assignment.annotator.project.slug
    sides = [
        Side(letter, render_response(response, slug), source)
        for letter, response, source in zip(LETTERS, responses, raw, strict=False)
    ]
    # Newest first: if a huge chat uses up the allowance, its oldest turns are the ones left plain.
    budget = Budget()
    prompt = assignment.comparison.prompt
    messages = shown_messages(prompt.messages, assignment)
    turns = [_turn(message, slug, budget) for message in reversed(messages)][::-1]
    question = max((i for i, message in enumerate(messages) if message["role"] == "user"), default=len(turns) - 1)
    return Task(
        earlier=turns[:question],
        latest=turns[question] if turns else None,
        steps=turns[question + 1 :],
        tools=render_tools(prompt.tool_definitions) if prompt.tools else None,
        sides=sides,
        is_ranking=assignment.is_ranking,
        compared=bool(diff and diff.compared),
        identical=not assignment.is_ranking and sources[0] == sources[1],
        has_pictures=any("images" in message for message in chain(messages, *responses)),
    )


def _turn(message: Message, slug: str, budget: Budget) -> Turn:
    html = None if budget.spent and "images" not in message else render_message(message, slug)
    return Turn(message["role"].title(), html, render_source(message_source(message)))
