"""What active selection and adaptive overlap save, and how choosing a batch scales. Exits 1 on a missed target.

    OMP_NUM_THREADS=1 python benchmarks/selection.py [--only 1|2|4|5]

1 is the votes needed for a ranking, 2 is adaptive overlap, 4 is scale, and 5 is 1 with noise; 3 is in reward.py.
All votes are simulated, except the replay of those by LLMFAO's crowd workers.
"""

import argparse
import csv
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from harness import Targets, data_folder, peak_megabytes, show_table
from ranking_data import population_scores
from rich.console import Console
from rich.progress import track

from learning.simulation.report import votes_to_reach
from learning.simulation.run import Run
from learning.simulation.study import Study
from learning.stats.consensus import settle, wants_vote
from learning.stats.ranking.leaderboard import rank_models
from learning.stats.selection.candidates import Candidates, draw_pairs
from learning.stats.selection.priorities import prioritise
from learning.stats.selection.strategies import STRATEGIES
from learning.stats.trust.assessment import assess
from learning.stats.votes import Votes, sum_by

# Settings were tried out on seeds from 1,000 up.
SEEDS = range(20)
# With 20, chance alone moves the coverage of 30 models by 2 points.
RANKING_SEEDS = range(60)
HONEST = Study(prompts=300, response_spread=0, random_voters=0, gold_rate=0, rounds=15)
RANKINGS = {
    "60 models of sd 2": (replace(HONEST, models=60, model_spread=2, votes=3000), 0.58),
    "30 models of sd 1": (replace(HONEST, models=30, model_spread=1, votes=6000), 0.75),
}
JUDGED = ("hybrid", "leaderboard")
COVERAGE = 0.935, 0.97
# The simulator's own spread of responses and share of gold, and a crowd of whom 20% are bad.
NOISY = {
    "response_spread": Study.response_spread,
    "gold_rate": Study.gold_rate,
    "random_voters": 0.1,
    "inverted_voters": 0.05,
    "left_voters": 0.05,
}
MIXED = Study(
    votes=40_000,
    runs=1,
    strategy="random",
    models=10,
    prompts=4000,
    responses=2,
    response_spread=1,
    annotators=40,
    random_voters=0.2,
    inverted_voters=0.1,
    overlap=2,
    rounds=16,
)
OVERLAPS = {
    "2 to 3 votes, qualification round of 10": replace(MIXED, max_overlap=3, qualification_size=10),
    "2 to 5 votes, qualification round of 10": replace(MIXED, max_overlap=5, qualification_size=10),
    "2 to 3 votes, no round": replace(MIXED, max_overlap=3),
}


def shown(items, label):
    return track(items, label, console=Console(stderr=True), transient=True)


def ranking_run(study: Study, seed: int) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Return the votes, the taus there, the share of final intervals that hold, and the scores' slope on the truth."""
    run = Run(study, seed, trust=study.random_voters > 0)
    votes, tau = np.array([(spent, run.tau()) for spent in run.rounds()]).T
    truth = population_scores(run.world.score, study.response_spread) if study.response_spread else run.world.score
    board = {one["name"]: one for one in rank_models(run.votes, run.weights)["models"]}
    low, score, high = (np.array([board[name][key] for name in run.votes.models]) for key in ("low", "score", "high"))
    return votes, tau, float(np.mean((low <= truth) & (truth <= high))), float(score @ truth / (truth @ truth))


def share_needed(votes: np.ndarray, taus: np.ndarray, random: np.ndarray, rows: np.ndarray) -> float:
    needed = votes_to_reach(random[rows].mean(axis=0)[-1], votes, taus[rows].mean(axis=0))
    return np.inf if needed is None else needed / votes[-1]


