"""The trained controller and its three small networks.

`fit` scores how well any tool matches a request. It never sees a raw vector or a name, so it cannot memorise a source,
and it alone decides on new tools. `habits` corrects it for known tools, and `heads` answers everything else. The names
of the networks' attributes are the keys of a stored version's arrays.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid, smooth_l1_loss

from learning.encoder.encoders import Pin, Vectors
from routing.controller.engine import features, matching, text
from routing.controller.engine.features import MAX_SOURCES, UNKNOWN, Featuriser, Records, Vocabulary, pad_and_join
from routing.controller.engine.pictures import ImageReader
from routing.controller.engine.predictions import Answer, Prediction, Predictor, choose
from routing.controller.engine.samples import HEADS, TOOL, Sample, chunked
from routing.controller.engine.text import Embed

Batch = dict[str, Tensor]
Arrays = dict[str, NDArray[Any]]
PARTS = ("fit", "habits", "heads")
# Used in place of minus infinity, whose gradients are NaN.
MASKED_LOGIT = -1e4
UNITS, HABIT_UNITS, HEAD_UNITS = 48, 16, 96
# The most by which having parameters moves the logit of a call. Without a bound, it learns one source's style.
MAX_STYLE_LOGIT = 1.0
CPU = torch.device("cpu")
# Few, since each record is padded to the longest list of tools among them.
ROWS_AT_ONCE = 32


@dataclass(frozen=True)
class ToolLogits:
    """The logits of `which` tool given a call, (rows, tools), and of making a `call` at all, (rows,)."""

    which: Tensor
    call: Tensor

    def plus(self, other: "ToolLogits") -> "ToolLogits":
        return ToolLogits(self.which + other.which, self.call + other.call)

    def times(self, factors: Tensor) -> "ToolLogits":
        return ToolLogits(self.which * factors[0], self.call * factors[1])

    def log_probabilities(self, offered: Tensor) -> Tensor:
        """Return (rows, 1 + tools), where the first column is for calling no tool."""
        call = self.call.masked_fill(~offered.any(1), MASKED_LOGIT)[:, None]
        which = self.which.masked_fill(~offered, MASKED_LOGIT).log_softmax(1)
        return torch.cat([logsigmoid(-call), logsigmoid(call) + which], 1)

    def losses(self, batch: Batch) -> Tensor:
        """Return (rows,): minus the log of the probability of any right answer, or 0 for a row without a label."""
        right = torch.cat([(batch["choice"] == features.ANSWERS)[:, None], batch["right"]], 1)
        return -self.log_probabilities(batch["offered"]).masked_fill(~right, MASKED_LOGIT).logsumexp(1) * right.any(1)


def tensors(batch: Records, device: torch.device) -> Batch:
    found = {name: torch.from_numpy(batch[name].copy()).to(device) for name in batch.dtype.names or ()}
    found = {name: one.float() if one.is_floating_point() else one for name, one in found.items()}
    return found | {"offered": found["place"] == features.OFFERED}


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
    """Scores tools by weighted sums of their features. The weights are positive, so a better match never scores less.

    An unconstrained network did better on the sources that it was trained on, and worse on others.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scale = Standardised(matching.FEATURES)
        # Row or column 0 is for which tool, and 1 for whether to call.
        self.own, self.shared = nn.Parameter(torch.zeros(matching.EVIDENCE, 2)), nn.Parameter(torch.zeros(2))
        self.history = nn.Parameter(torch.zeros(matching.FEATURES - matching.HAS_PARAMETERS - 1 + features.TURN, 2))
        self.bias, self.style = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))

    def forward(self, batch: Batch) -> ToolLogits:
        pairs = batch["pairs"]
        turns = batch["turn"][:, None].expand(-1, pairs.shape[1], -1)
        history = torch.cat([pairs[..., matching.HAS_PARAMETERS + 1 :], turns], 2)
        # The factors let a few hundred steps of Adam carry each parameter as far as it needs to go.
        evidence = self.scale(pairs)[..., : matching.EVIDENCE] @ (2 * self.own + 5 * self.shared - 3).exp()
        which, call_logits = (evidence + 8 * history @ self.history).unbind(2)
        style = MAX_STYLE_LOGIT * torch.tanh(8 * self.style) * pairs[..., matching.HAS_PARAMETERS]
        return ToolLogits(which, _call_logit(call_logits + 8 * self.bias + style, which, batch))


