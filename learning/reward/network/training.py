"""Trains an ensemble of small networks. Each member leaves out one fold of the prompts, and stops early on it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from learning.reward.network import scoring
from learning.reward.network.scoring import DECIMALS, STYLES, Examples, Inputs
from learning.stats.votes import Floats, Ints
from tiebreak.progress import Progress, silent

MEMBERS = 5
UNITS = 16
BATCH = 128
# The fewest and the most steps in an epoch. Batches shrink or grow from BATCH to stay within these.
STEPS = (8, 100)
WARM_UP = 0.05
# Precisions of the Gaussian priors, against examples of mean weight 1. They matter less as votes come in.
STYLE_PRIOR, UNIT_PRIOR = 2.0, 1.0
# How much the vectors can be trusted depends on the data, so validation chooses between these.
VECTOR_PRIORS = (1.0, 100.0)
# The curriculum starts with this share of the examples, and has them all after this share of the epochs.
EASIEST, RAMP = 0.4, 0.25


@dataclass(frozen=True)
class Hyperparameters:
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
    """All the members in one module. `scoring.member_scores` is the same function in numpy. Scores start at 0."""

    def __init__(self, members: int, size: int, generator: torch.Generator) -> None:
        super().__init__()
        self.linear = nn.Parameter(torch.zeros(members, size, 1))
        self.hidden = nn.Parameter(torch.randn(members, size, UNITS, generator=generator) / math.sqrt(len(STYLES)))
        self.bias = nn.Parameter(torch.randn(members, 1, UNITS, generator=generator) / 2)
        self.output = nn.Parameter(torch.zeros(members, UNITS, 1))
        with torch.no_grad():
            self.hidden[:, : -len(STYLES)] = 0

    def forward(self, x: Tensor) -> Tensor:
        """Return scores of (members, replies) from inputs of (replies, features)."""
        direct, units = torch.einsum("rs,msu->mru", x, torch.cat([self.linear, self.hidden], 2)).split([1, UNITS], 2)
        scores: Tensor = direct + torch.tanh(units + self.bias) @ self.output
        return scores[..., 0]

    def penalty(self, vector_prior: float) -> Tensor:
        """Return the negative log of the Gaussian priors: Σ precision·weight² / 2."""
        first = torch.cat([self.linear, self.hidden], 2).square()
        vectors, styles = first[:, : -len(STYLES)].sum(), first[:, -len(STYLES) :].sum()
        return (vector_prior * vectors + STYLE_PRIOR * styles + UNIT_PRIOR * self.output.square().sum()) / 2


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def folds_of(prompts: Ints, seed: int) -> Ints:
    """Deal the prompts into folds, and return each example's. It is -1 if there is only one prompt."""
    distinct, prompt = np.unique(prompts, return_inverse=True)
    if len(distinct) == 1:
        return np.full(len(prompts), -1)
    return (np.random.default_rng(seed).permutation(len(distinct)) % MEMBERS)[prompt]


def rate_at(done: float) -> float:
    """Return the share of the peak learning rate at a share of the run: a linear rise, then half a cosine down to 0."""
    if done < WARM_UP:
        return done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2


def epoch_examples(examples: Examples, hyper: Hyperparameters, epoch: int, rng: np.random.Generator) -> Ints:
    """Return one epoch's examples, shuffled. A curriculum starts with those that have the widest margin in votes."""
    order = rng.permutation(len(examples))
    share = EASIEST + (1 - EASIEST) * epoch / (RAMP * hyper.epochs)
    if not hyper.curriculum or share >= 1:
        return order
    ease = (np.abs(examples.label - 0.5) * examples.weight)[order]
    return order[np.sort(np.argsort(-ease, kind="stable")[: math.ceil(share * len(order))])]


def train(inputs: Inputs, examples: Examples, hyper: Hyperparameters, progress: Progress = silent) -> Trained:
    """Train once with each of VECTOR_PRIORS, and return the run with the lowest validation loss.

    `inputs` has a row for each of `examples.replies`. `progress` is called at each step, and may raise.
    """
    runs = (_train_with_prior(inputs, examples, hyper, prior, progress) for prior in VECTOR_PRIORS)
    return min(runs, key=lambda run: run.validation_loss)


