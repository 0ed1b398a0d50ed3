"""The training loop. Each epoch draws its own seed, so a resumed run ends where an unbroken one does."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.lib.recfunctions import repack_fields
from numpy.typing import NDArray
from torch import Tensor

from learning.reward.network.training import best_device
from routing.controller.engine import rows
from routing.controller.engine.calibration import calibrate
from routing.controller.engine.controller import CPU, Arrays, Controller, as_arrays, as_tensors, packed, unpacked
from routing.controller.engine.heads import HEADS, TOOL
from routing.controller.engine.negatives import made_up
from routing.controller.engine.network import PARTS, Choice, Network, tensors
from routing.controller.engine.rows import Rows
from routing.controller.engine.store import TRAIN, VALIDATION, Store
from tiebreak.errors import BadInput
from tiebreak.progress import Progress, silent

# Rows for measuring scales, for validation and for calibration.
SAMPLED = 2048
# A small corpus is gone through several times in an epoch.
LEAST_STEPS = 12
LEAST_GAIN = 1e-4
_LISTS = ["turn", "pairs", "place", "right", "choice"]


@dataclass(frozen=True)
class Plan:
    seed: int = 0
    epochs: int = 12
    # Training stops after this many epochs in which no part of the network improved on validation rows.
    patience: int = 3
    batch: int = 128
    rate: float = 0.01
    decay: float = 0.05
    # How much made-up lists count beside real ones, and from what share of them the right tool is withheld.
    made_up: float = 1.0
    withheld: float = 0.4


@dataclass(frozen=True)
class Trained:
    controller: Controller
    # For each epoch: `epoch`, `training_loss`, `validation_loss`, `validation_accuracy` (None with no tool labels).
    curve: list[dict[str, Any]]
    device: str


def train(
    store: Store,
    plan: Plan | None = None,
    *,
    progress: Progress = silent,
    checkpoint: Callable[[Arrays], None] | None = None,
    resume: Mapping[str, NDArray[Any]] | None = None,
) -> Trained:
    """`resume` is what `checkpoint` was last given. It is ignored if the samples or the plan have changed."""
    plan = plan or Plan()
    labelled = _count_labels(store)
    if not any(labelled.values()):
        raise BadInput("No training sample has a label, so there is nothing to learn.")
    with _one_thread():
        run = _Run(store, plan)
        if resume is not None:
            run.restore(resume)
        while len(run.curve) < plan.epochs and run.stale < plan.patience:
            progress(len(run.curve), plan.epochs, f"Training, epoch {len(run.curve) + 1}")
            run.epoch()
            if checkpoint:
                checkpoint(run.arrays())
        network = run.network.to(CPU).eval()
        network.load_state_dict(run.best)
        calibrate(network, (tensors(batch, CPU) for batch in store.batches(VALIDATION, SAMPLED)))
    return Trained(Controller(network, store.reader, store.size, labelled), run.curve, run.device.type)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Steps this small are slower on several threads, and one thread gives the same sums on every run."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _count_labels(store: Store) -> dict[str, int]:
    counts = np.zeros(1 + len(HEADS), int)
    for batch in store.batches(TRAIN):
        known = np.column_stack([batch["choice"] != rows.UNLABELLED, ~np.isnan(batch["labels"])])
        counts += known[batch["weight"] > 0].sum(0)
    return dict(zip((TOOL, *(head.name for head in HEADS)), counts.tolist(), strict=True))


class _Run:
    def __init__(self, store: Store, plan: Plan) -> None:
        self.store, self.plan, self.device = store, plan, best_device()
        torch.manual_seed(plan.seed)
        self.network = Network(store.size, store.reader.vocabulary)
        self._measure()
        self.network.to(self.device)
        self.optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=plan.decay, fused=True)
        self.best = {name: value.clone() for name, value in self.network.state_dict().items()}
        self.lowest = dict.fromkeys(PARTS, math.inf)
        self.curve: list[dict[str, Any]] = []
        self.stale, self.fingerprint = 0, f"{store.fingerprint} {store.size} {plan}"

    def _measure(self) -> None:
        network = self.network
        some = [
            (one["pairs"][one["place"] != rows.EMPTY], one["state"].copy())
            for one in self.store.batches(TRAIN, SAMPLED)
        ]
        pairs, state = (torch.tensor(np.concatenate(part), dtype=torch.float32) for part in zip(*some, strict=True))
        for scale in network.fit.scale, network.habits.scale:
            scale.measure(pairs, 0.1)
        for context in network.habits.context, network.heads.context:
            context.scale.measure(state, 0.25)
        # Over every row, since few may have a given label.
        count, total, squares = np.zeros((3, len(HEADS)))
        for batch in self.store.batches(TRAIN):
            labels = batch["labels"][batch["weight"] > 0].astype(np.float64)
            count += (~np.isnan(labels)).sum(0)
            total += np.nansum(labels, 0)
            squares += np.nansum(labels**2, 0)
        mean, mean_square = total / count.clip(1), squares / count.clip(1)
        network.heads.scale.mean.copy_(torch.tensor(mean))
        network.heads.scale.spread.copy_(torch.tensor(np.sqrt((mean_square - mean**2).clip(1e-8))))

    def _losses(self, batch: Rows, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The weighted loss of each of PARTS, summed over the rows; and (rows,) whether the choice was right."""
        network, real = self.network, tensors(batch, self.device)
        made = tensors(made_up(repack_fields(batch[_LISTS]), self.plan.withheld, random), self.device)
        fit = network.fit(real)
        both = Choice(fit.which.detach(), fit.call.detach()).plus(network.habits(real, fit))
        heads = torch.zeros_like(real["weight"])
        if not np.isnan(batch["labels"]).all():
            heads = network.heads.losses(network.heads(real), real["labels"])
        fitting = fit.losses(real) + self.plan.made_up * network.fit(made).losses(made)
        right = torch.cat([(real["choice"] == rows.ANSWERS)[:, None], real["right"]], 1)
        hits = right.gather(1, both.log_chances(real["offered"]).argmax(1, keepdim=True))[:, 0]
        return torch.stack([fitting, both.losses(real), heads]) @ real["weight"], hits

    def epoch(self) -> None:
        plan, count, number = self.plan, self.store.counts[TRAIN], len(self.curve)
        random = np.random.default_rng([plan.seed, number])
        torch.manual_seed(int(random.integers(2**62)))
        self.optimiser.param_groups[0]["lr"] = plan.rate * 0.85**number
        passes = math.ceil(LEAST_STEPS / math.ceil(count / plan.batch))
        total, weight = 0.0, 0.0
        self.network.train()
        for _ in range(passes):
            for places in np.array_split(random.permutation(count), math.ceil(count / plan.batch)):
                batch = self.store.take(TRAIN, places)
                losses, _ = self._losses(batch, random)
                self.optimiser.zero_grad()
                torch.autograd.backward(losses.sum() / len(batch))
                self.optimiser.step()
                total, weight = total + losses[1:].sum().item(), weight + float(batch["weight"].sum())
        self.curve.append({"epoch": number + 1, "training_loss": total / weight} | self._validate())

    @torch.no_grad()
    def _validate(self) -> dict[str, float | None]:
        """Each part of the network keeps the weights of its own best epoch: they overfit at different speeds."""
        self.network.eval()
        random, totals, weight, right, labelled = np.random.default_rng(self.plan.seed), np.zeros(3), 0.0, 0, 0
        for batch in self.store.batches(VALIDATION if self.store.counts[VALIDATION] else TRAIN, SAMPLED):
            losses, hits = self._losses(batch, random)
            totals += losses.tolist()
            weight, right = weight + float(batch["weight"].sum()), right + int(hits.sum())
            labelled += int((batch["choice"] != rows.UNLABELLED).sum())
        totals /= weight or 1
        self.stale += 1
        for part, loss in zip(PARTS, totals.tolist(), strict=True):
            # A loss of 0 means that no validation row has such a label, and then the latest weights are kept.
            if loss < self.lowest[part] - LEAST_GAIN or loss == 0:
                state = self.network.state_dict()
                self.best |= {name: value.clone() for name, value in state.items() if name.startswith(part)}
                self.lowest[part], self.stale = loss, 0 if loss else self.stale
        accuracy = right / labelled if labelled else None
        return {"validation_loss": float(totals[1:].sum()), "validation_accuracy": accuracy}

    def arrays(self) -> Arrays:
        about = {"fingerprint": self.fingerprint, "curve": self.curve, "lowest": self.lowest, "stale": self.stale}
        arrays = as_arrays(self.network.state_dict(), "weights.") | as_arrays(self.best, "best.")
        for at, state in self.optimiser.state_dict()["state"].items():
            arrays |= as_arrays(state, f"optimiser.{at}.")
        return arrays | {"about": packed(about)}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        about = unpacked(arrays["about"])
        if about["fingerprint"] != self.fingerprint:
            return
        self.curve, self.lowest, self.stale = about["curve"], about["lowest"], about["stale"]
        self.network.load_state_dict(as_tensors(arrays, "weights."))
        self.best, saved = as_tensors(arrays, "best."), self.optimiser.state_dict()
        states = {at: as_tensors(arrays, f"optimiser.{at}.") for at in saved["param_groups"][0]["params"]}
        self.optimiser.load_state_dict(saved | {"state": {at: state for at, state in states.items() if state}})
