"""Made-up lists of tools that teach when not to call.

A log seldom shows a request beside a tool that nearly fits, and its lists' lengths give its sources away. So each
row is also seen with a short list drawn afresh, from which the right tool is sometimes withheld.
"""

from collections.abc import Sequence

import numpy as np

from routing.controller.conversations.samples import Sample, Tool
from routing.controller.engine import matching, rows
from routing.controller.engine.rows import Rows
from routing.controller.engine.texts import Embed, Table, tool_sentence

POOL = 4096
# Which of the right tool's neighbours stand in for it, nearest first. Random tools make up the number.
NEIGHBOURS = (0, 1, 2, 4, 8, 16)
STAND_INS = 8
# A tool this like the right one may well do the same job.
TWIN = 0.8
LENGTHS = (1, 1, 1, 2, 3, 4, 6)


class Pool:
    """The first POOL different tools of the training rows."""

    def __init__(self, tools: Sequence[Tool], embed: Embed) -> None:
        self.tools, self.embed = tools, embed
        self.places = {tool.name: at for at, tool in enumerate(tools)}
        sentences = [tool_sentence(tool) for tool in tools]
        self.vectors = Table(sentences, embed).of(sentences)

    def stand_ins(self, samples: Sequence[Sample], random: np.random.Generator) -> list[list[Tool]]:
        rights = [[tool_sentence(tool) for tool in one.tools if tool.name in (one.correct or ())] for one in samples]
        table = Table([text for some in rights for text in some], self.embed)
        likeness = table.vectors @ self.vectors.T
        found: list[list[Tool]] = [[] for _ in samples]
        for sample, right, tools in zip(samples, rights, found, strict=True):
            if right:
                near = likeness[table.rows(right)].max(0)
                near[[self.places[tool.name] for tool in sample.tools if tool.name in self.places]] = 1
                order = np.argsort(-near)[(near >= TWIN).sum() :]
                picks = [order[at] for at in NEIGHBOURS if at < len(order)]
                picks += list(random.choice(order, min(len(order), STAND_INS - len(picks)), replace=False))
                tools += [self.tools[at] for at in dict.fromkeys(picks)]
        return found


def made_up(batch: Rows, withheld: float, random: np.random.Generator) -> Rows:
    """The same requests with other lists. Of those that called a tool, the share `withheld` now should not."""
    made, place, right = batch.copy(), batch["place"], batch["right"]
    without = (batch["choice"] == rows.CALLS) & (random.random(len(batch)) < withheld)
    cosine, styled = batch["pairs"][..., matching.COSINE], batch["pairs"][..., matching.HAS_PARAMETERS]
    # A stand-in more like the query than the right tool may be right too. One of another style is too easy to spot.
    fair = cosine < np.where(right, cosine, -1).max(1, keepdims=True)
    fair &= styled == (styled * right).max(1, keepdims=True)
    wrong = ((place == rows.OFFERED) & ~right) | ((place == rows.STAND_IN) & fair)
    kept = right & ~without[:, None]
    turn = np.where(wrong, random.random(place.shape), 2).argsort(1).argsort(1)
    drawn = wrong & (turn < (random.choice(LENGTHS, len(batch)) - kept.any(1))[:, None])
    made["place"], made["right"] = np.where(kept | drawn, rows.OFFERED, rows.EMPTY), kept
    made["choice"][without] = rows.ANSWERS
    return made
