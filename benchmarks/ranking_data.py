"""Seeded vote logs for the ranking benchmark, as the Python lists that every library is given."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

WINNERS = np.array(["model_b", "tie", "model_a"], object)


@dataclass(frozen=True)
class Log:
    model_a: list[str]
    model_b: list[str]
    winner: list[str]
    prompt: list[str] | None = None
    annotator: list[str] | None = None

    def columns(self) -> dict[str, Any]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def on_prompts(self, prompts: set[str]) -> "Log":
        kept = [place for place, prompt in enumerate(self.prompt or []) if prompt in prompts]
        return Log(**{name: [column[place] for place in kept] for name, column in self.columns().items()})

    @classmethod
    def read(cls, path: Path) -> "Log":
        """Read what `write` wrote. Every cell is a string object of its own, which `simulate`'s are not."""
        with path.open(newline="") as file:
            reader = csv.reader(file)
            columns: dict[str, list[str]] = {name: [] for name in next(reader)}
            for row in reader:
                for column, cell in zip(columns.values(), row, strict=True):
                    column.append(cell)
        return cls(**columns)

    def write(self, path: Path) -> None:
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(self.columns())
            writer.writerows(zip(*self.columns().values(), strict=True))


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def llmfao(folder: Path) -> Log:
    winners = {"left": "model_a", "right": "model_b", "tie": "tie"}
    rows = read_rows(folder / "preferences/llmfao/crowd-comparisons.csv")
    votes = [(row["left"], row["right"], winners[row["winner"]], row["prompt"], row["worker"]) for row in rows]
    return Log(*map(list, zip(*votes, strict=True)))


def names(models: int) -> Any:
    return np.array([f"model-{number}" for number in range(models)], object)


def simulate(truth: Any, votes: int, seed: int, prompts: int = 0, spread: float = 1) -> Log:
    """With prompts, each response has an effect of its own, of sd `spread`. Without, 10% are ties."""
    rng, models = np.random.default_rng(seed), len(truth)
    a = rng.integers(models, size=votes)
    b = (a + rng.integers(1, models, size=votes)) % models
    lead, prompt = truth[a] - truth[b], rng.integers(max(prompts, 1), size=votes)
    if prompts:
        effect = spread * rng.normal(size=(prompts, models))
        lead += effect[prompt, a] - effect[prompt, b]
    result = 2 * (rng.logistic(size=votes) < lead)
    if not prompts:
        result[rng.random(votes) < 0.1] = 1
    columns = (names(models)[a].tolist(), names(models)[b].tolist(), WINNERS[result].tolist())
    return Log(*columns, prompt=prompt.astype(str).tolist() if prompts else None)


def population_scores(truth: Any, spread: float = 1) -> Any:
    """Return what endless prompts would give, by Zermelo's iteration. Effects of sd `spread` shrink `truth`."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(61)
    leads = np.subtract.outer(truth, truth)[..., None] + np.sqrt(2) * spread * nodes
    wins = (1 / (1 + np.exp(-leads)) @ weights / weights.sum()).sum(axis=1)
    strength = np.ones(len(truth))
    for _ in range(2000):
        strength = wins / (1 / np.add.outer(strength, strength)).sum(axis=1)
    return np.log(strength) - np.log(strength).mean()
