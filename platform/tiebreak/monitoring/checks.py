"""The checks of `tiebreak doctor`: what they report, how an app adds one with `@check`, and how they are run.

Django is imported only to run them, so that doctor can also report an installation in which it does not load.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from tiebreak.text import shorten

OK, WARNING, FAULT, SKIPPED = "ok", "warning", "fault", "skipped"


@dataclass(frozen=True)
class Finding:
    status: str
    message: str
    remedy: str = ""


def fine(message: str) -> Finding:
    return Finding(OK, message)


def warning(message: str, remedy: str) -> Finding:
    """Report something that works, but may not be what the operator wants."""
    return Finding(WARNING, message, remedy)


def fault(message: str, remedy: str) -> Finding:
    """Report something that does not work, or is not safe."""
    return Finding(FAULT, message, remedy)


CheckFunction = Callable[[], Iterable[Finding]]


@dataclass(frozen=True)
class Check:
    name: str
    look: CheckFunction
    # The check that must have passed first. Whatever reads our tables needs "migrations".
    needs: str | None
    seconds: float


CHECKS: dict[str, Check] = {}


def check(
    name: str, *, needs: Literal["database", "migrations"] | None = None, seconds: float = 20
) -> Callable[[CheckFunction], CheckFunction]:
    """Register a function that only reads, and yields findings. If it raises or exceeds `seconds`, that is a fault."""

    def register(look: CheckFunction) -> CheckFunction:
        CHECKS[name] = Check(name, look, needs, seconds)
        return look

    return register


def examine(skipped: Collection[str] = ()) -> Iterator[tuple[str, Finding]]:
    """Yield each finding with its check's name. Leave out the checks in `skipped`, and those whose `needs` failed."""
    passed: set[str | None] = {None}
    for check in sorted(CHECKS.values(), key=_position):
        if check.name in skipped or check.needs not in passed:
            yield check.name, Finding(SKIPPED, "Not checked, because of the above.")
            continue
        findings = _run(check)
        if any(finding.status == OK for finding in findings):
            passed.add(check.name)
        yield from ((check.name, finding) for finding in findings)


def _position(check: Check) -> tuple[bool, int, str]:
    """Put first the checks that others need, then order by app and module."""
    from tiebreak.apps import app_position

    module = check.look.__module__
    return check.name not in ("database", "migrations"), app_position(module), module


def _run(check: Check) -> list[Finding]:
    from tiebreak.db.threads import in_background

    try:
        return in_background(lambda: list(check.look())).result(check.seconds)
    except TimeoutError:
        return [fault(f"No answer came in {check.seconds:g} s.", "See whether it is frozen or overloaded.")]
    except Exception as error:
        cause = f"{type(error).__name__}: {shorten(error, 300)}"
        return [fault(f"The check itself failed. {cause}", "Mend any other fault, and run this again.")]