def _train_with_prior(
    inputs: Inputs, examples: Examples, hyper: Hyperparameters, vector_prior: float, progress: Progress
) -> Trained:
    device, rng, fold = best_device(), np.random.default_rng(hyper.seed), folds_of(examples.prompt, hyper.seed)
    members, validated = max(int(fold.max()) + 1, 1), bool(fold.max() >= 0)
    scaling = scoring.fit_scaling(inputs[np.union1d(examples.a, examples.b)])
    left_out = fold == np.arange(members)[:, None]
    x, label, train_weights, validation_weights = (
        torch.as_tensor(values, dtype=torch.float32, device=device)
        for values in (
            scoring.scaled(scaling, inputs),
            examples.label,
            _normalised(examples.weight * ~left_out),
            _normalised(examples.weight * (left_out if validated else ~left_out)),
        )
    )
    a, b = (torch.as_tensor(side, device=device) for side in (examples.a, examples.b))
    network = Network(members, x.shape[1], torch.Generator().manual_seed(hyper.seed)).to(device)
    optimiser = torch.optim.Adam(network.parameters())

    def loss_of(logits: Tensor, labels: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(logits, labels.expand_as(logits), reduction="none")

    best = {name: value.clone() for name, value in network.state_dict().items()}
    lowest, best_epoch = np.full(members, np.inf), np.zeros(members, np.int64)
    curves: dict[str, list[float | None]] = {}
    before = VECTOR_PRIORS.index(vector_prior) * hyper.epochs
    for epoch in range(hyper.epochs):
        chosen = torch.as_tensor(epoch_examples(examples, hyper, epoch, rng), device=device)
        batches = chosen.chunk(int(np.clip(len(chosen) // BATCH, *STEPS)))
        for step, batch in enumerate(batches):
            progress(before + epoch, len(VECTOR_PRIORS) * hyper.epochs, f"Training: epoch {before + epoch + 1}")
            rate = hyper.learning_rate * rate_at((epoch + (step + 0.5) / len(batches)) / hyper.epochs)
            optimiser.param_groups[0]["lr"] = rate
            first, second = network(x[torch.cat([a[batch], b[batch]])]).chunk(2, dim=1)
            weighted = loss_of(first - second, label[batch]) * train_weights[:, batch]
            data_loss = weighted.sum() * len(examples) / len(batch)
            optimiser.zero_grad()
            (data_loss + network.penalty(vector_prior) / float(examples.share.sum())).backward()
            optimiser.step()
        with torch.no_grad():
            scores = torch.cat([network(part) for part in x.split(scoring.ROWS_AT_ONCE)], dim=1)
            each = loss_of(scores[:, a] - scores[:, b], label)
            train_loss = (each * train_weights).sum(dim=1).cpu().numpy()
            validation_loss = (each * validation_weights).sum(dim=1).cpu().numpy()
        better = np.flatnonzero(validation_loss < lowest).tolist()
        lowest[better], best_epoch[better] = validation_loss[better], epoch + 1
        for name, value in network.state_dict().items():
            best[name][better] = value[better]
        point = {"training_loss": train_loss.mean(), "validation_loss": validation_loss.mean() if validated else None}
        for name, number in {**point, "learning_rate": rate, "examples": len(chosen)}.items():
            curves.setdefault(name, []).append(None if number is None else round(float(number), DECIMALS))
        if len(chosen) == len(examples) and epoch + 1 - best_epoch.max() >= hyper.patience:
            break
    arrays = scaling | {name: value.cpu().numpy() for name, value in best.items()}
    return Trained(arrays, fold, curves, best_epoch.tolist(), device.type, vector_prior, float(lowest.mean()))


def out_of_fold_logits(trained: Trained, inputs: Inputs, examples: Examples) -> Floats:
    """Return each training example's logit from the member that did not train on its prompt, or 0 if there is none."""
    scores, fold = scoring.member_scores(trained.arrays, inputs), trained.fold
    return np.where(fold < 0, 0, scores[fold, examples.a] - scores[fold, examples.b])


def _normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
