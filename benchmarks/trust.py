"""How well a ranking survives bad annotators, and whether good ones are spared. Exits 1 on a missed target.

    python benchmarks/trust.py [--only 1 3]

The added votes are simulated. The rest are by LLMFAO's crowd workers, MT-Bench's experts and PandaLM's annotators.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import evalica
import numpy as np
import pandas as pd
import trust_data as data
from crowdkit.aggregation import NoisyBradleyTerry
from harness import Targets, show_table
from rich.progress import track
from scipy.stats import kendalltau, spearmanr
from trust_data import Row

import learning

SEEDS = range(5)
# The least tau with the clean ranking, which is 0.95 for the other attacks.
BY_LENGTH = {"Longer wins": 0.93, "Longer wins, 15% noise": 0.93, "Shorter wins": 0.93}
SWARMED_PLACE = 35
STUDIES_OF_A_SIZE = 40
SPARSE = (data.Sparse(490, 12_000, 600), data.Sparse(300, 3_000, 40), data.Sparse(490, 12_000, 600, 0.6, 1))


def through_commands(rows: list[Row], *commands: str) -> Any:
    """Run the commands on a file of the rows, named FILE, in a new installation. Return the last one's document."""
    with TemporaryDirectory() as home:
        file = Path(home, "votes.jsonl")
        file.write_text("\n".join(map(json.dumps, rows)))
        env = {**os.environ, "TIEBREAK_HOME": home, "DATABASE_URL": ""}
        for command in commands:
            words = [str(file) if word == "FILE" else word for word in command.split()]
            done = subprocess.run(
                [sys.executable, "-m", "tiebreak", *words, "--json"], env=env, capture_output=True, check=True
            )
    return json.loads(done.stdout)


def ranked(rows: list[Row]) -> Any:
    return through_commands(rows, "rank FILE")


def in_a_project(rows: list[Row]) -> Any:
    return through_commands(rows, "import study FILE", "leaderboard study")


def scores(report: Any) -> pd.Series:
    return pd.Series({model["name"]: model["score"] for model in report["models"]})


def distrusted(report: Any) -> pd.Series:
    return pd.Series({one["name"]: one["weight"] < 0.5 for one in report["annotators"]})


def with_evalica(rows: list[Row]) -> pd.Series:
    winners = {1: evalica.Winner.X, -1: evalica.Winner.Y, 0: evalica.Winner.Draw}
    lefts, rights = ([row[side] for row in rows] for side in ("model_a", "model_b"))
    return evalica.bradley_terry(lefts, rights, [winners[data.SIDES[row["winner"]]] for row in rows]).scores


def with_noisy_bt(rows: list[Row]) -> pd.Series:
    """crowd-kit has no ties, so they are dropped."""
    decisive = [row for row in rows if row["winner"] != "tie"]
    table = [(row["annotator"], row["model_a"], row["model_b"], row[f"model_{row['winner']}"]) for row in decisive]
    return NoisyBradleyTerry(n_iter=200).fit_predict(pd.DataFrame(table, columns=["worker", "left", "right", "label"]))


PEERS: dict[str, Callable[[list[Row]], pd.Series]] = {"evalica": with_evalica, "crowd-kit NoisyBT": with_noisy_bt}


def tau(first: pd.Series, second: pd.Series) -> float:
    return float(kendalltau(first, second[first.index]).statistic)


def bad_voters(targets: Targets) -> None:
    rows, table = data.read_public()["LLMFAO"], []
    clean, theirs = scores(ranked(rows)), {name: peer(rows) for name, peer in PEERS.items()}
    for name, attack in track((data.ATTACKS | data.UNNAMED).items(), "Adding bad annotators"):
        runs = [data.contaminate(rows, attack, seed) for seed in SEEDS]
        reports = [ranked(run) for run in runs]
        taus = [tau(clean, scores(report)) for report in reports]
        caught = [distrusted(report).filter(like="bad-").mean() for report in reports]
        peers = [[tau(theirs[name], peer(run)) for run in runs] for name, peer in PEERS.items()]
        table.append(
            [name, f"{attack.share:.0%}", *(f"{np.mean(one):.3f} ({min(one):.3f})" for one in [taus, *peers, caught])]
        )
        if name in data.ATTACKS:
            targets.at_least(f"{name}: tau with the clean ranking", np.mean(taus), BY_LENGTH.get(name, 0.95))
            targets.at_least(f"{name}: share of bad annotators under 0.5", np.mean(caught), 0.9)
        if name in BY_LENGTH:
            targets.at_least(f"{name}: tau in a project", tau(clean, scores(in_a_project(runs[0]))), BY_LENGTH[name])
    columns = ["Added", "Of all votes", "Tiebreak", *PEERS, "Caught"]
    show_table("Kendall's tau with each method's clean ranking: mean (worst seed)", columns, table)


