"""What a page may show of an assignment. Templates get this and no model, so they cannot leak a name or a vote."""

from dataclasses import dataclass

from django.utils.safestring import SafeString

from annotations.blinding import shown_messages
from annotations.models import Assignment
from annotations.rendering import (
    message_source,
    render_message,
    render_response,
    render_source,
    render_tools,
    response_source,
    word_diff,
)
from annotations.rendering.budget import Budget
from tiebreak.chat import Message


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
    sides: tuple[Side, Side]
    compared: bool
    identical: bool


def task_of(assignment: Assignment) -> Task:
    left, right = (shown_messages(side.messages, assignment) for side in (assignment.left, assignment.right))
    sources = response_source(left), response_source(right)
    diff = word_diff(*sources)
    # Newest first: if a huge chat uses up the allowance, its oldest turns are the ones left plain.
    budget = Budget()
    prompt = assignment.comparison.prompt
    messages = shown_messages(prompt.messages, assignment)
    turns = [_turn(message, budget) for message in reversed(messages)][::-1]
    question = max((i for i, message in enumerate(messages) if message["role"] == "user"), default=len(turns) - 1)
    return Task(
        earlier=turns[:question],
        latest=turns[question] if turns else None,
        steps=turns[question + 1 :],
        tools=render_tools(prompt.tool_definitions) if prompt.tools else None,
        sides=(Side("A", render_response(left), diff.left), Side("B", render_response(right), diff.right)),
        compared=diff.compared,
        identical=sources[0] == sources[1],
    )


def _turn(message: Message, budget: Budget) -> Turn:
    html = None if budget.spent else render_message(message)
    return Turn(message["role"].title(), html, render_source(message_source(message)))
