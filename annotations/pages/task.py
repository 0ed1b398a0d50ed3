"""What a page may show of an assignment. Templates get this and no model, so they cannot leak a name or a vote."""

from dataclasses import dataclass

from django.utils.safestring import SafeString

from annotations.models import Assignment
from annotations.rendering import message_source, render_message, word_diff
from annotations.rendering.budget import Budget
from tiebreak.chat import Message


@dataclass(frozen=True)
class Turn:
    speaker: str
    html: SafeString | None
    source: str


@dataclass(frozen=True)
class Side:
    letter: str
    html: SafeString
    source: SafeString


@dataclass(frozen=True)
class Task:
    earlier: list[Turn]
    latest: Turn | None
    sides: tuple[Side, Side]
    compared: bool
    identical: bool


def task_of(assignment: Assignment) -> Task:
    left, right = assignment.left.message, assignment.right.message
    sources = message_source(left), message_source(right)
    diff = word_diff(*sources)
    # Newest first: if a huge chat uses up the allowance, its oldest turns are the ones left plain.
    budget = Budget()
    turns = [_turn(message, budget) for message in reversed(assignment.comparison.prompt.messages)]
    return Task(
        earlier=turns[:0:-1],
        latest=turns[0] if turns else None,
        sides=(Side("A", render_message(left), diff.left), Side("B", render_message(right), diff.right)),
        compared=diff.compared,
        identical=sources[0] == sources[1],
    )


def _turn(message: Message, budget: Budget) -> Turn:
    html = None if budget.spent else render_message(message)
    return Turn(message["role"].title(), html, message_source(message))
