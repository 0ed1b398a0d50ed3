"""Errors that the user can correct, which are shown as a message and never as a traceback. It imports no Django.

The functions refuse arguments that would otherwise be ignored: unknown names, and repeats.
"""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any, TypeVar

from tiebreak.text import shorten

NAMES_LISTED = 30
Value = TypeVar("Value")


class BadInput(ValueError):
    """The message names the place and the cause. `details` is a JSON-safe report, where there is one."""

    def __init__(self, message: str, *, field: str | None = None, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.field = field
        self.details = details or {}


class Conflict(BadInput):
    """The request is well formed, but what is already stored rules it out."""


class Forbidden(BadInput):
    """The request is well formed, but the role of whoever made it does not allow it."""


class BadRow(BadInput):
    """The fault is in a row of a request: one of those under `rows`, or else its whole body."""


def unknown_name(noun: str, given: str, known: Iterable[str], *, field: str | None) -> BadInput:
    """Return the error for a name that is not known. It lists those that are, and the likeliest if one is close."""
    names = list(dict.fromkeys(known))
    listed = ", ".join(map(shorten, names[:NAMES_LISTED])) + ", …" * (len(names) > NAMES_LISTED)
    close = get_close_matches(shorten(given), names, n=1)
    guess = f" Did you mean {shorten(close[0])!r}?" if close else ""
    rest = f"The known ones are: {listed}." if names else "There are none here."
    return BadInput(f"There is no {noun} {shorten(given)!r}.{guess} {rest}", field=field)


def check_parameters(
    given: Iterable[tuple[str, list[Any]]], known: Collection[str], repeatable: Collection[str] = ()
) -> None:
    """Refuse an unknown or repeated parameter of a query or form, which is given as `QueryDict.lists()`."""
    for name, values in given:
        if name not in known:
            raise unknown_name("parameter", name, known, field=shorten(name))
        if len(values) > 1 and name not in repeatable:
            raise repeated(name)


def repeated(name: str, *, field: str | None = None) -> BadInput:
    return BadInput(f"{shorten(name)!r} is given more than once. Give it once.", field=field or shorten(name))


def unique_keys(pairs: Iterable[tuple[str, Value]], *, field: str) -> dict[str, Value]:
    """Make a dictionary of KEY=VALUE arguments, refusing a key that is given two different values."""
    found: dict[str, Value] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise repeated(key, field=field)
    return found
