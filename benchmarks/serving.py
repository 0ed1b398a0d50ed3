"""What a voting round costs beside Label Studio's, how that and the admin grow, and how a crowd fares. Linux only.

    python benchmarks/serving.py --label-studio VENV --postgres URL --redis URL [round] [admin] [crowd]

Every server is a real one on 127.0.0.1. PostgreSQL and Redis must be on this machine, since their CPU is counted.
"""

import argparse
import json
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import serving_crowd
from harness import Targets, show_table
from serving_round import measure_rounds
from serving_site import Site

PARTS = ("round", "admin", "crowd")
SIZES = (1000, 10_000, 1_000_000)


def measure_admin(sites: list[Site], targets: Targets) -> None:
    for small, large in zip(sites[1::3], sites[2::3], strict=True):
        few, many = (json.loads(site.script("serving_admin.py")) for site in (small, large))
        show_table(
            f"The admin on {small.database}, at {small.size:,} and {large.size:,} comparisons and votes",
            ["Page", "Queries", "ms in SQL", "ms in all"],
            [(page, *(f"{few[page][key]:.0f} → {many[page][key]:.0f}" for key in few[page])) for page in few],
        )
        more = max(many[page]["queries"] - few[page]["queries"] for page in few)
        targets.at_most(f"{small.database}: more queries for any page of the large study", more, 0)
        targets.at_most(f"{small.database}: the slowest page, in ms", max(page["ms"] for page in many.values()), 1000)


def measure_crowd(sites: list[Site], seconds: float, pause: float, targets: Targets) -> None:
    results = [serving_crowd.hold(site, seconds, pause) for site in sites[2::3]]
    cells = {"Database": "{database}", "Comparisons": "{size:,}", "Rounds": "{rounds:,}", "p50 ms": "{p50:.0f}"}
    cells |= {"p99 ms": "{p99:.0f}", "Worst ms": "{worst:.0f}", "Import s": "{import:.0f}", "Refit s": "{fit:.0f}"}
    show_table(
        f"{serving_crowd.ANNOTATORS} simulated annotators for {seconds:.0f} s, beside a refit and an import",
        list(cells),
        ([cell.format(**one) for cell in cells.values()] for one in results),
    )
    for one in results:
        for fault, words in (("errors", "errors"), ("lost", "votes lost"), ("doubled", "votes stored twice")):
            targets.at_most(f"{one['database']}: {words}", one[fault], 0)
        targets.at_most(f"{one['database']}: p99 of a round, in ms", one["p99"], 1000)


@contextmanager
def database_on(server: str, size: int, *, keep: bool) -> Iterator[str]:
    name = f"tiebreak_benchmark_{size}" if keep else f"tiebreak_benchmark_{secrets.token_hex(4)}"
    with psycopg.connect(server, autocommit=True) as connection:
        if not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
            connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server)._replace(path=name).geturl()
        finally:
            if not keep:
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(PARTS)}. Default: all.")
    parser.add_argument("--label-studio", type=Path, metavar="VENV", help="Default: LABEL_STUDIO_VENV.")
    parser.add_argument("--postgres", metavar="URL", help="A server on which to make databases. Default: SQLite alone.")
    parser.add_argument("--redis", metavar="URL", default="", help="Send PostgreSQL's jobs through Celery.")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the large studies, which are slow to make.")
    parser.add_argument("--large", type=int, default=SIZES[-1], help="The size of the large study.")
    parser.add_argument("--seconds", type=float, default=300, help="How long the crowd votes.")
    parser.add_argument("--pause", type=float, default=6, help="The mean seconds that they take over a comparison.")
    given, targets = parser.parse_args(), Targets()
    if not (parts := set(given.parts or PARTS)) <= set(PARTS):
        parser.error(f"The parts are {', '.join(PARTS)}.")
    with ExitStack() as stack:
        scratch, sites = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for server, size in product(dict.fromkeys([None, given.postgres]), (*SIZES[:-1], given.large)):
            keep = bool(given.keep) and size == given.large
            home = (given.keep if keep else scratch) / f"{'postgres' if server else 'sqlite'}-{size}"
            url = stack.enter_context(database_on(server, size, keep=keep)) if server else ""
            sites.append(Site(home, size, url, given.redis if server else ""))
        if "round" in parts:
            measure_rounds(sites, given.label_studio, serving_crowd.ANNOTATORS / given.pause, targets)
        if "admin" in parts:
            measure_admin(sites, targets)
        if "crowd" in parts:
            measure_crowd(sites, given.seconds, given.pause, targets)
    targets.finish()


if __name__ == "__main__":
    main()
