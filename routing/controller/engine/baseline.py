"""What every trained version must beat: the tool most like the query, if it is like enough."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from routing.controller.conversations.samples import Sample
from routing.controller.engine.predictions import Prediction, Predictor, choose
from routing.controller.engine.texts import Embed, Table, read_request, tool_sentence

SHARPNESS = 20.0


@dataclass(frozen=True)
class Similarity(Predictor):
    # The cosine that a tool must pass.
    threshold: float = 0.2

    def _predict(self, samples: Sequence[Sample], embed: Embed) -> Iterator[Prediction]:
        texts = [[read_request(sample).query, *map(tool_sentence, sample.tools)] for sample in samples]
        table = Table([text for some in texts for text in some], embed)
        for sample, some in zip(samples, texts, strict=True):
            vectors = table.of(some)
            odds = np.exp(SHARPNESS * np.append(self.threshold, vectors[1:] @ vectors[0]))
            yield choose(sample, (odds / odds.sum()).tolist())
