"""The CPU of a voting round beside Label Studio's, with that of the jobs which the votes set off."""

import random
import secrets
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from harness import Targets, show_table
from label_studio import LabelStudio, label_studio, pairwise_result
from serving_site import Annotator, Site
from serving_study import SLUG, Writer

PEER_TASKS, PEER_ROUNDS = 10_000, 40
WARM_UP, SECONDS = 25, 60
TIMES_CHEAPER = {"SQLite": 10, "PostgreSQL": 8}
PARTS = ("web", "jobs", "database")
REFITS = "jobs_job WHERE kind = 'refit' AND status"

Seconds = dict[str, dict[int, float]]


def measure_rounds(sites: list[Site], peer: Path | None, rate: float, targets: Targets) -> None:
    """Label Studio runs before and after each site, so that a change in the machine's speed falls on both alike."""
    rows, totals = [], {}
    with label_studio(peer) as server:
        their_round = _peer(server)
        their_round()
        after = their_round()
        for site in sites:
            ours, before, after = _our_round(site, rate), after, their_round()
            total, theirs = totals.setdefault((site.database, site.size), sum(ours.values())), (before + after) / 2
            figures = [*ours.values(), total, theirs, theirs / total]
            rows.append([site.database, f"{site.size:,}", *(f"{one:.1f}" for one in figures)])
            print(*rows[-1], file=sys.stderr)
            what = f"{site.database}, {site.size:,} votes: times cheaper than Label Studio"
            targets.at_least(what, theirs / total, TIMES_CHEAPER[site.database])
    columns = ["Database", "Votes", "Web", "Jobs", "PostgreSQL", "In all", "Label Studio", "Times cheaper"]
    show_table(f"Milliseconds of CPU for one round, at {rate:g} rounds a second", columns, rows)
    for smaller, large in zip(sites[1::3], sites[2::3], strict=True):
        growth = totals[large.database, large.size] / totals[smaller.database, smaller.size]
        targets.at_most(f"{large.database}: a round at {large.size:,} over one at {smaller.size:,}", growth, 1.3)


def _peer(server: LabelStudio) -> Callable[[], float]:
    project = server.new_project()
    server.api("POST", f"projects/{project}/import", list(Writer(0).tasks(PEER_TASKS)))

    def milliseconds_a_round() -> float:
        before = server.cpu_seconds()
        for _ in range(PEER_ROUNDS):
            task = server.api("POST", f"dm/actions?id=next_task&project={project}", {})
            server.api("POST", f"tasks/{task['id']}/annotations", {"result": pairwise_result("left"), "lead_time": 20})
        return 1000 * (server.cpu_seconds() - before) / PEER_ROUNDS

    return milliseconds_a_round


def _our_round(site: Site, rate: float) -> dict[str, float]:
    """Return each part's milliseconds a round. One annotator casts all the votes, so no text is rendered twice."""
    link, chance = site.command("invite", SLUG, f"simulated-{secrets.token_hex(4)}")["url"], random.Random(0)
    with site.serving():
        (annotator := Annotator(site.port)).enter(link)

        def vote_for(seconds: float) -> int:
            started, rounds = time.monotonic(), 0
            while time.monotonic() - started < seconds:
                annotator.vote(chance.randint(-3, 3))
                rounds += 1
                time.sleep(max(started + rounds / rate - time.monotonic(), 0))
            return rounds

        vote_for(WARM_UP)
        # The refit that a start allows is no part of the steady cost.
        while site.size > 100_000 and site.query(f"SELECT 1 FROM {REFITS} = 'running'"):
            time.sleep(1)
        started, before = datetime.now(UTC), site.seconds()
        rounds = vote_for(SECONDS)
        ended, voting = datetime.now(UTC), _since(before, site)
        share, refit = _booked_refit(site, started, ended)
    return {part: 1000 * (voting[part] + share * refit[part] * (part != "web")) / rounds for part in PARTS}


def _booked_refit(site: Site, started: datetime, ended: datetime) -> tuple[float, dict[str, float]]:
    """Run the refit that waits. Return the share of its wait that the voting took up, and its CPU."""
    while not (booked := site.query(f"SELECT created, run_after FROM {REFITS} = 'waiting'")):
        if not site.query("SELECT 1 FROM jobs_job WHERE status IN ('waiting', 'running')"):
            return 0, dict.fromkeys(PARTS, 0)
        time.sleep(0.2)
    created, due = (datetime.fromisoformat(str(one)) for one in booked[0])
    created, due = (one.astimezone(UTC) if one.tzinfo else one.replace(tzinfo=UTC) for one in (created, due))
    before = site.seconds()
    site.query("UPDATE ranking_tally SET rested = '2000-01-01 00:00:00' RETURNING 1")
    site.query("UPDATE jobs_job SET run_after = '2000-01-01 00:00:00' WHERE status = 'waiting' RETURNING 1")
    while site.query(f"SELECT 1 FROM {REFITS} IN ('waiting', 'running')"):
        time.sleep(0.2)
    return min(max((ended - max(created, started)) / (due - created), 0), 1), _since(before, site)


def _since(before: Seconds, site: Site) -> dict[str, float]:
    now = site.seconds()
    return {part: sum(seconds - before[part].get(pid, 0) for pid, seconds in now[part].items()) for part in PARTS}
