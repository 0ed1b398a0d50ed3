"""Which rows an export takes: filters and a sample. It imports no Django."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from tiebreak.chat import Message

# A string, a chat, or nothing in a log without text.
PromptValue = str | list[Message] | None
# Why a source drops a row.
VETOED, CONTRADICTED, INCOMPLETE = "vetoed", "contradicted", "incomplete"


class Item(NamedTuple):
    """One row of an export, with what sampling, splitting and the card need to know of it."""

    row: dict[str, Any]
    # Rows with the same prompt fall on the same side of a split.
    prompt: PromptValue
    # From 0, a tie, to 3.
    strength: int
    # The id of the comparison that it comes from, if it comes from one.
    comparison: int | None = None
    # The models that wrote its responses.
    models: tuple[str | None, ...] = ()
    # The `length` of the response that a trainer is to imitate, and of the one that it is to avoid, if it has them.
    chosen: int | None = None
    rejected: int | None = None
    # False for a vote in a log that names no prompts. Its `prompt` is then its own id.
    has_prompt: bool = True
    # Judges settled it, or some of the pairs that it sums up.
    model_labelled: bool = False
    # Who wrote the chosen response, if it is a rewrite.
    writer: str = ""
    # It has a picture where TRL's trainers read none.
    has_unread_picture: bool = False
    # Why there is no row. Such an item is only counted.
    dropped: str = ""

    @classmethod
    def left_out(cls, why: str) -> "Item":
        return cls({}, None, 0, dropped=why)

    @property
    def chat(self) -> list[Message]:
        return as_chat(self.prompt)


def length(text: str) -> int:
    """Count a response's characters without outer white space, so that a blank one is empty."""
    return len(text.strip())


@dataclass(frozen=True)
class Selection:
    """An export's filters, sample and split. `annotations.exports.options.ExportForm` explains each."""

    criterion: str = ""
    quality: Sequence[str] = ()
    min_confidence: float | None = None
    min_margin: float | None = None
    min_probability: float | None = None
    min_weight: float | None = None
    category: str = ""
    where: Sequence[str] = ()
    by: str = ""
    since: datetime | None = None
    until: datetime | None = None
    include_excluded: bool = False
    people_only: bool = False
    drop_empty_rejected: bool = False
    drop_response_images: bool = False
    sample: int | None = None
    stratify: bool = False
    seed: int = 0
    test_share: float | None = None
    split: str = ""
    fresh_split: bool = False
    # The ids of the votes that pass `where` and are in one slice of `by`, once an export has found them.
    among: frozenset[int] | None = field(default=None, repr=False)

    @property
    def has_period(self) -> bool:
        return bool(self.since or self.until)

    @property
    def filters_votes(self) -> bool:
        is_sliced = self.category or self.among is not None
        return bool(self.quality or self.min_confidence or self.min_weight or is_sliced or self.has_period)

    def admits(self, vote: Mapping[str, Any]) -> bool:
        """Tell whether a vote passes the filters. A value that it lacks passes no filter on that value."""
        return (
            (not self.quality or vote["quality"] in self.quality)
            and (vote["confidence"] or 0) >= (self.min_confidence or 0)
            and (vote["weight"] or 0) >= (self.min_weight or 0)
            and (not self.category or vote["category"] == self.category)
            and (self.among is None or vote["pk"] in self.among)
            and (not self.since or (vote["time"] is not None and vote["time"] >= self.since))
            and (not self.until or (vote["time"] is not None and vote["time"] <= self.until))
        )

    def take(self, items: Callable[[], Iterator[Item]]) -> Iterator[Item]:
        """Yield all the rows, or the sample. It is drawn before the split, so that the two sides add up to it."""
        return items() if self.sample is None else self._sampled(items, self.sample)

    def _sampled(self, items: Callable[[], Iterator[Item]], size: int) -> Iterator[Item]:
        """Sample in two passes and hold no row: count them, then take each with the chance wanted / left."""
        left = Counter(item.strength * self.stratify for item in items())
        wanted, chance = equal_shares(left, size), random.Random(self.seed)
        for item in items():
            stratum = item.strength * self.stratify
            if wanted[stratum] and chance.random() * left[stratum] < wanted[stratum]:
                wanted[stratum] -= 1
                yield item
            left[stratum] -= 1


def equal_shares(sizes: Mapping[int, int], total: int) -> Counter[int]:
    """Divide `total` equally among strata of these sizes. A small one gives all it has; the rest make it up."""
    shares: Counter[int] = Counter()
    for done, (size, stratum) in enumerate(sorted((size, stratum) for stratum, size in sizes.items())):
        shares[stratum] = min(size, (total - shares.total()) // (len(sizes) - done))
    return shares


def as_chat(prompt: PromptValue) -> list[Message]:
    return [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt or []
