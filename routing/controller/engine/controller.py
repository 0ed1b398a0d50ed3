"""A trained controller: it predicts, and turns into arrays and back."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from routing.controller.conversations.samples import Sample
from routing.controller.engine.heads import HEADS, TOOL
from routing.controller.engine.network import Network, tensors
from routing.controller.engine.predictions import Answer, Prediction, Predictor, choose
from routing.controller.engine.rows import Reader, chunked, joined
from routing.controller.engine.texts import Embed
from routing.controller.engine.vocabulary import Vocabulary

Arrays = dict[str, NDArray[Any]]
CPU = torch.device("cpu")
# Rows are padded to the longest list among them.
ROWS_AT_ONCE = 32


@dataclass(frozen=True)
class Controller(Predictor):
    network: Network
    reader: Reader
    size: int
    # How many training rows had a label, by head, `tool` included.
    labelled: dict[str, int]

    @property
    def vocabulary(self) -> Vocabulary:
        return self.reader.vocabulary

    def _predict(self, samples: Sequence[Sample], embed: Embed) -> Iterator[Prediction]:
        for some in chunked(zip(samples, self.reader.rows(samples, embed), strict=True), ROWS_AT_ONCE):
            batch = tensors(joined([row for _, row in some]), CPU)
            with torch.no_grad():
                chances = self.network.log_chances(batch).exp().tolist()
                outputs = enumerate(self.network.heads(batch))
                answers = {HEADS[at].name: self._answers(at, output) for at, output in outputs}
            for at, (sample, _) in enumerate(some):
                choice = choose(sample, chances[at]) if self.labelled[TOOL] else Prediction()
                yield replace(choice, heads={name: column[at] for name, column in answers.items()})

    def _answers(self, at: int, output: torch.Tensor) -> Sequence[Answer | None]:
        head, scale = HEADS[at], self.network.heads.scale
        if not self.labelled[head.name]:
            return [None] * len(output)
        if head.kind == "number":
            return [Answer(head.from_scale(one)) for one in (output[:, 0] * scale.spread[at] + scale.mean[at]).tolist()]
        choices, chances = head.choices(self.vocabulary.tiers), (output * self.network.sharpness[at]).softmax(1)
        return [
            Answer(choices[row.index(max(row))], max(row), dict(zip(choices, row, strict=True)))
            for row in chances.tolist()
        ]

    def to_arrays(self) -> Arrays:
        about = {"size": self.size, "labelled": self.labelled, "vocabulary": asdict(self.vocabulary)}
        about["finds_requests"] = self.reader.finds_requests
        weights = as_arrays(self.network.state_dict(), "weights.")
        return {"about": packed(about), "rarity": self.reader.rarity, **weights}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Controller":
        about = unpacked(arrays["about"])
        vocabulary = Vocabulary(**{name: tuple(names) for name, names in about["vocabulary"].items()})
        network = Network(about["size"], vocabulary)
        network.load_state_dict(as_tensors(arrays, "weights."))
        reader = Reader(vocabulary, arrays["rarity"], about.get("finds_requests", False))
        return cls(network.eval(), reader, about["size"], about["labelled"])


def packed(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpacked(array: NDArray[np.uint8]) -> Any:
    return json.loads(array.tobytes())


def as_arrays(state: Mapping[str, torch.Tensor], prefix: str) -> Arrays:
    return {prefix + name: value.detach().cpu().numpy().copy() for name, value in state.items()}


def as_tensors(arrays: Mapping[str, NDArray[Any]], prefix: str) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): torch.tensor(arrays[name]) for name in arrays if name.startswith(prefix)}
