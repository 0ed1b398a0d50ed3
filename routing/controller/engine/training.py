"""Trains and calibrates the controller. Each epoch has its own seed, so a resumed run ends as an unbroken one."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.lib.recfunctions import repack_fields
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import cross_entropy

from learning.reward.network.training import best_device
from routing.controller.engine import features
from routing.controller.engine.dataset import TRAIN, VALIDATION, Dataset, synthetic_lists
from routing.controller.engine.features import Records
from routing.controller.engine.network import (
    PARTS,
    Arrays,
    Batch,
    Controller,
    Network,
    ToolLogits,
    json_from_array,
    json_to_array,
)
from routing.controller.engine.parameters import CPU, TORCH, Parameters, as_arrays, as_tensors, tensors, tool_losses
from routing.controller.engine.samples import BY_NAME, HEADS, TOOL
from tiebreak.errors import BadInput
from tiebreak.progress import Progress, silent

# The most records that are used for fitting scales, for validation and for calibration.
MAX_SAMPLED = 2048
# A small data set is repeated until an epoch has this many steps.
MIN_STEPS = 12
MIN_GAIN = 1e-4
# Or a number that hardly varies among a few training pictures would swamp the others in a new one.
MIN_PICTURE_SPREAD = 0.01
# The fields of a record that `synthetic_lists` and the `fit` network need.
LIST_FIELDS = ["turn", "pairs", "place", "right", "choice"]
# Pulls each inverse temperature towards 1, so that a few right answers cannot bring certainty.
CALIBRATION_PRIOR = 2.0


@dataclass(frozen=True)
class Plan:
    seed: int = 0
    epochs: int = 12
    # Training stops after this many epochs in which no part of the network improved on validation rows.
    patience: int = 3
    batch: int = 128
    rate: float = 0.01
    decay: float = 0.05
    # The weight of synthetic lists of tools beside real ones, and the share of them that lack the right tool.
    made_up: float = 1.0
    withheld: float = 0.4


@dataclass(frozen=True)
class Trained:
    controller: Controller
    # For each epoch: `epoch`, `training_loss`, `validation_loss`, `validation_accuracy` (None with no tool labels).
    curve: list[dict[str, Any]]
    device: str


def train(
    dataset: Dataset,
    plan: Plan | None = None,
    *,
    progress: Progress = silent,
    checkpoint: Callable[[Arrays], None] | None = None,
    resume: Arrays | None = None,
) -> Trained:
    """Train a controller. `resume` is the last state given to `checkpoint`; it is ignored if data or plan differ."""
    plan = plan or Plan()
    labelled = _count_labels(dataset)
    if not any(labelled.values()):
        raise BadInput("No training sample has a label, so there is nothing to learn.")
    with _one_thread():
        run = _Run(dataset, plan)
        if resume is not None:
            run.restore(resume)
        while len(run.curve) < plan.epochs and run.stale < plan.patience:
            progress(len(run.curve), plan.epochs, f"Training, epoch {len(run.curve) + 1}")
            run.epoch()
            if checkpoint:
                checkpoint(run.arrays())
        parameters = run.parameters.to(CPU)
        parameters.load_state_dict(run.best)
        calibrate(parameters, (tensors(batch, CPU) for batch in dataset.batches(VALIDATION, MAX_SAMPLED)))
    controller = Controller(parameters.frozen(), dataset.featuriser, dataset.size, labelled, dataset.pictures)
    return Trained(controller, run.curve, run.device.type)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Run torch on one thread, which is faster for steps this small, and gives the same sums on every run."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _count_labels(dataset: Dataset) -> dict[str, int]:
    counts = np.zeros(1 + len(HEADS), int)
    for batch in dataset.batches(TRAIN):
        known = np.column_stack([batch["choice"] != features.UNLABELLED, ~np.isnan(batch["labels"])])
        counts += known[batch["weight"] > 0].sum(0)
    return dict(zip((TOOL, *BY_NAME), counts.tolist(), strict=True))


class _Run:
    def __init__(self, dataset: Dataset, plan: Plan) -> None:
        self.dataset, self.plan, self.device = dataset, plan, best_device()
        torch.manual_seed(plan.seed)
        self.parameters = Parameters(dataset.size, dataset.featuriser.vocabulary, dataset.featuriser.picture_size)
        self._fit_scales()
        self.parameters.to(self.device)
        self.optimiser = torch.optim.AdamW(self.parameters.parameters(), weight_decay=plan.decay, fused=True)
        self.best = {name: value.clone() for name, value in self.parameters.state_dict().items()}
        self.lowest = dict.fromkeys(PARTS, math.inf)
        self.curve: list[dict[str, Any]] = []
        self.stale, self.fingerprint = 0, f"{dataset.fingerprint} {dataset.size} {plan}"

    def _fit_scales(self) -> None:
        parameters = self.parameters
        some = [
            (one["pairs"][one["place"] != features.EMPTY], one["state"].copy())
            for one in self.dataset.batches(TRAIN, MAX_SAMPLED)
        ]
        pairs, state = (torch.tensor(np.concatenate(part), dtype=torch.float32) for part in zip(*some, strict=True))
        for scale in parameters.fit.scale, parameters.habits.scale:
            scale.measure(pairs, 0.1)
        for context in parameters.habits.context, parameters.heads.context:
            context.scale.measure(state, 0.25)
            if context.picture:
                context.picture.scale.measure(self._some_pictures(), MIN_PICTURE_SPREAD)
        # Over every row, since few may have a given label.
        count, total, squares = np.zeros((3, len(HEADS)))
        for batch in self.dataset.batches(TRAIN):
            labels = batch["labels"][batch["weight"] > 0].astype(np.float64)
            count += (~np.isnan(labels)).sum(0)
            total += np.nansum(labels, 0)
            squares += np.nansum(labels**2, 0)
        mean, mean_square = total / count.clip(1), squares / count.clip(1)
        parameters.heads.scale.mean.copy_(torch.tensor(mean))
        parameters.heads.scale.spread.copy_(torch.tensor(np.sqrt((mean_square - mean**2).clip(1e-8))))

    def _some_pictures(self) -> Tensor:
        """Return the vectors of the first MAX_SAMPLED training rows that have a picture, which few may have."""
        rows = (row.copy() for batch in self.dataset.batches(TRAIN) for row in batch["picture"] if row.any())
        return torch.tensor(np.stack(list(islice(rows, MAX_SAMPLED))), dtype=torch.float32)

    def _losses(self, network: Network, batch: Records, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Return the weighted loss of each of PARTS, summed over the rows, and whether each row's choice was right."""
        real = tensors(batch, self.device)
        synthetic = tensors(synthetic_lists(repack_fields(batch[LIST_FIELDS]), self.plan.withheld, random), self.device)
        fit = network.fit(real)
        both = ToolLogits(fit.which.detach(), fit.call.detach()).plus(network.habits(real, fit))
        heads = torch.zeros_like(real["weight"])
        if not np.isnan(batch["labels"]).all():
            heads = self.parameters.heads.losses(network.heads(real), real["labels"])
        fit_loss = tool_losses(fit, real) + self.plan.made_up * tool_losses(network.fit(synthetic), synthetic)
        right = torch.cat([(real["choice"] == features.ANSWERS)[:, None], real["right"]], 1)
        hits = right.gather(1, both.log_probabilities(real["offered"], TORCH).argmax(1, keepdim=True))[:, 0]
        return torch.stack([fit_loss, tool_losses(both, real), heads]) @ real["weight"], hits

    def epoch(self) -> None:
        plan, count, number = self.plan, self.dataset.counts[TRAIN], len(self.curve)
        random = np.random.default_rng([plan.seed, number])
        torch.manual_seed(int(random.integers(2**62)))
        self.optimiser.param_groups[0]["lr"] = plan.rate * 0.85**number
        passes = math.ceil(MIN_STEPS / math.ceil(count / plan.batch))
        total, weight = 0.0, 0.0
        network = self.parameters.network(dropout=True)
        for _ in range(passes):
            for indexes in np.array_split(random.permutation(count), math.ceil(count / plan.batch)):
                batch = self.dataset.take(TRAIN, indexes)
                losses, _ = self._losses(network, batch, random)
                self.optimiser.zero_grad()
                torch.autograd.backward(losses.sum() / len(batch))
                self.optimiser.step()
                total, weight = total + losses[1:].sum().item(), weight + float(batch["weight"].sum())
        self.curve.append({"epoch": number + 1, "training_loss": total / weight} | self._validate())

    @torch.no_grad()
    def _validate(self) -> dict[str, float | None]:
        """Measure the validation loss. Each part keeps its own best epoch, since they overfit at different speeds."""
        network = self.parameters.network()
        random, totals, weight, right, labelled = np.random.default_rng(self.plan.seed), np.zeros(3), 0.0, 0, 0
        for batch in self.dataset.batches(VALIDATION if self.dataset.counts[VALIDATION] else TRAIN, MAX_SAMPLED):
            losses, hits = self._losses(network, batch, random)
            totals += losses.tolist()
            weight, right = weight + float(batch["weight"].sum()), right + int(hits.sum())
            labelled += int((batch["choice"] != features.UNLABELLED).sum())
        totals /= weight or 1
        self.stale += 1
        for part, loss in zip(PARTS, totals.tolist(), strict=True):
            # A loss of 0 means that no validation row has such a label, and then the latest weights are kept.
            if loss < self.lowest[part] - MIN_GAIN or loss == 0:
                state = self.parameters.state_dict()
                self.best |= {name: value.clone() for name, value in state.items() if name.startswith(part)}
                self.lowest[part], self.stale = loss, 0 if loss else self.stale
        accuracy = right / labelled if labelled else None
        return {"validation_loss": float(totals[1:].sum()), "validation_accuracy": accuracy}

    def arrays(self) -> Arrays:
        about = {"fingerprint": self.fingerprint, "curve": self.curve, "lowest": self.lowest, "stale": self.stale}
        arrays = as_arrays(self.parameters.state_dict(), "weights.") | as_arrays(self.best, "best.")
        for at, state in self.optimiser.state_dict()["state"].items():
            arrays |= as_arrays(state, f"optimiser.{at}.")
        return arrays | {"about": json_to_array(about)}

    def restore(self, arrays: Arrays) -> None:
        about = json_from_array(arrays["about"])
        if about["fingerprint"] != self.fingerprint:
            return
        self.curve, self.lowest, self.stale = about["curve"], about["lowest"], about["stale"]
        self.parameters.load_state_dict(as_tensors(arrays, "weights."))
        self.best, saved = as_tensors(arrays, "best."), self.optimiser.state_dict()
        states = {at: as_tensors(arrays, f"optimiser.{at}.") for at in saved["param_groups"][0]["params"]}
        self.optimiser.load_state_dict(saved | {"state": {at: state for at, state in states.items() if state}})


