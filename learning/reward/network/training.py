"""Trains several small networks side by side. Each leaves out one fold of the prompts, and stops early on it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from learning.reward.network import scoring
from learning.reward.network.examples import DECIMALS, Examples
from learning.reward.network.features import STYLES, Inputs
from learning.stats.votes import Floats, Ints
from tiebreak.progress import Progress, silent

MEMBERS = 5
UNITS = 16
BATCH = 128
# Small data gets small batches, and large data large ones, so that an epoch has about this many steps.
STEPS = (8, 100)
WARM_UP = 0.05
# Precisions of the Gaussian priors, against examples of mean weight 1. They matter less as votes come in.
STYLE_PRIOR, UNIT_PRIOR = 2.0, 1.0
# How much the vectors can be trusted depends on the data, so validation chooses between these.
VECTOR_PRIORS = (1.0, 100.0)
# The curriculum starts with this share of the examples, and has them all after this share of the epochs.
EASIEST, RAMP = 0.4, 0.25


@dataclass(frozen=True)
class Plan:
    epochs: int = 40
    patience: int = 10
    learning_rate: float = 0.02
    curriculum: bool = False
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Trained:
    arrays: dict[str, NDArray[Any]]
    # For each example, the member that never trained on its prompt; -1 if there is only one prompt.
    fold: Ints
    # Per epoch: training_loss, validation_loss, learning_rate and examples.
    curves: dict[str, list[float | None]]
    best_epochs: list[int]
    device: str
    vector_prior: float
    validation_loss: float


class Network(nn.Module):
    """`scoring.member_scores` is the same function in numpy. Every score starts at 0."""

    def __init__(self, members: int, size: int, generator: torch.Generator) -> None:
        super().__init__()
        self.linear = nn.Parameter(torch.zeros(members, size, 1))
        self.hidden = nn.Parameter(torch.randn(members, size, UNITS, generator=generator) / math.sqrt(len(STYLES)))
        self.bias = nn.Parameter(torch.randn(members, 1, UNITS, generator=generator) / 2)
        self.output = nn.Parameter(torch.zeros(members, UNITS, 1))
        with torch.no_grad():
            self.hidden[:, : -len(STYLES)] = 0

    def forward(self, x: Tensor) -> Tensor:
        """(members, replies)"""
        direct, units = torch.einsum("rs,msu->mru", x, torch.cat([self.linear, self.hidden], 2)).split([1, UNITS], 2)
        scores: Tensor = direct + torch.tanh(units + self.bias) @ self.output
        return scores[..., 0]

    def penalty(self, vector_prior: float) -> Tensor:
        first = torch.cat([self.linear, self.hidden], 2).square()
        vectors, styles = first[:, : -len(STYLES)].sum(), first[:, -len(STYLES) :].sum()
        return (vector_prior * vectors + STYLE_PRIOR * styles + UNIT_PRIOR * self.output.square().sum()) / 2


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def folds_of(prompts: Ints, seed: int) -> Ints:
    distinct, prompt = np.unique(prompts, return_inverse=True)
    if len(distinct) == 1:
        return np.full(len(prompts), -1)
    return (np.random.default_rng(seed).permutation(len(distinct)) % MEMBERS)[prompt]


def rate_at(progress: float) -> float:
    """The share of the peak learning rate: a straight rise, then half a cosine down to 0."""
    if progress < WARM_UP:
        return progress / WARM_UP
    return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


def lesson(examples: Examples, plan: Plan, epoch: int, random: np.random.Generator) -> Ints:
    """The examples of one epoch, shuffled. The easy ones are those with the widest margin in votes."""
    order = random.permutation(len(examples))
    share = EASIEST + (1 - EASIEST) * epoch / (RAMP * plan.epochs)
    if not plan.curriculum or share >= 1:
        return order
    ease = (np.abs(examples.label - 0.5) * examples.weight)[order]
    return order[np.sort(np.argsort(-ease, kind="stable")[: math.ceil(share * len(order))])]


def train(inputs: Inputs, examples: Examples, plan: Plan, report: Progress = silent) -> Trained:
    """`inputs` has a row for each of `examples.replies`. `report` is called at each step, and may raise."""
    runs = (_train(inputs, examples, plan, prior, report) for prior in VECTOR_PRIORS)
    return min(runs, key=lambda run: run.validation_loss)


def _train(inputs: Inputs, examples: Examples, plan: Plan, vector_prior: float, report: Progress) -> Trained:
    device, random, fold = best_device(), np.random.default_rng(plan.seed), folds_of(examples.prompt, plan.seed)
    members, validated = max(int(fold.max()) + 1, 1), bool(fold.max() >= 0)
    scaling = scoring.fit_scaling(inputs[np.union1d(examples.a, examples.b)])
    left_out = fold == np.arange(members)[:, None]
    x, label, teaching, testing = (
        torch.as_tensor(values, dtype=torch.float32, device=device)
        for values in (
            scoring.scaled(scaling, inputs),
            examples.label,
            _shares(examples.weight * ~left_out),
            _shares(examples.weight * (left_out if validated else ~left_out)),
        )
    )
    a, b = (torch.as_tensor(side, device=device) for side in (examples.a, examples.b))
    network = Network(members, x.shape[1], torch.Generator().manual_seed(plan.seed)).to(device)
    optimiser = torch.optim.Adam(network.parameters())

    def loss_of(leads: Tensor, labels: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(leads, labels.expand_as(leads), reduction="none")

    best = {name: value.clone() for name, value in network.state_dict().items()}
    lowest, best_epoch = np.full(members, np.inf), np.zeros(members, np.int64)
    curves: dict[str, list[float | None]] = {}
    before = VECTOR_PRIORS.index(vector_prior) * plan.epochs
    for epoch in range(plan.epochs):
        chosen = torch.as_tensor(lesson(examples, plan, epoch, random), device=device)
        batches = chosen.chunk(int(np.clip(len(chosen) // BATCH, *STEPS)))
        for step, batch in enumerate(batches):
            report(before + epoch, len(VECTOR_PRIORS) * plan.epochs, f"Training: epoch {before + epoch + 1}")
            rate = plan.learning_rate * rate_at((epoch + (step + 0.5) / len(batches)) / plan.epochs)
            optimiser.param_groups[0]["lr"] = rate
            first, second = network(x[torch.cat([a[batch], b[batch]])]).chunk(2, dim=1)
            misfit = (loss_of(first - second, label[batch]) * teaching[:, batch]).sum() * len(examples) / len(batch)
            optimiser.zero_grad()
            (misfit + network.penalty(vector_prior) / len(examples)).backward()
            optimiser.step()
        with torch.no_grad():
            scores = torch.cat([network(part) for part in x.split(scoring.ROWS_AT_ONCE)], dim=1)
            each = loss_of(scores[:, a] - scores[:, b], label)
            taught, tested = ((each * shares).sum(dim=1).cpu().numpy() for shares in (teaching, testing))
        better = np.flatnonzero(tested < lowest).tolist()
        lowest[better], best_epoch[better] = tested[better], epoch + 1
        for name, value in network.state_dict().items():
            best[name][better] = value[better]
        point = {"training_loss": taught.mean(), "validation_loss": tested.mean() if validated else None}
        for name, number in {**point, "learning_rate": rate, "examples": len(chosen)}.items():
            curves.setdefault(name, []).append(None if number is None else round(float(number), DECIMALS))
        if len(chosen) == len(examples) and epoch + 1 - best_epoch.max() >= plan.patience:
            break
    arrays = scaling | {name: value.cpu().numpy() for name, value in best.items()}
    return Trained(arrays, fold, curves, best_epoch.tolist(), device.type, vector_prior, float(lowest.mean()))


def unseen_leads(trained: Trained, inputs: Inputs, examples: Examples) -> Floats:
    """Each training example's lead by the member that did not train on its prompt, and 0 if there is none."""
    scores, fold = scoring.member_scores(trained.arrays, inputs), trained.fold
    return np.where(fold < 0, 0, scores[fold, examples.a] - scores[fold, examples.b])


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
