"""What training adds to `network`: its weights as torch's parameters, its operations with gradients, and its losses.

The names of the modules' attributes are the keys of a stored version's arrays.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from routing.controller.engine import features, matching, text
from routing.controller.engine.features import MAX_SOURCES, UNKNOWN, Records, Vocabulary
from routing.controller.engine.network import (
    MASKED_LOGIT,
    Arrays,
    Batch,
    Network,
    Operations,
    ToolLogits,
    columns,
    under,
)
from routing.controller.engine.samples import HEADS

UNITS, HABIT_UNITS, HEAD_UNITS = 48, 16, 96
DROPOUT = 0.2
CPU = torch.device("cpu")
TORCH = Operations(
    xp=torch,
    linear=functional.linear,
    embedding=partial(functional.embedding, padding_idx=UNKNOWN),
    gelu=functional.gelu,
    log_sigmoid=functional.logsigmoid,
    softmax=torch.softmax,
    log_softmax=torch.log_softmax,
    stop_gradient=Tensor.detach,
)


class Standardised(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def measure(self, values: Tensor, least: float) -> None:
        if len(values):
            self.mean.copy_(values.mean(0))
            self.spread.copy_(values.std(0, correction=0).clamp(min=least))


class Fit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = Standardised(matching.FEATURES)
        # Row or column 0 is for which tool, and 1 for whether to call.
        self.own, self.shared = nn.Parameter(torch.zeros(matching.EVIDENCE, 2)), nn.Parameter(torch.zeros(2))
        self.history = nn.Parameter(torch.zeros(matching.FEATURES - matching.HAS_PARAMETERS - 1 + features.TURN, 2))
        self.bias, self.style = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))


class Picture(nn.Module):
    def __init__(self, size: int, units: int) -> None:
        super().__init__()
        self.scale, self.project = Standardised(size), nn.Linear(size, units)


class Context(nn.Module):
    def __init__(self, size: int, tools: int, units: int, picture_size: int) -> None:
        super().__init__()
        self.scale = Standardised(features.STATE)
        self.chat, self.state = nn.Linear(3 * size, units), nn.Linear(features.STATE + features.TURN, units)
        self.called, self.calls = _zero_embedding(tools + 1, 8), nn.Linear(8 * text.CALLS, units)
        self.source = _zero_embedding(MAX_SOURCES + 1, units)
        self.picture = Picture(picture_size, units) if picture_size else None


def _zero_embedding(count: int, units: int) -> nn.Embedding:
    return nn.Embedding(count, units, _weight=torch.zeros(count, units))


class Habits(nn.Module):
    def __init__(self, size: int, tools: int, picture_size: int) -> None:
        super().__init__()
        self.context = Context(size, tools, HABIT_UNITS, picture_size)
        self.tools = _zero_embedding(tools + 1, 2 * HABIT_UNITS)
        self.scale, last = Standardised(matching.FEATURES), nn.Linear(UNITS, 2)
        self.free = nn.Sequential(nn.Linear(matching.FEATURES + features.TURN, UNITS), nn.GELU(), last)
        nn.init.zeros_(last.weight)


class Heads(nn.Module):
    def __init__(self, size: int, vocabulary: Vocabulary, picture_size: int) -> None:
        super().__init__()
        self.context = Context(size, len(vocabulary.tools), HEAD_UNITS, picture_size)
        self.output = nn.Linear(HEAD_UNITS, sum(head.outputs for head in HEADS))
        # The mean and spread of the labels of the heads that predict a number.
        self.scale = Standardised(len(HEADS))

    def losses(self, outputs: list[Tensor], labels: Tensor) -> Tensor:
        """Return (rows,): the sum of the losses of the heads for which a row has a label."""
        total, known = labels.new_zeros(len(labels)), ~labels.isnan()
        for at in np.flatnonzero(known.any(0).tolist()):
            if HEADS[at].kind == "number":
                target = (labels[:, at].nan_to_num() - self.scale.mean[at]) / self.scale.spread[at]
                loss = functional.smooth_l1_loss(outputs[at][:, 0], target, reduction="none")
            else:
                loss = functional.cross_entropy(outputs[at], labels[:, at].nan_to_num().long(), reduction="none")
            total = total + loss * known[:, at]
        return total


class Parameters(nn.Module):
    # The inverse temperatures that `training.calibrate` sets: of fit and habits, and of each head.
    trust: Tensor
    sharpness: Tensor

    def __init__(self, size: int, vocabulary: Vocabulary, picture_size: int) -> None:
        super().__init__()
        self.fit, self.habits = Fit(), Habits(size, len(vocabulary.tools), picture_size)
        self.heads, self.tiers = Heads(size, vocabulary, picture_size), vocabulary.tiers
        self.register_buffer("trust", torch.ones(2, 2))
        self.register_buffer("sharpness", torch.ones(len(HEADS)))

    def network(self, *, dropout: bool = False) -> Network:
        """Return the network on these very tensors, so that gradients reach them."""
        ops = replace(TORCH, dropout=partial(functional.dropout, p=DROPOUT)) if dropout else TORCH
        return Network(self.state_dict(keep_vars=True), self.tiers, ops)

    def frozen(self) -> Network:
        """Return the network on a copy of the weights in numpy."""
        return Network(as_arrays(self.state_dict(), ""), self.tiers)


def tool_losses(logits: ToolLogits, batch: Batch) -> Tensor:
    """Return (rows,): minus the log of the probability of any right answer, or 0 for a row without a label."""
    right = torch.cat([(batch["choice"] == features.ANSWERS)[:, None], batch["right"]], 1)
    log_probabilities: Tensor = logits.log_probabilities(batch["offered"], TORCH)
    return -log_probabilities.masked_fill(~right, MASKED_LOGIT).logsumexp(1) * right.any(1)


def tensors(records: Records, device: torch.device) -> Batch:
    return {name: torch.from_numpy(one).to(device) for name, one in columns(records).items()}


def as_arrays(state: Mapping[str, Tensor], prefix: str) -> Arrays:
    return {prefix + name: value.detach().cpu().numpy().copy() for name, value in state.items()}


def as_tensors(arrays: Arrays, prefix: str) -> dict[str, Tensor]:
    return {name: torch.tensor(value) for name, value in under(arrays, prefix).items()}