def calibrate(parameters: Parameters, batches: Iterable[Batch]) -> None:
    """Fit temperatures on validation records, so that a confidence of 0.8 is right about 8 times in 10."""
    network = parameters.network()
    kept: list[list[Tensor]] = []
    with torch.no_grad():
        for batch in batches:
            fit = network.fit(batch)
            habits, truth = network.habits(batch, fit), (batch[key] for key in ("choice", "right", "offered", "labels"))
            kept.append([fit.which, fit.call, habits.which, habits.call, *truth, *network.heads(batch)])
    if not kept:
        return
    columns = map(torch.cat, zip(*kept, strict=True))
    which, call, habit_which, habit_call, choice, right, offered, labels, *outputs = columns
    fit, habits = ToolLogits(which, call), ToolLogits(habit_which, habit_call)
    answers = {"choice": choice, "right": right, "offered": offered}
    # `fit` is calibrated by itself first, since it alone decides on unknown tools.
    parameters.trust[0] = _fit_factors(lambda factors: tool_losses(fit.times(factors), answers).sum(), 2)
    fit = fit.times(parameters.trust[0])
    parameters.trust[1] = _fit_factors(lambda factors: tool_losses(fit.plus(habits.times(factors)), answers).sum(), 2)
    for at, head in enumerate(HEADS):
        known = ~labels[:, at].isnan()
        if head.kind != "number" and known.any():
            loss = partial(_class_loss, outputs[at][known], labels[known, at].long())
            parameters.sharpness[at] = _fit_factors(loss, 1)[0]


def _class_loss(logits: Tensor, labels: Tensor, factor: Tensor) -> Tensor:
    return cross_entropy(logits * factor, labels, reduction="sum")


def _fit_factors(loss: Callable[[Tensor], Tensor], count: int) -> Tensor:
    """Return the `count` inverse temperatures that minimise `loss` plus their prior."""

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        factors = torch.tensor(values, requires_grad=True)
        total = loss(factors) + CALIBRATION_PRIOR * (factors - 1).square().sum()
        return total.item(), torch.autograd.grad(total, factors)[0].numpy()

    return torch.tensor(minimize(objective, np.ones(count), jac=True, bounds=[(0.01, 5)] * count).x)