def compare(name: str, study: Study, strategies: Sequence[str], seeds: range) -> dict[str, tuple[float, float]]:
    """Show a table, and return each strategy's share of random's votes and its coverage."""
    everyone, table, found, curves = np.arange(len(seeds)), [], {}, {}
    draws = np.random.default_rng(0).choice(everyone, (500, len(seeds)))
    with ProcessPoolExecutor() as pool:
        for strategy in dict.fromkeys(["random", *strategies]):
            runs = pool.map(partial(ranking_run, replace(study, strategy=strategy)), seeds)
            votes, curves[strategy], covered, slope = map(np.array, zip(*runs, strict=True))
            needed = partial(share_needed, votes.mean(axis=0), curves[strategy], curves["random"])
            found[strategy] = needed(everyone), covered.mean()
            shares = (found[strategy][0], *np.sort([needed(rows) for rows in draws])[[25, 474]])
            mean, low, high = ("over 1" if np.isinf(one) else f"{one:.2f}" for one in shares)
            tau = f"{curves[strategy][:, -1].mean():.3f}"
            table.append([strategy, tau, mean, f"{low} to {high}", f"{covered.mean():.1%}", f"{slope.mean():.3f}"])
            print(name, *table[-1], sep=" | ", file=sys.stderr, flush=True)
    columns = ["Strategy", "Final tau", "Share of random's votes", "90% bootstrap", "Coverage", "Scale"]
    show_table(f"{name}, {study.votes:,} simulated votes", columns, table)
    return found


def ranking(targets: Targets) -> None:
    for name, (study, bound) in RANKINGS.items():
        for strategy, (share, covered) in compare(name, study, STRATEGIES, RANKING_SEEDS).items():
            if strategy in JUDGED:
                targets.at_most(f"{name}, {strategy}: share of random's votes", share, bound)
            targets.at_least(f"{name}, {strategy}: coverage of 95% intervals", covered, COVERAGE[0])
            targets.at_most(f"{name}, {strategy}: coverage of 95% intervals", covered, COVERAGE[1])


def noisy_ranking(targets: Targets) -> None:
    for name, (study, _) in RANKINGS.items():
        share, covered = compare(f"{name}, noisy", replace(study, **NOISY), ["hybrid"], RANKING_SEEDS)["hybrid"]
        targets.at_most(f"{name}, noisy, hybrid: share of random's votes", share, 1)
        targets.at_least(f"{name}, noisy, hybrid: coverage of 95% intervals", covered, COVERAGE[0])
        targets.at_most(f"{name}, noisy, hybrid: coverage of 95% intervals", covered, COVERAGE[1])


def majority_of_five(seed: int) -> float:
    run = Run(replace(MIXED, overlap=5, gold_rate=0, rounds=1), seed, trust=False)
    list(run.rounds())
    return run.accuracy()


def overlap(targets: Targets) -> None:
    majority = np.mean([majority_of_five(seed) for seed in shown(SEEDS, "Majority of 5")])
    table = [["Majority of 5, no gold", "5.00", f"{majority:.1%}"]]
    for name, study in OVERLAPS.items():
        results = []
        for seed in shown(SEEDS, name):
            run = Run(study, seed)
            results.append((max(run.rounds()) / run.comparisons(), run.accuracy(), run.comparisons()))
        cost, accuracy, comparisons = np.mean(results, axis=0)
        assert comparisons == study.prompts
        table.append([name, f"{cost:.2f}", f"{accuracy:.1%}"])
        if len(table) == 2:
            targets.at_most(f"{name}: paid answers per comparison", cost, 3)
            targets.at_least(f"{name}: accuracy, against a majority of 5", accuracy, round(majority, 4))
    title = "4,000 comparisons, 40 simulated annotators; gold, repeats and qualification are paid for"
    show_table(title, ["Overlap", "Answers per comparison", "Accuracy"], table)
    replay()


def read_llmfao() -> Votes:
    with (data_folder() / "preferences/llmfao/crowd-comparisons.csv").open() as file:
        rows = list(csv.DictReader(file))
    models, sides = np.unique([[row[side] for row in rows] for side in ("left", "right")], return_inverse=True)
    coded = {key: np.unique([row[key] for row in rows], return_inverse=True) for key in ("id", "prompt", "worker")}
    return Votes.of(
        [{"left": 3, "tie": 0, "right": -3}[row["winner"]] for row in rows],
        comparison=coded["id"][1],
        prompt=coded["prompt"][1],
        annotator=coded["worker"][1],
        model_a=sides.reshape(2, -1)[0],
        model_b=sides.reshape(2, -1)[1],
        flipped=0,
        models=tuple(models.tolist()),
        annotators=tuple(coded["worker"][0].tolist()),
    )


