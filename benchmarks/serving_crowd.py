"""A crowd of simulated annotators who come through an entry link and vote while a refit and an import run."""

import json
import random
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from serving_site import Annotator, Site
from serving_study import SLUG, Writer

ANNOTATORS = 200
IMPORTED = 50_000


@dataclass
class Record:
    """`waits` has the seconds of each round, and `acknowledged` the vote that it gave each assignment."""

    waits: list[float] = field(default_factory=list)
    acknowledged: dict[int, int] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


def hold(site: Site, seconds: float, pause: float) -> dict[str, Any]:
    """An annotator takes from a half to one and a half times `pause` over each comparison."""
    print(f"Holding {ANNOTATORS} annotators for {seconds:.0f} s on {site.database}", file=sys.stderr)
    terms = ("--consent", "I agree.", "--quota", 100_000, "--completion-code", "DONE")
    link, record = site.command("entry-link", SLUG, *terms)["url"], Record()
    ((last_vote, last_job),) = site.query("SELECT (SELECT MAX(id) FROM annotations_judgment), MAX(id) FROM jobs_job")
    rows = site.home / "more.jsonl"
    # Seeded by the study's state, so that a kept study gets new rows each time.
    rows.write_text("".join(json.dumps(task) + "\n" for task in Writer(last_vote).tasks(IMPORTED)))
    with site.serving(), ThreadPoolExecutor(ANNOTATORS + 2) as pool:
        end = time.monotonic() + 1.5 * pause + seconds
        crowd = [pool.submit(_work, site.port, link, number, pause, end, record) for number in range(ANNOTATORS)]
        time.sleep(3 * pause)
        importing = pool.submit(_timed, site, "import", SLUG, rows)
        fitting = pool.submit(_timed, site, "fit", SLUG)
        for annotator in crowd:
            annotator.result()
        (imported, import_seconds), (_, fit_seconds) = importing.result(), fitting.result()
    shown = "CASE WHEN flipped THEN -preference ELSE preference END"
    task = "(SELECT assignment_id FROM annotations_answer WHERE id = answer_id)"
    stored = site.query(f"SELECT {task}, {shown} FROM annotations_judgment WHERE id > {last_vote}")
    failed = site.query(f"SELECT error FROM jobs_job WHERE id > {last_job} AND status = 'failed'")
    for error in {*record.errors, *(error for (error,) in failed)}:
        print(error, file=sys.stderr)
    p50, p99, worst = np.percentile(record.waits, [50, 99, 100]) * 1000
    return {
        **{"database": site.database, "size": site.size, "rounds": len(record.waits), "p50": p50, "p99": p99},
        **{"worst": worst, "import": import_seconds, "fit": fit_seconds},
        "errors": len(record.errors) + len(failed) + (imported["added"] != IMPORTED),
        "lost": len(record.acknowledged.items() - set(stored)),
        "doubled": len(stored) - len(dict(stored)),
    }


def _timed(site: Site, *command: object) -> tuple[Any, float]:
    started = time.monotonic()
    return site.command(*command), time.monotonic() - started


def _work(port: int, link: str, number: int, pause: float, end: float, record: Record) -> None:
    """Their answers are random, since only the load matters here."""
    chance, annotator = random.Random(number), Annotator(port)
    time.sleep(chance.uniform(0, 1.5 * pause))
    annotator.enter(link, f"simulated-{secrets.token_hex(8)}")
    while time.monotonic() + (reading := pause * chance.uniform(0.5, 1.5)) < end:
        time.sleep(reading)
        assignment, answer, started = annotator.assignment, chance.randint(-3, 3), time.monotonic()
        try:
            annotator.vote(answer)
        except (RuntimeError, OSError) as error:
            record.errors.append(str(error))
            annotator.connection.close()
        else:
            record.waits.append(time.monotonic() - started)
            record.acknowledged[assignment] = answer
