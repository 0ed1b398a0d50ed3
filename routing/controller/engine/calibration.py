"""Temperatures, fitted on validation rows, that make a confidence of 0.8 right about 8 times in 10."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import cross_entropy

from routing.controller.engine.heads import HEADS
from routing.controller.engine.network import Batch, Choice, Network

# Pulls each factor towards 1, so that a few rows, all answered rightly, cannot bring certainty.
PRIOR = 2.0


def calibrate(network: Network, batches: Iterable[Batch]) -> None:
    kept: list[list[Tensor]] = []
    with torch.no_grad():
        for batch in batches:
            fit = network.fit(batch)
            habits, truth = network.habits(batch, fit), (batch[key] for key in ("choice", "right", "offered", "labels"))
            kept.append([fit.which, fit.call, habits.which, habits.call, *truth, *network.heads(batch)])
    if not kept:
        return
    which, call, habit_which, habit_call, choice, right, offered, labels, *outputs = map(
        torch.cat, zip(*kept, strict=True)
    )
    fit, habits = Choice(which, call), Choice(habit_which, habit_call)
    answers = {"choice": choice, "right": right, "offered": offered}
    # First alone, as it stands for unknown tools.
    network.trust[0] = _factors(lambda factors: fit.times(factors).losses(answers).sum(), 2)
    fit = fit.times(network.trust[0])
    network.trust[1] = _factors(lambda factors: fit.plus(habits.times(factors)).losses(answers).sum(), 2)
    for at, head in enumerate(HEADS):
        known = ~labels[:, at].isnan()
        if head.kind != "number" and known.any():
            network.sharpness[at] = _factors(partial(_class_loss, outputs[at][known], labels[known, at].long()), 1)[0]


def _class_loss(logits: Tensor, labels: Tensor, factor: Tensor) -> Tensor:
    return cross_entropy(logits * factor, labels, reduction="sum")


def _factors(loss: Callable[[Tensor], Tensor], count: int) -> Tensor:
    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        factors = torch.tensor(values, requires_grad=True)
        total = loss(factors) + PRIOR * (factors - 1).square().sum()
        return total.item(), torch.autograd.grad(total, factors)[0].numpy()

    return torch.tensor(minimize(objective, np.ones(count), jac=True, bounds=[(0.01, 5)] * count).x)