def swarm(targets: Targets) -> None:
    rows = data.read_public()["LLMFAO"]
    model = scores(ranked(rows)).index[SWARMED_PLACE - 1]
    runs = [data.add_swarm(rows, model, seed) for seed in SEEDS]
    boards = {
        "rank": [scores(ranked(run)) for run in runs],
        "A project": [scores(in_a_project(run)) for run in runs],
        "evalica": [with_evalica(run) for run in runs],
    }
    places = {name: [int(board.rank(ascending=False)[model]) for board in each] for name, each in boards.items()}
    show_table(f"The place of a model that was {SWARMED_PLACE}th before a swarm", ["Method", "By seed"], places.items())
    moved = np.abs(np.subtract(places["rank"] + places["A project"], SWARMED_PLACE))
    targets.at_most("Places that a swarm moves its model", moved.max(), 3)


def honest_voters(targets: Targets) -> None:
    public = data.read_public()
    reports = {name: ranked(rows) for name, rows in public.items()}
    low = {name: distrusted(report) for name, report in reports.items()}
    targets.at_most("MT-Bench experts under 0.5", low["MT-Bench"].sum(), 1)
    targets.at_most("PandaLM annotators under 0.5", low["PandaLM"].sum(), 0)
    plain = scores(through_commands(public["LLMFAO"], "rank FILE --plain"))
    targets.at_least("Clean LLMFAO: tau of weighted with plain", tau(scores(reports["LLMFAO"]), plain), 0.85)
    random = np.random.default_rng(0)
    for kind in track(data.HONEST_STUDIES, "Simulating honest studies"):
        studies = (data.honest_study(kind, raters, random) for raters in [1, 2, 3, 4, 5] * STUDIES_OF_A_SIZE)
        low[kind] = pd.concat([distrusted(learning.rank(study)) for study in studies])
        targets.at_most(f"{kind}: share of raters under 0.5", low[kind].mean(), 0.02)
    show_table("Annotators under 0.5", ["Data", "Under", "Of"], [[n, one.sum(), len(one)] for n, one in low.items()])


def graded_skill(targets: Targets) -> None:
    # evalica has no prior, and gives no order on studies this sparse.
    methods, table = {"Tiebreak": lambda rows: scores(ranked(rows)), "crowd-kit NoisyBT": with_noisy_bt}, []
    for shape in track(SPARSE, "Simulating sparse studies"):
        found: dict[str, list[float]] = {name: [] for name in methods}
        for rows, truth in (data.sparse_study(shape, seed) for seed in SEEDS):
            for name, method in methods.items():
                fitted = method(rows)
                found[name].append(spearmanr(fitted, pd.Series(truth)[fitted.index]).statistic)
        table.append([*shape, *(f"{np.mean(one):.3f}" for one in found.values())])
        lead = np.mean(found["Tiebreak"]) - np.mean(found["crowd-kit NoisyBT"])
        targets.at_least(f"{tuple(shape)}: Spearman above NoisyBT's", lead, 0.001)
    show_table("Spearman's rho with the truth", [*data.Sparse._fields, *methods], table)


def main() -> None:
    parts = (bad_voters, swarm, honest_voters, graded_skill)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=int, nargs="+", choices=range(1, len(parts) + 1), help="The parts to run.")
    only, targets = parser.parse_args().only, Targets()
    for number, part in enumerate(parts, 1):
        if not only or number in only:
            part(targets)
    targets.finish()


if __name__ == "__main__":
    main()
