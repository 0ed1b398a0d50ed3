"""The trained controller and its three small networks.

`fit` scores how well any tool matches a request. It never sees a raw vector or a name, so it cannot memorise a source,
and it alone decides on new tools. `habits` corrects it for known tools, and `heads` answers everything else.

The same lines predict on numpy's arrays and train on torch's tensors, so serving needs no torch. `parameters` gives
the weights' shapes and first values.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax, ndtr, softmax

from learning.encoder.encoders import Pin, Vectors
from routing.controller.engine import features, matching
from routing.controller.engine.features import UNKNOWN, Featuriser, Records, Vocabulary, pad_and_join
from routing.controller.engine.pictures import ImageReader
from routing.controller.engine.predictions import Answer, Prediction, Predictor, choose
from routing.controller.engine.samples import HEADS, TOOL, Sample, chunked
from routing.controller.engine.text import Embed

# An array of numpy's, or a tensor of torch's.
Array = Any
Batch = dict[str, Array]
Arrays = dict[str, NDArray[Any]]
PARTS = ("fit", "habits", "heads")
# Used in place of minus infinity, whose gradients are NaN.
MASKED_LOGIT = -1e4
# The most by which having parameters moves the logit of a call. Without a bound, it learns one source's style.
MAX_STYLE_LOGIT = 1.0
# Few, since each record is padded to the longest list of tools among them.
ROWS_AT_ONCE = 32


@dataclass(frozen=True)
class Operations:
    """What numpy and torch spell differently. The defaults are numpy's, and `xp` has all that they spell alike."""

    xp: ModuleType = np
    linear: Callable[[Array, Array, Array], Array] = lambda values, weight, bias: values @ weight.T + bias
    embedding: Callable[[Array, Array], Array] = lambda ids, table: table[ids]
    gelu: Callable[[Array], Array] = lambda values: values * ndtr(values)
    log_sigmoid: Callable[[Array], Array] = log_expit
    softmax: Callable[[Array, int], Array] = softmax
    log_softmax: Callable[[Array, int], Array] = log_softmax
    # These two matter only to training.
    dropout: Callable[[Array], Array] = lambda values: values
    stop_gradient: Callable[[Array], Array] = lambda values: values


NUMPY = Operations()


@dataclass(frozen=True)
class ToolLogits:
    """The logits of `which` tool given a call, (rows, tools), and of making a `call` at all, (rows,)."""

    which: Array
    call: Array

    def plus(self, other: "ToolLogits") -> "ToolLogits":
        return ToolLogits(self.which + other.which, self.call + other.call)

    def times(self, factors: Array) -> "ToolLogits":
        return ToolLogits(self.which * factors[0], self.call * factors[1])

    def log_probabilities(self, offered: Array, ops: Operations) -> Array:
        """Return (rows, 1 + tools), where the first column is for calling no tool."""
        call = ops.xp.where(offered.any(1), self.call, MASKED_LOGIT)[:, None]
        which = ops.log_softmax(ops.xp.where(offered, self.which, MASKED_LOGIT), 1)
        return ops.xp.concatenate([ops.log_sigmoid(-call), ops.log_sigmoid(call) + which], 1)


def columns(records: Records) -> Batch:
    """Return each field of the records as an array of its own, with floats in single precision."""
    fields = {name: records[name] for name in records.dtype.names or ()}
    found = {name: one.astype(np.float32) if one.dtype.kind == "f" else one.copy() for name, one in fields.items()}
    return found | {"offered": found["place"] == features.OFFERED}