def conclusions(votes: Votes, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each comparison's side, and the models' scores in the order of their names."""
    weights = assess(votes).weights
    board = sorted(rank_models(votes, weights)["models"], key=lambda one: one["name"])
    side = np.sign(sum_by(votes.comparison, weights * votes.preference, size).round(9))
    return side, np.array([one["score"] for one in board])


def replay() -> None:
    """Each comparison's real votes are revealed in a random order. Trust is learned only from those revealed."""
    from scipy.stats import kendalltau

    votes = read_llmfao()
    size = votes.comparison.max() + 1
    side, score = conclusions(votes, size)
    results: dict[str, list] = {"Adaptive, from 2": [], "Fixed 2": [], "Fixed 3": []}
    for seed in shown(SEEDS, "Replaying LLMFAO"):
        order = np.lexsort((np.random.default_rng(seed).random(len(votes)), votes.comparison))
        turn = np.empty(len(votes), np.int64)
        turn[order] = np.arange(len(votes)) - np.searchsorted(votes.comparison[order], votes.comparison[order])
        seen = turn < 2
        weight = assess(votes.take(seen)).weight[votes.annotator]
        for number in range(2, turn.max() + 1):
            settled = settle(votes.comparison[seen], votes.preference[seen], weight[seen], size).settled
            seen |= (turn == number) & wants_vote(np.full(size, number), settled, 2, len(votes))[votes.comparison]
        for rows, kept in zip(results.values(), (seen, turn < 2, turn < 3), strict=True):
            our_side, our_score = conclusions(votes.take(kept), size)
            same, opposite = (our_side == side).mean(), (our_side * side < 0).mean()
            rows.append((1 - kept.mean(), same, opposite, kendalltau(our_score, score).statistic))
    table = [
        [name, *map(str.format, ("{:.1%}", "{:.1%}", "{:.1%}", "{:.3f}"), np.mean(rows, axis=0))]
        for name, rows in results.items()
    ]
    columns = ["Overlap", "Votes saved", "Same side", "Opposite side", "Tau"]
    show_table(f"LLMFAO replayed, against all {len(votes):,} of its votes", columns, table)


def choose_from(prompts: int) -> tuple[float, float]:
    """The least CPU seconds of three to draw 8 pairs for each prompt and choose 500, and the peak in GB."""
    random = np.random.default_rng(0)
    prompt, model = np.repeat(np.arange(prompts), 8), np.tile(np.arange(8), prompts)
    vectors = random.standard_normal((prompts, 384), np.float32)
    a, b = draw_pairs(prompt, (np.arange(prompts) % 2) * 2, 0)
    sides = {"response_a": a, "response_b": b, "model_a": model[a], "model_b": model[b]}
    votes, seconds = Votes.of(random.choice([-3, 3], len(a)), prompt=prompt[a], **sides), []
    for seed in range(3):
        start = time.process_time()
        one, other = draw_pairs(prompt, 8, seed, (a, b))
        candidates = Candidates(prompt[one], one, other, model[one], model[other], np.zeros_like(one))
        prioritise(votes, None, candidates, seed=seed, vectors=vectors)
        seconds.append(time.process_time() - start)
    return min(seconds), peak_megabytes() / 1024


def scale(targets: Targets) -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        small, large = pool.map(choose_from, (10_000, 100_000))
    rows = [[name, f"{one[0]:.2f}", f"{one[1]:.2f}"] for name, one in (("10,000", small), ("100,000", large))]
    show_table("Hybrid, with 8 responses, a vote and a vector per prompt", ["Prompts", "CPU seconds", "Peak GB"], rows)
    targets.at_most("time for 100,000 prompts over that for 10,000", large[0] / small[0], 12)
    targets.at_most("peak GB for 100,000 prompts", large[1], 2)


def main() -> None:
    parts, parser = {1: ranking, 2: overlap, 4: scale, 5: noisy_ranking}, argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=int, choices=parts)
    only, targets = parser.parse_args().only, Targets()
    for number in [only] if only else parts:
        parts[number](targets)
    targets.finish()


if __name__ == "__main__":
    main()
