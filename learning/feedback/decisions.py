"""Finds the decision that a thumb names. Whatever hands out decision ids registers their prefix."""

from collections.abc import Callable
from typing import NamedTuple

from tiebreak.projects.models import Project


class Origin(NamedTuple):
    """What an event takes from its decision, unless it says so itself. Any of them may be empty."""

    model: str
    category: str
    task: str
    # Whether the task is empty because its retention period is over.
    expired: bool = False


Resolver = Callable[[Project, str], Origin | None]

_resolvers: dict[str, Resolver] = {}


def register(prefix: str, function: Resolver) -> None:
    """`function` gets the project and the whole id, prefix included."""
    if _resolvers.setdefault(prefix, function) != function:
        raise ValueError(f"The decision prefix {prefix!r} is already registered.")


def resolve(project: Project, decision_id: str) -> Origin | None:
    resolver = next((found for prefix, found in _resolvers.items() if decision_id.startswith(prefix)), None)
    return resolver(project, decision_id) if resolver else None
