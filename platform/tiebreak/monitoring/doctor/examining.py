"""Runs every app's checks, each within its time, and none whose ground is missing."""

from collections.abc import Collection, Iterator
from importlib import import_module

from django.utils.module_loading import autodiscover_modules

from tiebreak.background import in_background
from tiebreak.monitoring.doctor.findings import CHECKS, OK, SKIPPED, Check, Finding, fault
from tiebreak.text import shorten


def examine(pointless: Collection[str] = ()) -> Iterator[tuple[str, Finding]]:
    for module in ("storage", "security"):
        import_module(f"tiebreak.monitoring.doctor.{module}")
    autodiscover_modules("diagnostics")
    passed: set[str | None] = {None}
    # Those that others need come first, whichever module happened to be imported first.
    for check in sorted(CHECKS.values(), key=lambda check: check.name not in ("database", "migrations")):
        if check.name in pointless or check.needs not in passed:
            yield check.name, Finding(SKIPPED, "Not checked, because of the above.")
            continue
        findings = _run(check)
        if any(finding.status == OK for finding in findings):
            passed.add(check.name)
        yield from ((check.name, finding) for finding in findings)


def _run(check: Check) -> list[Finding]:
    try:
        return in_background(lambda: list(check.look())).result(check.seconds)
    except TimeoutError:
        return [fault(f"No answer came in {check.seconds:g} s.", "See whether it is frozen or overloaded.")]
    except Exception as error:
        cause = f"{type(error).__name__}: {shorten(error, 300)}"
        return [fault(f"The check itself failed. {cause}", "Mend any other fault, and run this again.")]
