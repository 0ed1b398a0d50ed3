"""The kinds of job. Each app registers its own in `AppConfig.ready()`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from django.db.models import Exists, Q

    from tiebreak.jobs.context import JobContext

Queue = Literal["default", "training"]


@dataclass(frozen=True)
class Kind:
    name: str
    function: Callable[[JobContext], dict[str, Any]]
    label: str
    queue: Queue
    every: timedelta | None
    where: Q | Exists | None
    shared: bool


KINDS: dict[str, Kind] = {}


def register(
    kind: str,
    function: Callable[[JobContext], dict[str, Any]],
    *,
    label: str,
    queue: Queue = "default",
    every: timedelta | None = None,
    where: Q | Exists | None = None,
    shared: bool = False,
) -> None:
    """Make `function` runnable by name. With `every`, each project that `where` admits runs it at that period.

    A job is run again if its worker dies, so running it twice must change nothing.
    With `shared`, services and viewers may read its result, whoever asked for it.
    """
    if kind in KINDS and KINDS[kind].function != function:
        raise ValueError(f"The job kind {kind!r} is already registered.")
    KINDS[kind] = Kind(kind, function, label, queue, every, where, shared)


def lookup(kind: str) -> Kind:
    if kind not in KINDS:
        raise LookupError(f"No job kind {kind!r} is registered.")
    return KINDS[kind]


def label_of(kind: str) -> str:
    """The name that people see. Old rows may be of a kind that no longer exists."""
    return KINDS[kind].label if kind in KINDS else kind
