"""How fast `generate` runs as a job of a real server, and what it costs a voter meanwhile."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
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

PROMPTS, CONCURRENCY, DELAY = 5000, 32, 0.2
# A voter answers this often, which is far quicker than a person does.
PAUSE = 0.5
JOBS = "jobs_job WHERE kind = 'generate'"


def serve_stand_in(pipe: Any) -> None:
    """Answer with 850 characters after `DELAY`. It is a process of its own, as a real server would be."""
    writer = Writer(1)
    with StandIn(DELAY) as server:
        server.answer = lambda body: completion(writer.response())
        pipe.send(server.url)
        pipe.recv()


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
    Process(target=serve_stand_in, args=[theirs], daemon=True).start()
    url, rounds, rates = ours.recv(), {}, {}
    with tempfile.TemporaryDirectory() as folder:
        site, writer, prompts = Site(Path(folder), 1000), Writer(2), Path(folder) / "prompts.jsonl"
        prompts.write_text("".join(json.dumps({"prompt": writer.prompt()}) + "\n" for _ in range(PROMPTS)))
        site.command("import", SLUG, prompts)
        token = site.command("token", SLUG, "benchmark", "--role", "curator")["token"]
        for name in ("first", "second", "third"):
            settings = ("--model", name, "--concurrency", CONCURRENCY, "--price-in", 1, "--price-out", 1)
            site.command("endpoint", SLUG, name, "--url", url, *settings)

        def is_generating() -> bool:
            return bool(site.query(f"SELECT 1 FROM {JOBS} AND status IN ('waiting', 'running')"))

        with site.serving():
            for case, order in (
                ("Alone", {"endpoints": ["first"]}),
                ("Under a cap", {"endpoints": ["second"], "max_cost": 100}),
            ):
                start_generating(site.port, token, order)
                while is_generating():
                    time.sleep(PAUSE)
                rates[case] = last_rate(site)
            (voter := Annotator(site.port)).enter(site.command("invite", SLUG, "voter")["url"])
            until = time.monotonic() + 30
            rounds["Idle"] = vote_while(voter, lambda: time.monotonic() < until)[2:]
            start_generating(site.port, token, {"endpoints": ["third"]})
            rounds["Generating"] = vote_while(voter, is_generating)
            rates["Beside a voter and the refits"] = last_rate(site)
    ours.send("stop")
    possible = CONCURRENCY / DELAY
    rows = [[case, f"{rate:.1f}", f"{rate / possible:.1%}"] for case, rate in rates.items()]
    show_table("Calls, from the job's start to its end", ("", "A second", "Of the possible"), rows)
    figures = {name: np.percentile(ms, [50, 95, 100]) for name, ms in rounds.items()}
    rows = [[name, *(f"{one:.0f}" for one in ms)] for name, ms in figures.items()]
    show_table("A voter's round, in ms", ("Server", "Median", "95%", "Most"), rows)
    for case, rate in rates.items():
        targets.at_least(f"{case}: share of the possible rate", rate / possible, 0.8)
    targets.at_most("A voter's round at 95%, as a share of one call", figures["Generating"][1] / 1000 / DELAY, 1)


def last_rate(site: Site) -> float:
    started, finished, result = site.query(f"SELECT started, finished, result FROM {JOBS} ORDER BY id DESC")[0]
    seconds = (datetime.fromisoformat(finished) - datetime.fromisoformat(started)).total_seconds()
    return json.loads(result)["generated"] / seconds


def start_generating(port: int, token: str, order: dict[str, Any]) -> None:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with closing(HTTPConnection(HOST, port)) as connection:
        connection.request("POST", f"/api/v1/projects/{SLUG}/generate/", json.dumps(order), headers)
        if (answer := connection.getresponse()).status != 202:
            sys.exit(answer.read().decode())
