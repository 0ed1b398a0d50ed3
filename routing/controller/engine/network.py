"""Three small networks: `fit` judges any tool, `habits` corrects it for known tools, `heads` answers the rest.

`fit` never sees a raw vector or a name, so it cannot learn a source by heart, and it alone decides on new tools.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid, smooth_l1_loss

from routing.controller.engine import matching, rows, texts
from routing.controller.engine.heads import HEADS
from routing.controller.engine.rows import Rows
from routing.controller.engine.vocabulary import MAX_SOURCES, UNKNOWN, Vocabulary

Batch = dict[str, Tensor]
PARTS = ("fit", "habits", "heads")
# Stands for minus infinity, whose gradients are not numbers.
NEVER = -1e4
UNITS, HABIT_UNITS, HEAD_UNITS = 48, 16, 96
# The most, in logits, by which having parameters moves the bar for a call. Unbounded, it learns one source's style.
STYLE = 1.0


@dataclass(frozen=True)
class Choice:
    """Logits: (rows, tools) for which tool, given a call, and (rows,) for calling at all."""

    which: Tensor
    call: Tensor

    def plus(self, other: "Choice") -> "Choice":
        return Choice(self.which + other.which, self.call + other.call)

    def times(self, factors: Tensor) -> "Choice":
        return Choice(self.which * factors[0], self.call * factors[1])

    def log_chances(self, offered: Tensor) -> Tensor:
        """(rows, 1 + tools), with no tool first."""
        call = self.call.masked_fill(~offered.any(1), NEVER)[:, None]
        which = self.which.masked_fill(~offered, NEVER).log_softmax(1)
        return torch.cat([logsigmoid(-call), logsigmoid(call) + which], 1)

    def losses(self, batch: Batch) -> Tensor:
        """(rows,): minus the log of the chance of any right answer, and 0 without a label."""
        right = torch.cat([(batch["choice"] == rows.ANSWERS)[:, None], batch["right"]], 1)
        return -self.log_chances(batch["offered"]).masked_fill(~right, NEVER).logsumexp(1) * right.any(1)


def tensors(batch: Rows, device: torch.device) -> Batch:
    found = {name: torch.from_numpy(batch[name].copy()).to(device) for name in batch.dtype.names or ()}
    found = {name: one.float() if one.is_floating_point() else one for name, one in found.items()}
    return found | {"offered": found["place"] == rows.OFFERED}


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

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.spread).clamp(-5, 5)


class Fit(nn.Module):
    """Weighted sums of the evidence. The weights are positive and start equal, so a better match never scores less.

    A free network fitted the training sources better, and other sources worse.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scale = Standardised(matching.FEATURES)
        # Row or column 0 is for which tool, and 1 for whether to call.
        self.own, self.shared = nn.Parameter(torch.zeros(matching.EVIDENCE, 2)), nn.Parameter(torch.zeros(2))
        self.history = nn.Parameter(torch.zeros(matching.FEATURES - matching.HAS_PARAMETERS - 1 + rows.TURN, 2))
        self.bias, self.style = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))

    def forward(self, batch: Batch) -> Choice:
        pairs = batch["pairs"]
        history = torch.cat([pairs[..., matching.HAS_PARAMETERS + 1 :], _turns(batch)], 2)
        # The factors let a few hundred steps of Adam carry each parameter as far as it needs to go.
        evidence = self.scale(pairs)[..., : matching.EVIDENCE] @ (2 * self.own + 5 * self.shared - 3).exp()
        which, worth = (evidence + 8 * history @ self.history).unbind(2)
        worth = worth + 8 * self.bias + STYLE * torch.tanh(8 * self.style) * pairs[..., matching.HAS_PARAMETERS]
        return Choice(which, _of_the_best(worth, which, batch))


def _of_the_best(worth: Tensor, which: Tensor, batch: Batch) -> Tensor:
    """Whether to call is judged on the best match. The narrower its margin, the more its rivals count."""
    return (which.detach().masked_fill(~batch["offered"], NEVER).softmax(1) * worth).sum(1)


def _turns(batch: Batch) -> Tensor:
    return batch["turn"][:, None].expand(-1, batch["pairs"].shape[1], -1)


