"""What the proxy adds to a request, beside LiteLLM's proxy, and what 500 open streams take. Linux only.

    python benchmarks/proxy.py --litellm VENV

VENV is an environment of its own with `litellm[proxy]`. Both proxies run as one process, against one stand-in.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from multiprocessing import Pipe, Process
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlsplit

import psutil
from harness import ROOT, Targets, cpu_seconds, data_folder, show_table
from rich.progress import track
from router_data import read_lines

from learning.encoder.encoders import DEFAULT, LEXICAL

sys.path.append(str(ROOT / "tests"))
from services.servers import free_port
from support.stand_in import DONE, StandIn, Stream, chunk, completion, counted

DATA, TRAINING_ROWS = "gsm8k", 1000
ENCODERS = {"lexical": LEXICAL, "default": DEFAULT}
# The servers take turns, so that a slow minute of the machine's falls on all alike.
TURNS, REQUESTS, WARM_UP = 5, 200, 50
# Our log is written four times a second, so a trickle of requests shares each write among fewer.
TRICKLE_REQUESTS, TRICKLE_PAUSE = 40, 0.1
WORDS = 100
STREAMS, STREAM_PAUSE = 500, 0.1
LITELLM_KEY = "sk-benchmark"


@dataclass(frozen=True)
class Target:
    name: str
    url: str
    key: str
    model: str
    pid: int = 0

    def connect(self) -> HTTPConnection:
        return HTTPConnection(urlsplit(self.url).netloc, timeout=300)

    def ask(self, connection: HTTPConnection, task: str, stream: bool) -> tuple[float, bytes]:
        """Return the seconds until the first bytes of the answer, and all of it."""
        body = json.dumps({"model": self.model, "messages": [{"role": "user", "content": task}], "stream": stream})
        headers, started = (
            {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"},
            time.perf_counter(),
        )
        connection.request("POST", "/v1/chat/completions", body.encode(), headers)
        answer = connection.getresponse()
        first, waited = answer.read1(), time.perf_counter() - started
        content = first + answer.read()
        if answer.status != 200:
            sys.exit(f"{self.name} answered {answer.status}: {content[:300]!r}")
        return waited, content


def words_for(task: str) -> list[str]:
    return [f" {task.rpartition('#')[2][:8]}-{number}" for number in range(WORDS)]


def serve_stand_in(pipe: Any) -> None:
    """Answer at once with `WORDS` words. A task with a # gets them slowly, once `STREAMS` such are open."""
    all_open = threading.Barrier(STREAMS, timeout=240)

    def answer(body: dict[str, Any]) -> Any:
        task = body["messages"][-1]["content"]
        if not re.search(r"#\d+$", task):
            return completion("".join(words_for("word")))
        all_open.wait()
        pieces = [block for word in words_for(task) for block in (chunk(word), STREAM_PAUSE)]
        return Stream([*pieces, chunk(finish="stop"), counted(), DONE])

    StandIn.request_queue_size = 2 * STREAMS
    with StandIn() as server:
        server.answer = answer
        pipe.send(server.url)
        pipe.recv()


@contextmanager
def running(command: list[Any], environment: dict[str, str], port: int, probe: str, log: Path) -> Iterator[int]:
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), env=environment, stdout=output, stderr=output)
    try:
        while process.poll() is None:
            with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", probe)
                if connection.getresponse().status == 200:
                    break
            time.sleep(0.2)
        else:
            sys.exit(log.read_text())
        yield process.pid
    finally:
        process.terminate()
        process.wait()


def start_ours(held: ExitStack, folder: Path, url: str) -> dict[str, Target]:
    """Give each encoder a project with a trained router, all in one proxy on SQLite."""
    environment = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
    environment["TIEBREAK_HOME"], program = str(folder / "home"), [sys.executable, "-m", "tiebreak"]

    def command(*arguments: Any) -> Any:
        return json.loads(subprocess.check_output([*program, *map(str, arguments), "--json"], env=environment))

    rows, prices = folder / "rows.jsonl", data_folder() / "routing" / DATA / "prices.json"
    rows.write_text("".join(json.dumps(row) + "\n" for row in read_lines(DATA, "train")[:TRAINING_ROWS]))
    models, keys = list(json.loads(prices.read_text())), {}
    for slug, encoder in track(ENCODERS.items(), "Training the routers"):
        command("router", "retrain", slug, "--seed-rows", rows, "--prices", prices, "--encoder", encoder)
        for model in models:
            command("endpoint", slug, model, "--url", url, "--model", model)
        keys[slug] = command("token", slug, "benchmark", "--role", "service", "--monthly-budget", 1000)["token"]
    port = free_port()
    pid = held.enter_context(
        running([*program, "proxy", "--port", port], environment, port, "/healthz", folder / "ours")
    )
    address = f"http://127.0.0.1:{port}"
    routed = {slug: Target(f"Routed, {slug} encoder", address, key, "tiebreak", pid) for slug, key in keys.items()}
    return {"named": Target("Tiebreak, named", address, keys["default"], models[0], pid), **routed}


