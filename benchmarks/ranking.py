"""The leaderboard beside evalica, choix and arena-rank: python benchmarks/ranking.py [--only N]..."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import ranking_peers as peers
from harness import Targets, data_folder, show_table
from ranking_data import Log, llmfao, names, population_scores, read_rows, simulate
from ranking_peers import Run, Scores, timed

import learning

RUNS, SPLITS, REPEATS = 200, 20, 3
# How many prompts, and the sd of the responses around their models.
STUDIES = [(40, 1), (7, 1), (6, 1), (6, 0.3)]
# On either side of each change of method.
SIZES = (250, 251, 500, 501, 1000, 1001)
WITH_INTERVALS: dict[str, Callable[[Log], Run]] = {"tiebreak": peers.tiebreak, "arena-rank": peers.arena_rank_intervals}


def largest_gap(ours: Scores, theirs: Scores) -> float:
    return max(abs(ours[name][0] - figures[0]) for name, figures in theirs.items())


def correctness(targets: Targets) -> None:
    crowd, rows = llmfao(data_folder()), read_rows(data_folder() / "preferences/arena/counts.csv")
    arena = Log(*([row[key] for row in rows] for key in ("model_a", "model_b", "winner")))
    counts = [int(row["count"]) for row in rows]
    gaps = {
        "LLMFAO": largest_gap(peers.tiebreak(crowd)(), peers.evalica(crowd)()),
        "Arena counts": largest_gap(peers.tiebreak(arena, count=counts)(), peers.evalica(arena, counts)()),
    }
    for name, gap in gaps.items():
        targets.at_most(f"1. {name}: largest gap from evalica's scores", gap, 0.02)
    counted = learning.rank(**arena.columns(), count=counts, plain=True)["votes"]
    targets.at_most(f"1. Arena counts: votes missed, of {sum(counts):,}", abs(sum(counts) - counted), 0)


def covered(library: Callable[[Log], Run], prompts: int, spread: float) -> float:
    truth = np.linspace(-1, 1, 12)
    population = dict(zip(names(12), population_scores(truth, spread), strict=True))
    boards = [library(simulate(truth, 150 * prompts, seed, prompts, spread))() for seed in range(RUNS)]
    return float(np.mean([low < population[name] < high for one in boards for name, (_, low, high) in one.items()]))


def halves_agree(library: Callable[[Log], Run], log: Log) -> float:
    """The share of models whose scores on two halves of the prompts differ by less than their joint margin."""
    rng, prompts, agreed = np.random.default_rng(2), sorted(set(log.prompt or [])), []
    for _ in range(SPLITS):
        half = set(rng.permutation(prompts)[: len(prompts) // 2].tolist())
        boards = [library(log.on_prompts(part))() for part in (half, set(prompts) - half)]
        shared = sorted(boards[0].keys() & boards[1].keys())
        one, other = (np.array([board[name] for name in shared]).T for board in boards)
        gap = one[0] - other[0]
        agreed += list(np.abs(gap - gap.mean()) <= np.hypot(one[2] - one[0], other[2] - other[0]))
    return float(np.mean(agreed))


def coverage(targets: Targets) -> None:
    rows = []
    for prompts, spread in STUDIES:
        name = f"{prompts} prompts, response effects of sd {spread}"
        rows.append((name, [covered(library, prompts, spread) for library in WITH_INTERVALS.values()], 0.92, 0.98))
    crowd = llmfao(data_folder())
    agreed = [halves_agree(library, crowd) for library in WITH_INTERVALS.values()]
    rows.append((f"LLMFAO, {SPLITS} splits of the prompts", agreed, 0.9, 0.99))
    show_table(
        f"2. How often 95% intervals hold; each simulation has {RUNS} runs",
        ["Study", *WITH_INTERVALS],
        [(name, *(f"{share:.1%}" for share in shares)) for name, shares, _, _ in rows],
    )
    for name, (ours, _), least, most in rows:
        targets.at_least(f"2. {name}", ours, least)
        targets.at_most(f"2. {name}", ours, most)


def process_seconds(*command: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def many_votes(targets: Targets) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "votes.csv"
        simulate(np.random.default_rng(3).normal(size=200), 2_000_000, seed=3).write(path)
        log = Log.read(path)
        command = process_seconds(Path(sys.executable).with_name("tiebreak"), "rank", path, "--plain")
        script = process_seconds(sys.executable, "-c", peers.EVALICA_SCRIPT, path)
    # In turns, so that a busy moment slows both.
    quick = [peers.tiebreak(log), peers.evalica(log)]
    ours, evalica = np.min([[timed(run)[0] for run in quick] for _ in range(REPEATS)], axis=0)
    arena, choix = timed(peers.arena_rank(log))[0], timed(peers.choix(log))[0]
    rows = [
        ("tiebreak, with intervals", ours, ours),
        ("evalica, scores only", evalica, ours),
        ("arena-rank, with intervals", arena, ours),
        ("choix, scores only", choix, ours),
        ("Process from CSV: tiebreak rank --plain", command, command),
        ("Process from CSV: pandas and evalica", script, command),
    ]
    show_table(
        "3. 2,000,000 votes on 200 models",
        ["Library", "CPU seconds", "Times ours"],
        [(name, f"{seconds:.2f}", f"{seconds / base:.1f}") for name, seconds, base in rows],
    )
    targets.at_least("3. Times faster than evalica", evalica / ours, 5)
    targets.at_least("3. Times faster than arena-rank", arena / ours, 20)
    targets.at_least("3. Times faster than the script, as a process", script / command, 1)


def many_items(targets: Targets) -> None:
    costs, rows = {}, []
    for library in ("tiebreak", "arena-rank", "evalica", "choix"):
        child = subprocess.run([sys.executable, peers.__file__, library], capture_output=True, text=True, check=False)
        if child.returncode == 0:
            cost = costs[library] = json.loads(child.stdout)
            rows.append((library, f"{cost['seconds']:.2f}", f"{cost['megabytes']:.0f}", f"{cost['correlation']:.3f}"))
        elif library in ("evalica", "choix") and "memory" in child.stderr.lower():
            rows.append((library, "", f"out of memory at {peers.ADDRESS_SPACE // 2**30} GB", ""))
        else:
            sys.exit(f"{library} failed:\n{child.stderr}")
    show_table(
        "4. 500,000 votes on 50,000 items", ["Library", "CPU seconds", "Peak MB", "Correlation with truth"], rows
    )
    targets.at_most("4. Peak MB", costs["tiebreak"]["megabytes"], 1000)
    speed = costs["arena-rank"]["seconds"] / costs["tiebreak"]["seconds"]
    targets.at_least("4. Times faster than arena-rank's scores alone", speed, 4)


def any_size(targets: Targets) -> None:
    rows = []
    for models in SIZES:
        truth = np.random.default_rng(5).normal(size=models)
        columns = simulate(truth, 10_000, seed=5).columns()
        people = np.random.default_rng(5).integers(50, size=10_000).astype(str).tolist()
        runs = [partial(learning.rank, **columns, **more) for more in ({}, {"annotator": people})]
        rows.append([min(timed(run)[0] for _ in range(REPEATS)) for run in runs])
    show_table(
        "6. CPU seconds for 10,000 votes, under default settings",
        ["Models", "No annotators", "50 annotators"],
        [(f"{models:,}", *(f"{one:.2f}" for one in row)) for models, row in zip(SIZES, rows, strict=True)],
    )
    seconds = np.array(rows)
    targets.at_most("6. Times slower than with the next larger number of models", (seconds[:-1] / seconds[1:]).max(), 2)


def stored_votes(targets: Targets) -> None:
    # This part alone needs Django.
    from refitting import measure

    measure(targets)


def main() -> None:
    parts = dict(enumerate([correctness, coverage, many_votes, many_items, stored_votes, any_size], 1))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=int, choices=parts, action="append", help="run this part; may be repeated")
    targets = Targets()
    for number in parser.parse_args().only or parts:
        print(f"Part {number}: {parts[number].__name__.replace('_', ' ')}", file=sys.stderr)
        parts[number](targets)
    targets.finish()


if __name__ == "__main__":
    main()
