"""The command line of `tiebreak doctor`. It starts without Django, whose settings may be what is broken."""

import json
import sys
import tempfile
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from tiebreak.monitoring.doctor.findings import FAULT, WARNING, Finding, fault
from tiebreak.monitoring.doctor.starting import Start, set_up_django
from tiebreak.terminal import printable
from tiebreak.text import shorten

HELP = "Say what is misconfigured, and how to mend it. It changes nothing, and exits 1 on a fault."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON document.")


def main(arguments: Sequence[str]) -> None:
    parser = ArgumentParser(prog="tiebreak doctor", description=HELP)
    add_arguments(parser)
    as_json = parser.parse_args(arguments).json
    with tempfile.TemporaryDirectory(prefix="tiebreak-doctor-") as scratch:
        healthy = report(_from_the_start(Start(Path(scratch))), lambda text: print(text, flush=True), as_json=as_json)
    sys.exit(0 if healthy else 1)


def _from_the_start(start: Start) -> Iterator[tuple[str, Finding]]:
    try:
        yield from (("home", finding) for finding in start.home())
        yield from (("environment", finding) for finding in start.environment())
        set_up_django()
    except (Exception, SystemExit) as error:
        message = f"Tiebreak cannot start. {type(error).__name__}: {shorten(error, 300)}"
        yield "environment", fault(message, "Mend the variable or folder that it names, or install Tiebreak again.")
        return
    from tiebreak.monitoring.doctor.examining import examine

    yield from examine(start.pointless)


def report(findings: Iterable[tuple[str, Finding]], say: Callable[[str], None], *, as_json: bool) -> bool:
    """Whether there is no fault. A person sees each finding as it comes."""
    rows = []
    for name, finding in findings:
        rows.append({"check": name, **asdict(finding)})
        if not as_json:
            remedy = f"\n{'':<22}{finding.remedy}" if finding.remedy else ""
            status = finding.status.upper() if finding.status == FAULT else finding.status
            say(printable(f"{status:<9}{name:<13}{finding.message}{remedy}"))
    counts = Counter(row["status"] for row in rows)
    if as_json:
        say(json.dumps({"ok": not counts[FAULT], "checks": rows}, indent=2))
    else:
        say(f"\nFaults: {counts[FAULT]}. Warnings: {counts[WARNING]}.")
    return not counts[FAULT]