class Context(nn.Module):
    """The chat, the tools called so far, the mood and the source model, as one vector."""

    def __init__(self, size: int, tools: int, units: int) -> None:
        super().__init__()
        self.scale, self.noise = Standardised(rows.STATE), nn.Dropout(0.2)
        self.chat, self.state = nn.Linear(3 * size, units), nn.Linear(rows.STATE + rows.TURN, units)
        self.called, self.calls = _zeros(tools + 1, 8), nn.Linear(8 * texts.CALLS, units)
        self.source = _zeros(MAX_SOURCES + 1, units)

    def forward(self, batch: Batch) -> Tensor:
        chat = self.chat(self.noise(batch["chat"].flatten(1)))
        state = self.state(torch.cat([self.scale(batch["state"]), batch["turn"]], 1))
        calls = self.calls(self.called(batch["calls"]).flatten(1))
        return torch.tanh(chat + state / 4 + calls + self.source(batch["source"]))


def _zeros(count: int, units: int) -> nn.Embedding:
    return nn.Embedding(count, units, padding_idx=UNKNOWN, _weight=torch.zeros(count, units))


class Habits(nn.Module):
    """What one agent does with its own tools, whatever their descriptions say. It is 0 for an unknown tool."""

    def __init__(self, size: int, tools: int) -> None:
        super().__init__()
        self.context, self.tools = Context(size, tools, HABIT_UNITS), _zeros(tools + 1, 2 * HABIT_UNITS)
        self.scale, last = Standardised(matching.FEATURES), nn.Linear(UNITS, 2)
        self.free = nn.Sequential(nn.Linear(matching.FEATURES + rows.TURN, UNITS), nn.GELU(), last)
        nn.init.zeros_(last.weight)

    def forward(self, batch: Batch, fit: Choice) -> Choice:
        tools = self.tools(batch["ids"]).unflatten(2, (2, HABIT_UNITS))
        known = ((batch["ids"] != UNKNOWN) & batch["offered"]).nonzero(as_tuple=True)
        free = self.free(torch.cat([self.scale(batch["pairs"][known]), batch["turn"][known[0]]], 1))
        logits = (tools * self.context(batch)[:, None, None]).sum(3)
        which, worth = logits.index_put(known, free, accumulate=True).unbind(2)
        return Choice(which, _of_the_best(worth, fit.which + which, batch))


class Heads(nn.Module):
    def __init__(self, size: int, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.context = Context(size, len(vocabulary.tools), HEAD_UNITS)
        self.output, self.tiers = nn.Linear(HEAD_UNITS, sum(head.outputs for head in HEADS)), vocabulary.tiers
        # Of the labels of number heads.
        self.scale = Standardised(len(HEADS))

    def forward(self, batch: Batch) -> list[Tensor]:
        """For each head, (rows, choices) logits or (rows, 1) standardised numbers."""
        parts = self.output(self.context(batch)).split([head.outputs for head in HEADS], 1)
        return [part[:, : len(head.choices(self.tiers)) or 1] for head, part in zip(HEADS, parts, strict=True)]

    def losses(self, outputs: list[Tensor], labels: Tensor) -> Tensor:
        """(rows,): the sum over the heads for which a row has a label."""
        total, known = labels.new_zeros(len(labels)), ~labels.isnan()
        for at in np.flatnonzero(known.any(0).tolist()):
            if HEADS[at].kind == "number":
                target = (labels[:, at].nan_to_num() - self.scale.mean[at]) / self.scale.spread[at]
                loss = smooth_l1_loss(outputs[at][:, 0], target, reduction="none")
            else:
                loss = cross_entropy(outputs[at], labels[:, at].nan_to_num().long(), reduction="none")
            total = total + loss * known[:, at]
        return total


class Network(nn.Module):
    # What `calibration` sets: how far to trust the logits of fit and habits, and each head's.
    trust: Tensor
    sharpness: Tensor

    def __init__(self, size: int, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.fit, self.habits, self.heads = Fit(), Habits(size, len(vocabulary.tools)), Heads(size, vocabulary)
        self.register_buffer("trust", torch.ones(2, 2))
        self.register_buffer("sharpness", torch.ones(len(HEADS)))

    def log_chances(self, batch: Batch) -> Tensor:
        fit: Choice = self.fit(batch)
        return fit.times(self.trust[0]).plus(self.habits(batch, fit).times(self.trust[1])).log_chances(batch["offered"])
