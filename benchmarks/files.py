"""Import and export beside a real Label Studio, and how both grow: `python benchmarks/files.py --label-studio VENV`.

All times are CPU seconds, on SQLite. Label Studio is a server that is already running, so its start-up is in no
figure. Ours is shown both as the whole command and without start-up, which is what our server would spend.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Targets, peak_megabytes, show_table
from label_studio import label_studio, pairwise_result

ROWS = 10_000
ADDED = 1_000
CROWDED = 120_000
REPEATS = 5


def comparisons(count: int, seed: int) -> Iterator[dict[str, Any]]:
    """About 2 KB of invented text each, with one simulated vote."""
    chance = random.Random(seed)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(5000)]
    text = " ".join(chance.choices(words, k=100_000))
    for number in range(count):
        prompt, a, b = (text[(at := chance.randrange(len(text) - size)) : at + size] for size in (200, 850, 850))
        model_a, model_b = chance.sample(range(8), 2)
        yield {
            **{"prompt": f"{seed}.{number} {prompt}", "response_a": a, "response_b": b},
            **{"model_a": f"model-{model_a}", "model_b": f"model-{model_b}"},
            "winner": "a" if chance.random() < 0.5 + (model_a - model_b) / 20 else "b",
            "annotator": f"simulated-{number % 20}",
        }


def single_responses(count: int, seed: int) -> Iterator[dict[str, Any]]:
    """The same texts, one scored response a row, with all of one side before the other."""
    for side in "ab":
        for row in comparisons(count // 2, seed):
            said = {"prompt": row["prompt"], "response": row[f"response_{side}"], "model": row[f"model_{side}"]}
            yield said | {"score": int(row["winner"] == side)}


@dataclass(frozen=True)
class Cost:
    whole: float
    # Without start-up.
    work: float
    megabytes: float


def median(costs: Iterable[Cost]) -> Cost:
    ordered = sorted(costs, key=lambda cost: cost.work)
    return ordered[len(ordered) // 2]


def run_timed(arguments: list[str]) -> None:
    """In a process of its own: a command, and then a line with its cost."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "tiebreak.settings"
    import django
    from django.core.management import call_command

    from tiebreak.db.schema import ensure_database

    django.setup()
    ensure_database()
    started = time.process_time()
    call_command(*arguments, "--json")
    ended = time.process_time()
    print(json.dumps([ended, ended - started, peak_megabytes()]))


class Home:
    def __init__(self, folder: Path, like: "Home | None" = None) -> None:
        self.folder: Path = shutil.copytree(like.folder, folder) if like else folder

    def run(self, *arguments: object, **expected: int) -> Cost:
        variables = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
        variables |= {"TIEBREAK_HOME": str(self.folder), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, __file__, "--timed", *map(str, arguments)]
        output = subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout
        report, _, cost = output.rstrip().rpartition("\n")
        if not expected.items() <= json.loads(report).items():
            sys.exit(f"Expected {expected}, but got {report}")
        print(arguments[0], expected, measured := Cost(*json.loads(cost)), file=sys.stderr)
        return measured

    def load(self, count: int, seed: int, rows: Callable[[int, int], Iterable[object]] = comparisons) -> Cost:
        path = self.folder / "in.jsonl"
        with path.open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows(count, seed))
        return self.run("import", "study", path, added=count)

    def export(self, count: int) -> Cost:
        return self.run("export", "study", "--format", "judgments", "-o", self.folder / "out.jsonl", rows=count)

    def study(self, count: int) -> dict[str, Cost]:
        return {"import": self.load(count, 0), "refit": self.run("fit", "study"), "export": self.export(count)}

    def adding(self) -> Cost:
        return median(self.load(ADDED, 10 + seed) for seed in range(REPEATS))


def peer_seconds(environment: Path | None) -> dict[str, float]:
    tasks = [
        {"data": row, "annotations": [{"result": pairwise_result("left" if row.pop("winner") == "a" else "right")}]}
        for row in comparisons(ROWS, 0)
    ]
    with label_studio(environment) as server:
        project = server.new_project()
        before = server.cpu_seconds()
        added = server.api("POST", f"projects/{project}/import", tasks)
        between = server.cpu_seconds()
        exported = server.api("GET", f"projects/{project}/export?exportType=JSON")
        after = server.cpu_seconds()
    if (added["task_count"], added["annotation_count"], len(exported)) != (ROWS,) * 3:
        sys.exit(f"Label Studio did not take and give {ROWS} rows: {added}")
    seconds = {"import": between - before, "export": after - between}
    print("Label Studio", seconds, file=sys.stderr)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--label-studio", type=Path, metavar="VENV", help="Default: LABEL_STUDIO_VENV.")
    environment, peers, tries = parser.parse_args().label_studio, [], []
    with tempfile.TemporaryDirectory() as scratch:
        empty = Home(Path(scratch, "empty"))
        empty.run("project", "study")
        # By turns: beside another program the same work takes more CPU seconds, and a shared machine's speed drifts.
        for number in range(REPEATS):
            peers.append(peer_seconds(environment))
            tries.append(Home(Path(scratch, f"small-{number}"), empty).study(ROWS))
        peer = {step: statistics.median(one[step] for one in peers) for step in peers[0]}
        small = {step: median(one[step] for one in tries) for step in tries[0]}
        crowded = Home(Path(scratch, "large"), empty)
        large = crowded.study(10 * ROWS)
        crowded.load(CROWDED - 10 * ROWS, 1)
        few, many = (Home(Path(scratch, f"singles-{n}"), empty).load(n, 0, single_responses) for n in (ROWS, 10 * ROWS))
        into_empty, into_crowded = empty.adding(), crowded.adding()

    costs = {f"{step} {ROWS:,}": cost for step, cost in small.items()}
    costs |= {f"{step} {10 * ROWS:,}": cost for step, cost in large.items()}
    costs |= {f"add {ADDED:,} to a new project": into_empty, f"add {ADDED:,} to {CROWDED:,}": into_crowded}
    costs |= {f"join {ROWS:,} single responses": few, f"join {10 * ROWS:,} single responses": many}
    show_table(
        "Tiebreak, in CPU seconds. An export follows the refit, so the fit is current.",
        ["Step", "Without start-up", "Whole command", "Peak MB"],
        [(step, f"{cost.work:.2f}", f"{cost.whole:.2f}", f"{cost.megabytes:.0f}") for step, cost in costs.items()],
    )
    rates = []
    for step, theirs in peer.items():
        cost = small[step]
        ours = (cost.work, cost.whole, cost.whole + small["refit"].work)
        rates.append((step, f"{ROWS / theirs:,.0f}", *(f"{ROWS / own:,.0f} ({theirs / own:.1f}x)" for own in ours)))
    columns = ["Step", "Label Studio", "Tiebreak without start-up", "Whole command", "Whole command and a refit"]
    show_table("Rows per CPU second", columns, rates)

    targets = Targets()
    for step, bound in (("import", 6), ("export", 20)):
        targets.at_least(f"{step}: times Label Studio, neither with start-up", peer[step] / small[step].work, bound)
        targets.at_most(f"{step}: time at ten times the rows", large[step].work / small[step].work, 12)
        targets.at_most(f"{step}: memory at ten times the rows", large[step].megabytes / small[step].megabytes, 1.5)
    targets.at_most("joining: memory at ten times the rows", many.megabytes / few.megabytes, 1.5)
    targets.at_most("adding to a large project, over a new one", into_crowded.work / into_empty.work, 1.5)
    targets.finish()


if __name__ == "__main__":
    run_timed(sys.argv[2:]) if sys.argv[1:2] == ["--timed"] else main()