def start_litellm(held: ExitStack, folder: Path, url: str, venv: Path) -> Target:
    """Start it as its manual does for one model, with a master key and no database."""
    model = {
        "model_name": "named",
        "litellm_params": {"model": "openai/gpt-4o-mini", "api_base": url, "api_key": "none"},
    }
    config, port = folder / "litellm.yaml", free_port()
    config.write_text(json.dumps({"model_list": [model], "general_settings": {"master_key": LITELLM_KEY}}))
    environment = {"PATH": os.environ["PATH"], "LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}
    flags = ["--config", config, "--host", "127.0.0.1", "--port", port, "--telemetry", "False"]
    started = running([venv / "bin" / "litellm", *flags], environment, port, "/health/liveliness", folder / "theirs")
    return Target("LiteLLM, named", f"http://127.0.0.1:{port}", LITELLM_KEY, "named", held.enter_context(started))


def time_requests(targets: list[Target], tasks: list[str], stream: bool, pause: float) -> dict[Target, list[float]]:
    """Return each target's median ms to the first bytes and to the last, and its process's ms of CPU a request."""
    firsts, wholes, cpu = defaultdict(list), defaultdict(list), defaultdict(float)
    size = TRICKLE_REQUESTS if pause else REQUESTS
    for turn in track(range(TURNS), "Timing"):
        for target in targets:
            with closing(target.connect()) as connection:
                for task in tasks[-(WARM_UP if turn == 0 else 1) :]:
                    target.ask(connection, task, stream)
                time.sleep(0.5)
                before = cpu_seconds(target.pid) if target.pid else 0
                for task in tasks[turn * size : (turn + 1) * size]:
                    started = time.perf_counter()
                    firsts[target].append(target.ask(connection, task, stream)[0])
                    wholes[target].append(time.perf_counter() - started)
                    time.sleep(pause)
                # What either does after its answer counts too.
                time.sleep(0.5)
                cpu[target] += (cpu_seconds(target.pid) if target.pid else 0) - before
    return {
        one: [1000 * median(firsts[one]), 1000 * median(wholes[one]), 1000 * cpu[one] / len(wholes[one])]
        for one in targets
    }


def compare(results: Targets, direct: Target, theirs: Target, ours: dict[str, Target], tasks: list[str]) -> None:
    for case, stream, pause in (
        ("A whole answer", False, 0),
        ("A stream", True, 0),
        ("Ten a second", False, TRICKLE_PAUSE),
    ):
        found = time_requests([direct, theirs, *ours.values()], tasks, stream, pause)
        first, whole, _ = found.pop(direct)
        added = {target: (ms[0] - first, ms[1] - whole, ms[2]) for target, ms in found.items()}
        rows = [[target.name, *(f"{one:.2f}" for one in ms)] for target, ms in added.items()]
        show_table(f"{case}: ms added to the stand-in's {whole:.2f}", ("", "First bytes", "Last bytes", "CPU"), rows)
        for at, what in enumerate(("latency to the first bytes", "latency", "CPU")):
            if at or stream:
                results.at_most(f"{case}: {what}, over LiteLLM's", added[ours["named"]][at] / added[theirs][at], 0.5)


def hold_streams(target: Target, tasks: list[str]) -> tuple[int, float]:
    """Return how many of the streams were not exactly their own answer, and the process's peak memory in MB."""

    def is_wrong(number: int) -> bool:
        task = f"{tasks[number]} #{number}"
        with closing(target.connect()) as connection:
            *events, last = target.ask(connection, task, stream=True)[1].strip().split(b"\n\n")
        choices = [choice for event in events for choice in json.loads(event.removeprefix(b"data:"))["choices"]]
        text = "".join(choice["delta"].get("content") or "" for choice in choices)
        return text != "".join(words_for(task)) or last != DONE.strip()

    with ThreadPoolExecutor(STREAMS) as callers:
        wrong = sum(callers.map(is_wrong, range(STREAMS)))
    assert not psutil.Process(target.pid).children(), "The memory of its children would be missed."
    return wrong, int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{target.pid}/status").read_text())[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--litellm", type=Path, required=True, metavar="VENV")
    venv, results, (here, there) = parser.parse_args().litellm, Targets(), Pipe()
    Process(target=serve_stand_in, args=[there], daemon=True).start()
    url, tasks = here.recv(), [row["task"] for part in ("test", "train") for row in read_lines(DATA, part)]
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        ours, theirs = start_ours(held, folder, url), start_litellm(held, folder, url, venv)
        compare(results, Target("Direct", url, "none", "named"), theirs, ours, tasks)
        found = {target: hold_streams(target, tasks) for target in (theirs, ours["default"])}
    rows = [[target.name, wrong, f"{megabytes:.0f}"] for target, (wrong, megabytes) in found.items()]
    show_table(f"{STREAMS} streams, all open at once", ("", "Cut or mixed", "Peak MB"), rows)
    results.at_most("Streams that were cut or mixed", found[ours["default"]][0], 0)
    results.at_most("Peak memory with the streams, in MB", found[ours["default"]][1], 500)
    results.finish()


if __name__ == "__main__":
    main()
