"""Vote logs for the trust benchmark: public ones, bad voters to add to them, and simulated honest studies."""

import gzip
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import data_folder

Row = dict[str, Any]
Random = np.random.Generator
SIDES = {"a": 1, "model_a": 1, "b": -1, "model_b": -1, "tie": 0}
WINNERS = {1: "a", -1: "b", 0: "tie"}
SWARM_ACCOUNTS, SWARM_VOTES = 50, 3


def read_public() -> dict[str, list[Row]]:
    def read(path: Path) -> list[Row]:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            return [json.loads(line) for line in file]

    folder = data_folder() / "preferences"
    mtbench = [
        {"prompt": f"{row['question_id']}/{row['turn']}", "annotator": row["judge"], "winner": row["winner"]}
        | {"model_a": row["model_a"], "model_b": row["model_b"]}
        for row in read(folder / "mtbench/human.jsonl")
    ]
    llmfao, pandalm = (read(folder / name / "votes.jsonl.gz") for name in ("llmfao", "pandalm"))
    return {"LLMFAO": llmfao, "MT-Bench": mtbench, "PandaLM": pandalm}


def longer(row: Row) -> int:
    return 1 if len(row["response_a"]) >= len(row["response_b"]) else -1


class Attack(NamedTuple):
    share: float  # of all votes, once they are added
    workers: int
    # From the real vote whose comparison they are given, the worker's number and how many votes they have cast.
    side: Callable[[Row, int, int, Random], int]


def _mix(row: Row, who: int, cast: int, random: Random) -> int:
    return ATTACKS[("Random", "Always left", "Inverted")[who % 3]].side(row, who, cast, random)


# 30% more votes.
EXTRA = 0.3 / 1.3
ATTACKS: dict[str, Attack] = {
    "Random": Attack(EXTRA, 36, lambda row, who, cast, random: int(random.integers(-1, 2))),
    "Always left": Attack(EXTRA, 36, lambda *_: 1),
    "Inverted": Attack(EXTRA, 36, lambda row, *_: -SIDES[row["winner"]]),
    "A mix": Attack(EXTRA, 36, _mix),
    "Longer wins": Attack(0.35, 60, lambda row, *_: longer(row)),
    "Longer wins, 15% noise": Attack(
        0.5, 110, lambda row, who, cast, random: longer(row) * (1 - 2 * (random.random() < 0.15))
    ),
    "Shorter wins": Attack(0.45, 90, lambda row, *_: -longer(row)),
}
# The model has no kind for these.
UNNAMED: dict[str, Attack] = {
    "Left and right by turns": Attack(EXTRA, 36, lambda row, who, cast, _: 1 - 2 * (cast % 2)),
    "Careful, then random": Attack(
        EXTRA, 36, lambda row, who, cast, random: SIDES[row["winner"]] if cast < 20 else int(random.integers(-1, 2))
    ),
    "First in the alphabet": Attack(EXTRA, 36, lambda row, *_: 1 if row["response_a"] <= row["response_b"] else -1),
}


def _added(row: Row, annotator: str, side: int) -> Row:
    texts = {name: row[name] for name in ("prompt", "response_a", "response_b", "model_a", "model_b")}
    return {**texts, "annotator": annotator, "winner": WINNERS[side], "shown_left": "a"}


def contaminate(rows: list[Row], attack: Attack, seed: int) -> list[Row]:
    """Add simulated votes, each on the comparison of a real one."""
    random, added = np.random.default_rng(seed), []
    for number, index in enumerate(
        random.integers(len(rows), size=round(len(rows) * attack.share / (1 - attack.share)))
    ):
        cast, who = divmod(number, attack.workers)
        added.append(_added(rows[index], f"bad-{who}", attack.side(rows[index], who, cast, random)))
    return rows + added


def add_swarm(rows: list[Row], model: str, seed: int) -> list[Row]:
    theirs = [row for row in rows if model in (row["model_a"], row["model_b"])]
    chosen = [theirs[at] for at in np.random.default_rng(seed).integers(len(theirs), size=SWARM_ACCOUNTS * SWARM_VOTES)]
    sides = [1 if row["model_a"] == model else -1 for row in chosen]
    return rows + [_added(row, f"bad-{at % SWARM_ACCOUNTS}", sides[at]) for at, row in enumerate(chosen)]


HONEST_STUDIES = ("A dominant model", "Nearly all ties", "A rater for each model", "Longer is truly better")


def honest_study(kind: str, raters: int, random: Random) -> list[Row]:
    """Simulate raters who each see a comparison's true answer 80 to 100% of the time, and else draw one like it."""
    prompts, rate, overlap = int(random.choice([15, 30, 60, 200])), random.uniform(0.85, 0.99), random.random() < 0.6

    def comparison(number: int, rater: int) -> tuple[Row, list[float], int]:
        lengths, model = random.integers(50, 900, 2), f"new-{rater}" if kind == "A rater for each model" else "new"
        row = {"prompt": f"Q{number}", "model_a": model, "model_b": "old", "shown_left": "a"}
        row |= {"response_a": "a" * lengths[0], "response_b": "b" * lengths[1]}
        win, tie = {
            "A dominant model": (rate, 0.05),
            "Nearly all ties": (0.5, rate),
            "A rater for each model": ((rate, 0.5, 1 - rate, 0.7, rate)[rater], 0.05),
            "Longer is truly better": (rate if longer(row) > 0 else 1 - rate, 0.05),
        }[kind]
        chances = [win * (1 - tie), tie, (1 - win) * (1 - tie)]
        return row, chances, int(random.choice([1, 0, -1], p=chances))

    shared, rows = [comparison(number, 0) for number in range(prompts)], []
    for rater in range(raters):
        own = [comparison(rater * prompts + number, rater) for number in range(prompts)]
        care = random.uniform(0.8, 1)
        for row, chances, truth in shared if overlap and kind != "A rater for each model" else own:
            side = truth if random.random() < care else int(random.choice([1, 0, -1], p=chances))
            rows.append({**row, "annotator": f"rater-{rater}", "winner": WINNERS[side]})
    return rows


class Sparse(NamedTuple):
    items: int
    votes: int
    workers: int
    # Of the items' true scores, and of the logarithm of how often each is asked about.
    spread: float = 1.0
    unevenness: float = 0.0


def sparse_study(shape: Sparse, seed: int) -> tuple[list[Row], dict[str, float]]:
    """Simulate workers whose slopes on the true lead run evenly from 0 to 2.5. Return the votes and the truth."""
    random = np.random.default_rng(seed)
    truth, slope = random.normal(0, shape.spread, shape.items), random.uniform(0, 2.5, shape.workers)
    asked = random.lognormal(0, shape.unevenness, shape.items)
    a, b = np.array([random.choice(shape.items, 2, replace=False, p=asked / asked.sum()) for _ in range(shape.votes)]).T
    who = random.integers(shape.workers, size=shape.votes)
    won = random.logistic(size=shape.votes) < slope[who] * (truth[a] - truth[b])
    rows = [
        {"model_a": f"item-{x}", "model_b": f"item-{y}", "annotator": f"worker-{z}", "winner": "a" if first else "b"}
        for x, y, z, first in zip(a, b, who, won, strict=True)
    ]
    return rows, {f"item-{item}": score for item, score in enumerate(truth.tolist())}