def _call_logit(call_logits: Tensor, which: Tensor, batch: Batch) -> Tensor:
    """Average the tools' logits for a call by their probabilities, so that the best match counts most."""
    return (which.detach().masked_fill(~batch["offered"], MASKED_LOGIT).softmax(1) * call_logits).sum(1)


class Picture(nn.Module):
    """Projects a picture's vector, and gives zeros for a sample that has none."""

    def __init__(self, size: int, units: int) -> None:
        super().__init__()
        self.scale, self.noise, self.project = Standardised(size), nn.Dropout(0.2), nn.Linear(size, units)

    def forward(self, vectors: Tensor) -> Tensor:
        # At about the length of a text's vector, so that one learning rate suits both.
        centred = self.scale(vectors) / vectors.shape[1] ** 0.5
        projected: Tensor = self.project(self.noise(centred))
        return projected * vectors.any(1, keepdim=True)


class Context(nn.Module):
    """Encodes the chat, its picture, the tools called so far, the mood and the source model as one vector."""

    def __init__(self, size: int, tools: int, units: int, picture_size: int) -> None:
        super().__init__()
        self.scale, self.noise = Standardised(features.STATE), nn.Dropout(0.2)
        self.chat, self.state = nn.Linear(3 * size, units), nn.Linear(features.STATE + features.TURN, units)
        self.called, self.calls = _zero_embedding(tools + 1, 8), nn.Linear(8 * text.CALLS, units)
        self.source = _zero_embedding(MAX_SOURCES + 1, units)
        self.picture = Picture(picture_size, units) if picture_size else None

    def forward(self, batch: Batch) -> Tensor:
        chat = self.chat(self.noise(batch["chat"].flatten(1)))
        state = self.state(torch.cat([self.scale(batch["state"]), batch["turn"]], 1))
        calls = self.calls(self.called(batch["calls"]).flatten(1))
        total = chat + state / 4 + calls + self.source(batch["source"])
        return torch.tanh(total + self.picture(batch["picture"]) if self.picture else total)


def _zero_embedding(count: int, units: int) -> nn.Embedding:
    return nn.Embedding(count, units, padding_idx=UNKNOWN, _weight=torch.zeros(count, units))


class Habits(nn.Module):
    """Learns what one agent does with its own tools, whatever their descriptions say. It is 0 for a new tool."""

    def __init__(self, size: int, tools: int, picture_size: int) -> None:
        super().__init__()
        self.context = Context(size, tools, HABIT_UNITS, picture_size)
        self.tools = _zero_embedding(tools + 1, 2 * HABIT_UNITS)
        self.scale, last = Standardised(matching.FEATURES), nn.Linear(UNITS, 2)
        self.free = nn.Sequential(nn.Linear(matching.FEATURES + features.TURN, UNITS), nn.GELU(), last)
        nn.init.zeros_(last.weight)

    def forward(self, batch: Batch, fit: ToolLogits) -> ToolLogits:
        tools = self.tools(batch["ids"]).unflatten(2, (2, HABIT_UNITS))
        known = ((batch["ids"] != UNKNOWN) & batch["offered"]).nonzero(as_tuple=True)
        free = self.free(torch.cat([self.scale(batch["pairs"][known]), batch["turn"][known[0]]], 1))
        logits = (tools * self.context(batch)[:, None, None]).sum(3)
        which, call_logits = logits.index_put(known, free, accumulate=True).unbind(2)
        return ToolLogits(which, _call_logit(call_logits, fit.which + which, batch))


class Heads(nn.Module):
    def __init__(self, size: int, vocabulary: Vocabulary, picture_size: int) -> None:
        super().__init__()
        self.context = Context(size, len(vocabulary.tools), HEAD_UNITS, picture_size)
        self.output, self.tiers = nn.Linear(HEAD_UNITS, sum(head.outputs for head in HEADS)), vocabulary.tiers
        # The mean and spread of the labels of the heads that predict a number.
        self.scale = Standardised(len(HEADS))

    def forward(self, batch: Batch) -> list[Tensor]:
        """Return, for each head, (rows, choices) logits or (rows, 1) standardised numbers."""
        parts = self.output(self.context(batch)).split([head.outputs for head in HEADS], 1)
        return [part[:, : len(head.choices(self.tiers)) or 1] for head, part in zip(HEADS, parts, strict=True)]

    def losses(self, outputs: list[Tensor], labels: Tensor) -> Tensor:
        """Return (rows,): the sum of the losses of the heads for which a row has a label."""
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
    # The inverse temperatures that `training.calibrate` sets: of fit and habits, and of each head.
    trust: Tensor
    sharpness: Tensor

    def __init__(self, size: int, vocabulary: Vocabulary, picture_size: int) -> None:
        super().__init__()
        self.fit, self.habits = Fit(), Habits(size, len(vocabulary.tools), picture_size)
        self.heads = Heads(size, vocabulary, picture_size)
        self.register_buffer("trust", torch.ones(2, 2))
        self.register_buffer("sharpness", torch.ones(len(HEADS)))

    def log_probabilities(self, batch: Batch) -> Tensor:
        fit: ToolLogits = self.fit(batch)
        logits = fit.times(self.trust[0]).plus(self.habits(batch, fit).times(self.trust[1]))
        return logits.log_probabilities(batch["offered"])


