"""Errors that are the user's to mend, so they are shown as a message and never as a traceback."""

from typing import Any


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
    """One of the rows in a request: those under `rows`, or else its whole body."""