@dataclass(frozen=True)
class Network:
    weights: Mapping[str, Array]
    tiers: tuple[str, ...]
    ops: Operations = NUMPY

    def log_probabilities(self, batch: Batch) -> Array:
        fit, trust = self.fit(batch), self.weights["trust"]
        logits = fit.times(trust[0]).plus(self.habits(batch, fit).times(trust[1]))
        return logits.log_probabilities(batch["offered"], self.ops)

    def fit(self, batch: Batch) -> ToolLogits:
        """Score tools by weighted sums of their features. The weights are positive, so a better match never loses.

        An unconstrained network did better on the sources that it was trained on, and worse on others.
        """
        xp, weights, pairs, turn = self.ops.xp, self.weights, batch["pairs"], batch["turn"]
        turns = xp.broadcast_to(turn[:, None], (*pairs.shape[:2], turn.shape[1]))
        history = xp.concatenate([pairs[..., matching.HAS_PARAMETERS + 1 :], turns], 2)
        # The factors let a few hundred steps of Adam carry each parameter as far as it needs to go.
        positive = xp.exp(2 * weights["fit.own"] + 5 * weights["fit.shared"] - 3)
        evidence = self._standardised(pairs, "fit.scale")[..., : matching.EVIDENCE] @ positive
        logits = evidence + 8 * history @ weights["fit.history"]
        style = MAX_STYLE_LOGIT * xp.tanh(8 * weights["fit.style"]) * pairs[..., matching.HAS_PARAMETERS]
        which, call_logits = logits[..., 0], logits[..., 1] + 8 * weights["fit.bias"] + style
        return ToolLogits(which, self._call_logit(call_logits, which, batch))

    def habits(self, batch: Batch, fit: ToolLogits) -> ToolLogits:
        """Add what one agent does with its own tools, whatever their descriptions say. It is 0 for a new tool."""
        ops, ids = self.ops, batch["ids"]
        context = self._context(batch, "habits.context")
        tools = ops.embedding(ids, self.weights["habits.tools.weight"]).reshape(*ids.shape, 2, context.shape[1])
        known = ops.xp.where((ids != UNKNOWN) & batch["offered"])
        pairs = self._standardised(batch["pairs"][known], "habits.scale")
        hidden = self._linear(ops.xp.concatenate([pairs, batch["turn"][known[0]]], 1), "habits.free.0")
        logits = (tools * context[:, None, None]).sum(3)
        logits[known] += self._linear(ops.gelu(hidden), "habits.free.2")
        which = logits[..., 0]
        return ToolLogits(which, self._call_logit(logits[..., 1], fit.which + which, batch))

    def heads(self, batch: Batch) -> list[Array]:
        """Return, for each head, (rows, choices) logits or (rows, 1) standardised numbers."""
        outputs = self._linear(self._context(batch, "heads.context"), "heads.output")
        *starts, end = accumulate((head.outputs for head in HEADS), initial=0)
        if outputs.shape[1] != end:
            raise ValueError("The controller was trained with other heads.")
        widths = (len(head.choices(self.tiers)) or 1 for head in HEADS)
        return [outputs[:, start : start + width] for start, width in zip(starts, widths, strict=True)]

    def _call_logit(self, call_logits: Array, which: Array, batch: Batch) -> Array:
        """Average the tools' logits for a call by their probabilities, so that the best match counts most."""
        offered = self.ops.xp.where(batch["offered"], self.ops.stop_gradient(which), MASKED_LOGIT)
        return (self.ops.softmax(offered, 1) * call_logits).sum(1)

    def _context(self, batch: Batch, name: str) -> Array:
        """Encode the chat, its picture, the tools called so far, the mood and the source model as one vector."""
        ops, rows = self.ops, len(batch["chat"])
        chat = self._linear(ops.dropout(batch["chat"].reshape(rows, -1)), f"{name}.chat")
        state = ops.xp.concatenate([self._standardised(batch["state"], f"{name}.scale"), batch["turn"]], 1)
        called = ops.embedding(batch["calls"], self.weights[f"{name}.called.weight"]).reshape(rows, -1)
        total = chat + self._linear(state, f"{name}.state") / 4 + self._linear(called, f"{name}.calls")
        total = total + ops.embedding(batch["source"], self.weights[f"{name}.source.weight"])
        if f"{name}.picture.project.weight" in self.weights:
            total = total + self._picture(batch["picture"], f"{name}.picture")
        return ops.xp.tanh(total)

    def _picture(self, vectors: Array, name: str) -> Array:
        """Project a picture's vector, and give zeros for a sample that has none."""
        # At about the length of a text's vector, so that one learning rate suits both.
        centred = self._standardised(vectors, f"{name}.scale") / math.sqrt(vectors.shape[1])
        return self._linear(self.ops.dropout(centred), f"{name}.project") * vectors.any(1)[:, None]

    def _standardised(self, values: Array, name: str) -> Array:
        return ((values - self.weights[f"{name}.mean"]) / self.weights[f"{name}.spread"]).clip(-5, 5)

    def _linear(self, values: Array, name: str) -> Array:
        return self.ops.linear(values, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])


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
            batch = columns(pad_and_join([row for _, row in some]))
            probabilities = np.exp(self.network.log_probabilities(batch)).tolist()
            answers = {HEADS[at].name: self._answers(at, output) for at, output in enumerate(self.network.heads(batch))}
            for at, (sample, _) in enumerate(some):
                choice = choose(sample, probabilities[at]) if self.labelled[TOOL] else Prediction()
                yield replace(choice, heads={name: column[at] for name, column in answers.items()})

    def _answers(self, at: int, output: Array) -> Sequence[Answer | None]:
        head, weights = HEADS[at], self.network.weights
        if not self.labelled[head.name]:
            return [None] * len(output)
        if head.kind == "number":
            values = output[:, 0] * weights["heads.scale.spread"][at] + weights["heads.scale.mean"][at]
            return [Answer(head.from_scale(one)) for one in values.tolist()]
        choices = head.choices(self.featuriser.vocabulary.tiers)
        rows = softmax(output * weights["sharpness"][at], 1).tolist()
        return [Answer(choices[row.index(max(row))], max(row), dict(zip(choices, row, strict=True))) for row in rows]

    def to_arrays(self) -> Arrays:
        about = {"size": self.size, "labelled": self.labelled, "vocabulary": asdict(self.featuriser.vocabulary)}
        about["finds_requests"] = self.featuriser.finds_requests
        if images := self.featuriser.images:
            about["images"] = {"encoder": images.encoder, "size": images.size, "learned": sorted(self.pictures)}
        weights = {f"weights.{name}": value for name, value in self.network.weights.items()}
        return {"about": json_to_array(about), "rarity": self.featuriser.rarity, **weights}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Controller":
        about = json_from_array(arrays["about"])
        vocabulary = Vocabulary(**{name: tuple(names) for name, names in about["vocabulary"].items()})
        images = about.get("images", {})
        reader = ImageReader(Pin(*images["encoder"]), images["size"]) if images else None
        featuriser = Featuriser(vocabulary, arrays["rarity"], about.get("finds_requests", False), reader)
        network = Network(under(arrays, "weights."), vocabulary.tiers)
        return cls(network, featuriser, about["size"], about["labelled"], frozenset(images.get("learned", ())))


def json_to_array(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def json_from_array(array: NDArray[np.uint8]) -> Any:
    return json.loads(array.tobytes())


def under(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
