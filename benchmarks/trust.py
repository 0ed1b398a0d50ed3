"""How well a ranking survives bad annotators, and whether good ones are spared. Exits 1 on a missed target.

    python benchmarks/trust.py

The added votes are simulated. The rest are by LLMFAO's crowd workers, MT-Bench's experts and PandaLM's annotators.
"""

import csv
import gzip
import json
from collections.abc import Callable
from typing import NamedTuple

import evalica
import numpy as np
import pandas as pd
from crowdkit.aggregation import BradleyTerry, NoisyBradleyTerry
from harness import Targets, data_folder, show_table
from rich.progress import track
from scipy.stats import kendalltau

from learning.stats.leaderboard import rank_models
from learning.stats.trust.assessment import assess
from learning.stats.votes import Votes

SEEDS = range(5)
BAD_ANNOTATORS = 36
EXTRA_SHARE = 0.3
ATTACKS = ("random", "always-left", "inverted", "mix")
SIDES = {"left": 1, "a": 1, "model_a": 1, "right": -1, "b": -1, "model_b": -1, "tie": 0}


class Vote(NamedTuple):
    prompt: str
    left: str
    right: str
    annotator: str
    side: int


def read_votes() -> dict[str, list[Vote]]:
    folder = data_folder() / "preferences"
    with (folder / "llmfao/crowd-comparisons.csv").open() as file:
        llmfao = [(r["prompt"], r["left"], r["right"], r["worker"], r["winner"]) for r in csv.DictReader(file)]
    with (folder / "mtbench/human.jsonl").open() as file:
        rows = map(json.loads, file)
        mtbench = [
            (f"{r['question_id']}/{r['turn']}", r["model_a"], r["model_b"], r["judge"], r["winner"]) for r in rows
        ]
    with gzip.open(folder / "pandalm/votes.jsonl.gz") as file:
        pandalm = [
            (r["prompt"], r["model_a"], r["model_b"], r["annotator"], r["winner"]) for r in map(json.loads, file)
        ]
    sets = {"LLMFAO": llmfao, "MT-Bench": mtbench, "PandaLM": pandalm}
    return {name: [Vote(*row[:4], SIDES[row[4]]) for row in rows] for name, rows in sets.items()}


def contaminate(votes: list[Vote], attack: str, seed: int) -> list[Vote]:
    """Each added vote is on the comparison of a real one. An inverted voter gives the opposite of that real vote."""
    random = np.random.default_rng(seed)
    added = []
    for number, index in enumerate(random.integers(len(votes), size=round(EXTRA_SHARE * len(votes)))):
        who, real = number % BAD_ANNOTATORS, votes[index]
        answers = {"random": int(random.integers(-1, 2)), "always-left": 1, "inverted": -real.side}
        added.append(
            real._replace(annotator=f"bad-{who}", side=answers[ATTACKS[who % 3] if attack == "mix" else attack])
        )
    return votes + added


def as_arrays(votes: list[Vote]) -> Votes:
    prompts, lefts, rights, names, sides = map(np.array, zip(*votes, strict=True))
    models, numbers = np.unique([lefts, rights], return_inverse=True)
    (left, right), prompt = numbers.reshape(2, -1), np.unique(prompts, return_inverse=True)[1]
    annotators, annotator = np.unique(names, return_inverse=True)
    a, b, flipped = np.minimum(left, right), np.maximum(left, right), left > right
    return Votes.of(
        3 * np.where(flipped, -sides, sides),
        comparison=np.unique((prompt * len(models) + a) * len(models) + b, return_inverse=True)[1],
        prompt=prompt,
        model_a=a,
        model_b=b,
        annotator=annotator,
        flipped=flipped,
        models=tuple(models.tolist()),
        annotators=tuple(annotators.tolist()),
    )


def weights(votes: list[Vote]) -> pd.Series:
    arrays = as_arrays(votes)
    return pd.Series(assess(arrays).weight, arrays.annotators)


def tiebreak(votes: list[Vote], plain: bool = False) -> pd.Series:
    arrays = as_arrays(votes)
    board = rank_models(arrays, None if plain else assess(arrays).weights, plain=plain)
    return pd.Series({model["name"]: model["score"] for model in board["models"]})


def with_evalica(votes: list[Vote]) -> pd.Series:
    winners = {1: evalica.Winner.X, -1: evalica.Winner.Y, 0: evalica.Winner.Draw}
    _, lefts, rights, _, sides = zip(*votes, strict=True)
    return evalica.bradley_terry(list(lefts), list(rights), [winners[side] for side in sides]).scores


def without_ties(votes: list[Vote]) -> pd.DataFrame:
    """crowd-kit has no ties."""
    rows = [(v.annotator, v.left, v.right, v.left if v.side > 0 else v.right) for v in votes if v.side]
    return pd.DataFrame(rows, columns=["worker", "left", "right", "label"])


METHODS: dict[str, Callable[[list[Vote]], pd.Series]] = {
    "Tiebreak": tiebreak,
    "evalica": with_evalica,
    "crowd-kit BT": lambda votes: BradleyTerry(n_iter=200).fit_predict(without_ties(votes)),
    "crowd-kit NoisyBT": lambda votes: NoisyBradleyTerry(n_iter=200).fit_predict(without_ties(votes)),
}


def tau(first: pd.Series, second: pd.Series) -> float:
    return float(kendalltau(first, second[first.index]).statistic)


def main() -> None:
    data, targets = read_votes(), Targets()
    clean = {name: method(data["LLMFAO"]) for name, method in METHODS.items()}
    table = []
    for attack in track(ATTACKS, "Adding bad annotators"):
        runs = [contaminate(data["LLMFAO"], attack, seed) for seed in SEEDS]
        taus = {name: [tau(clean[name], method(run)) for run in runs] for name, method in METHODS.items()}
        caught = [(weights(run).filter(like="bad-") < 0.5).mean() for run in runs]
        table.append([attack, *(f"{np.mean(one):.3f} ({min(one):.3f})" for one in [*taus.values(), caught])])
        targets.at_least(f"{attack}: tau against the clean ranking", np.mean(taus["Tiebreak"]), 0.95)
        targets.at_least(f"{attack}: share of bad annotators under 0.5", np.mean(caught), 0.9)
    show_table(
        "Kendall's tau against each method's clean ranking: mean (worst seed)", ["Added", *METHODS, "Caught"], table
    )

    low = {name: weights(votes) < 0.5 for name, votes in data.items()}
    show_table(
        "Real annotators under 0.5", ["Data", "Under", "Of"], [[n, one.sum(), len(one)] for n, one in low.items()]
    )
    targets.at_most("MT-Bench experts under 0.5", low["MT-Bench"].sum(), 3)
    targets.at_most("PandaLM annotators under 0.5", low["PandaLM"].sum(), 0)
    targets.at_least(
        "clean LLMFAO: weighted against plain", tau(clean["Tiebreak"], tiebreak(data["LLMFAO"], True)), 0.85
    )
    targets.finish()


if __name__ == "__main__":
    main()
