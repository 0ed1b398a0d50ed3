"""What a check says, and how an app adds one: with `@check` in its `diagnostics` module. It imports no Django."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

OK, WARNING, FAULT, SKIPPED = "ok", "warning", "fault", "skipped"


@dataclass(frozen=True)
class Finding:
    status: str
    message: str
    remedy: str = ""


def fine(message: str) -> Finding:
    return Finding(OK, message)


def warning(message: str, remedy: str) -> Finding:
    """It works, but may not be what the operator wants."""
    return Finding(WARNING, message, remedy)


def fault(message: str, remedy: str) -> Finding:
    """Something does not work, or is not safe."""
    return Finding(FAULT, message, remedy)


Look = Callable[[], Iterable[Finding]]


@dataclass(frozen=True)
class Check:
    name: str
    look: Look
    # The check that must have passed first. Whatever reads our tables needs "migrations".
    needs: str | None
    seconds: float


CHECKS: dict[str, Check] = {}


def check(
    name: str, *, needs: Literal["database", "migrations"] | None = None, seconds: float = 20
) -> Callable[[Look], Look]:
    """A check only reads. If it raises, or outlasts `seconds`, that is a fault."""

    def register(look: Look) -> Look:
        CHECKS[name] = Check(name, look, needs, seconds)
        return look

    return register
