"""How fast `generate` runs as a job of a real server, and what it costs a voter meanwhile."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from multiprocessing import Pipe, Process
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, Targets, show_table
from serving_site import HOST, Annotator, Site
from serving_study import SLUG, Writer

sys.path.append(str(ROOT / "tests"))
from support.stand_in import StandIn, completion

PROMPTS, CONCURRENCY, DELAY = 2500, 32, 0.2
# A voter answers this often, which is far quicker than a person does.
PAUSE = 0.5


def serve_stand_in(pipe: Any) -> None:
    """Answer with 850 characters after `DELAY`. It is a process of its own, as a real server would be."""
    writer = Writer(1)
    with StandIn(DELAY) as server:
        server.answer = lambda body: completion(writer.response())
        pipe.send(server.url)
        pipe.recv()
        pipe.send([request.at for request in server.requests])


def vote_while(voter: Annotator, goes_on: Callable[[], bool]) -> list[float]:
    rounds = []
    while goes_on():
        started = time.perf_counter()
        voter.vote(1)
        rounds.append(1000 * (time.perf_counter() - started))
        time.sleep(PAUSE)
    return rounds


def generating(targets: Targets) -> None:
    ours, theirs = Pipe()
    (stand_in := Process(target=serve_stand_in, args=[theirs], daemon=True)).start()
    with tempfile.TemporaryDirectory() as folder:
        site, writer = Site(Path(folder), 1000), Writer(2)
        prompts = Path(folder) / "prompts.jsonl"
        prompts.write_text("".join(json.dumps({"prompt": writer.prompt()}) + "\n" for _ in range(PROMPTS)))
        site.command("import", SLUG, prompts)
        site.command("endpoint", SLUG, "new", "--url", ours.recv(), "--model", "m", "--concurrency", CONCURRENCY)
        token = site.command("token", SLUG, "benchmark", "--role", "curator")["token"]
        link = site.command("invite", SLUG, "--name", "voter")["url"]
        with site.serving():
            (voter := Annotator(site.port)).enter(link)
            until = time.monotonic() + 30
            idle = vote_while(voter, lambda: time.monotonic() < until)[2:]
            start_generating(site.port, token)
            unfinished = "SELECT 1 FROM jobs_job WHERE kind = 'generate' AND status IN ('waiting', 'running')"
            busy = vote_while(voter, lambda: bool(site.query(unfinished)))
            times = "SELECT started, finished FROM jobs_job WHERE kind = 'generate' AND status = 'succeeded'"
            ((started, finished),) = site.query(times)
    ours.send("stop")
    calls = ours.recv()
    stand_in.join()
    seconds = (np.datetime64(finished) - np.datetime64(started)) / np.timedelta64(1, "s")
    possible, rate = CONCURRENCY / DELAY, len(calls) / seconds
    steady = len(calls) / (calls[-1] + DELAY - calls[0])
    rows = [[f"{len(calls):,}", f"{possible:.0f}", f"{steady:.1f}", f"{rate:.1f}"]]
    show_table("Calls a second", ("Calls", "Possible", "First call to last", "The whole job"), rows)
    figures = {name: np.percentile(ms, [50, 95, 100]) for name, ms in (("Idle", idle), ("Generating", busy))}
    rows = [[name, *(f"{one:.0f}" for one in ms)] for name, ms in figures.items()]
    show_table("A voter's round, in ms", ("Server", "Median", "95%", "Most"), rows)
    targets.at_least("Generating, as a share of the possible rate", rate / possible, 0.8)
    targets.at_most(
        "A voter's round meanwhile at 95%, as a share of one call", figures["Generating"][1] / 1000 / DELAY, 1
    )


def start_generating(port: int, token: str) -> None:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with closing(HTTPConnection(HOST, port)) as connection:
        connection.request(
            "POST", f"/api/v1/projects/{SLUG}/generate/", '{"endpoints": ["new"], "samples": 2}', headers
        )
        if (answer := connection.getresponse()).status != 202:
            sys.exit(answer.read().decode())