@dataclass(frozen=True)
class Controller(Predictor):
    network: Network
    featuriser: Featuriser
    size: int
    # How many training rows had a label, by head, `tool` included.
    labelled: dict[str, int]
    pictures: frozenset[str] = frozenset()

    def reading(self, embed: Callable[[Sequence[str], Pin], Vectors]) -> Self:
        if (images := self.featuriser.images) is None:
            return self
        reader = replace(images, embed=lambda pictures: embed(pictures, images.encoder))
        return replace(self, featuriser=replace(self.featuriser, images=reader))

    def _predict(self, samples: Sequence[Sample], embed: Embed) -> Iterator[Prediction]:
        for some in chunked(zip(samples, self.featuriser.records(samples, embed), strict=True), ROWS_AT_ONCE):
            batch = tensors(pad_and_join([row for _, row in some]), CPU)
            with torch.no_grad():
                probabilities = self.network.log_probabilities(batch).exp().tolist()
                outputs = enumerate(self.network.heads(batch))
                answers = {HEADS[at].name: self._answers(at, output) for at, output in outputs}
            for at, (sample, _) in enumerate(some):
                choice = choose(sample, probabilities[at]) if self.labelled[TOOL] else Prediction()
                yield replace(choice, heads={name: column[at] for name, column in answers.items()})

    def _answers(self, at: int, output: torch.Tensor) -> Sequence[Answer | None]:
        head, scale = HEADS[at], self.network.heads.scale
        if not self.labelled[head.name]:
            return [None] * len(output)
        if head.kind == "number":
            return [Answer(head.from_scale(one)) for one in (output[:, 0] * scale.spread[at] + scale.mean[at]).tolist()]
        choices = head.choices(self.featuriser.vocabulary.tiers)
        rows = (output * self.network.sharpness[at]).softmax(1).tolist()
        return [Answer(choices[row.index(max(row))], max(row), dict(zip(choices, row, strict=True))) for row in rows]

    def to_arrays(self) -> Arrays:
        about = {"size": self.size, "labelled": self.labelled, "vocabulary": asdict(self.featuriser.vocabulary)}
        about["finds_requests"] = self.featuriser.finds_requests
        if images := self.featuriser.images:
            about["images"] = {"encoder": images.encoder, "size": images.size, "learned": sorted(self.pictures)}
        weights = as_arrays(self.network.state_dict(), "weights.")
        return {"about": json_to_array(about), "rarity": self.featuriser.rarity, **weights}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Controller":
        about = json_from_array(arrays["about"])
        vocabulary = Vocabulary(**{name: tuple(names) for name, names in about["vocabulary"].items()})
        images = about.get("images", {})
        reader = ImageReader(Pin(*images["encoder"]), images["size"]) if images else None
        featuriser = Featuriser(vocabulary, arrays["rarity"], about.get("finds_requests", False), reader)
        network = Network(about["size"], vocabulary, featuriser.picture_size)
        network.load_state_dict(as_tensors(arrays, "weights."))
        return cls(network.eval(), featuriser, about["size"], about["labelled"], frozenset(images.get("learned", ())))


def json_to_array(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def json_from_array(array: NDArray[np.uint8]) -> Any:
    return json.loads(array.tobytes())


def as_arrays(state: Mapping[str, torch.Tensor], prefix: str) -> Arrays:
    return {prefix + name: value.detach().cpu().numpy().copy() for name, value in state.items()}


def as_tensors(arrays: Arrays, prefix: str) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): torch.tensor(arrays[name]) for name in arrays if name.startswith(prefix)}
