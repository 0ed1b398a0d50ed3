"""What a voting round costs beside Label Studio's, how that and the admin grow, and how a crowd fares. Linux only.

    python benchmarks/serving.py --label-studio VENV --postgres URL --redis URL [round] [admin] [crowd]

Every server is a real one on 127.0.0.1. PostgreSQL must be on this machine, since its CPU is counted.
"""

import argparse
import json
import random
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psycopg
import serving_crowd
from harness import Targets, show_table
from label_studio import LabelStudio, label_studio, pairwise_result
from serving_site import Annotator, Site
from serving_study import SLUG, Writer

PARTS = ("round", "admin", "crowd")
SMALL, LARGE = 10_000, 1_000_000
# The servers take turns, a block of rounds each, so that a change in the machine's speed falls on all alike.
BLOCKS, OUR_ROUNDS, PEER_ROUNDS = 7, 80, 15

# Runs a block, and gives the server's CPU milliseconds per round.
Block = Callable[[], float]


def our_block(site: Site) -> Block:
    """One annotator, so that no text is in the cache of renderings."""
    annotator, chance = Annotator(site.port), random.Random(0)
    annotator.enter(site.command("invite", SLUG, f"simulated-{secrets.token_hex(4)}")["url"])

    def block() -> float:
        web, database = site.web_seconds(), site.database_seconds()
        for _ in range(OUR_ROUNDS):
            annotator.vote(chance.randint(-3, 3))
        in_database = sum(seconds - database.get(pid, 0) for pid, seconds in site.database_seconds().items())
        return 1000 * (site.web_seconds() - web + in_database) / OUR_ROUNDS

    return block


def peer_block(server: LabelStudio) -> Block:
    project = server.new_project()
    server.api("POST", f"projects/{project}/import", list(Writer(0).tasks(SMALL)))

    def block() -> float:
        before = server.cpu_seconds()
        for _ in range(PEER_ROUNDS):
            task = server.api("POST", f"dm/actions?id=next_task&project={project}", {})
            server.api("POST", f"tasks/{task['id']}/annotations", {"result": pairwise_result("left"), "lead_time": 20})
        return 1000 * (server.cpu_seconds() - before) / PEER_ROUNDS

    return block


def measure_rounds(sites: list[Site], peer: Path | None, targets: Targets) -> None:
    with ExitStack() as stack:
        blocks = {("Label Studio", "SQLite", SMALL): peer_block(stack.enter_context(label_studio(peer)))}
        for site in sites:
            stack.enter_context(site.serving(jobs=False))
            blocks["Tiebreak", site.database, site.size] = our_block(site)
        turns = []
        for turn in range(1 + BLOCKS):
            turns.append([block() for block in blocks.values()])
            print(f"Block {turn} of {BLOCKS}:", *(f"{cost:.1f}" for cost in turns[-1]), file=sys.stderr)
    # The first block warms up.
    costs = dict(zip(blocks, np.mean(turns[1:], axis=0), strict=True))
    theirs = costs["Label Studio", "SQLite", SMALL]
    show_table(
        "Server CPU for one round: the submit and the next comparison",
        ["Server", "Database", "Comparisons", "ms", "Times cheaper"],
        [(*server, f"{size:,}", f"{cost:.1f}", f"{theirs / cost:.1f}") for (*server, size), cost in costs.items()],
    )
    targets.at_least("Times cheaper than Label Studio, both on SQLite", theirs / costs["Tiebreak", "SQLite", SMALL], 8)
    for site in sites:
        if site.size != SMALL:
            growth = costs["Tiebreak", site.database, site.size] / costs["Tiebreak", site.database, SMALL]
            targets.at_most(f"{site.database}: a round at {site.size:,} over one at {SMALL:,}", growth, 1.3)


def measure_admin(sites: list[Site], targets: Targets) -> None:
    for small, large in zip(sites[::2], sites[1::2], strict=True):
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
    results = [serving_crowd.hold(site, seconds, pause) for site in sites[1::2]]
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
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the studies, which are slow to make.")
    parser.add_argument("--large", type=int, default=LARGE, help="The size of the large study.")
    parser.add_argument("--seconds", type=float, default=300, help="How long the crowd votes.")
    parser.add_argument("--pause", type=float, default=6, help="The mean seconds that they take over a comparison.")
    given, targets = parser.parse_args(), Targets()
    if not (parts := set(given.parts or PARTS)) <= set(PARTS):
        parser.error(f"The parts are {', '.join(PARTS)}.")
    with ExitStack() as stack:
        folder = given.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sites = [Site(folder / f"sqlite-{size}", size) for size in (SMALL, given.large)]
        for size in (SMALL, given.large) if given.postgres else ():
            url = stack.enter_context(database_on(given.postgres, size, keep=bool(given.keep)))
            sites.append(Site(folder / f"postgres-{size}", size, url, given.redis))
        if "round" in parts:
            measure_rounds(sites, given.label_studio, targets)
        if "admin" in parts:
            measure_admin(sites, targets)
        if "crowd" in parts:
            measure_crowd(sites, given.seconds, given.pause, targets)
    targets.finish()


if __name__ == "__main__":
    main()
