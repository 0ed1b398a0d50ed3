"""Which rows an export takes: filters, a sample and a side of the split. It imports no Django."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from annotations.formats.rows import content_key
from tiebreak.chat import Message, to_json

# A string, a chat, or nothing in a log without text.
PromptValue = str | list[Message] | None


class Item(NamedTuple):
    row: dict[str, Any]
    # Rows with the same prompt fall on the same side of a split.
    prompt: PromptValue
    # From 0, a tie, to 3.
    strength: int


@dataclass(frozen=True)
class Selection:
    quality: Sequence[str] = ()
    min_confidence: float | None = None
    min_margin: float | None = None
    min_probability: float | None = None
    min_weight: float | None = None
    category: str = ""
    since: datetime | None = None
    until: datetime | None = None
    include_excluded: bool = False
    sample: int | None = None
    stratify: bool = False
    seed: int = 0
    test_share: float | None = None
    split: str = ""

    @property
    def has_period(self) -> bool:
        return bool(self.since or self.until)

    @property
    def filters_votes(self) -> bool:
        return bool(self.quality or self.min_confidence or self.min_weight or self.category or self.has_period)

    def admits(self, vote: Mapping[str, Any]) -> bool:
        """Takes `quality`, `confidence`, `weight`, `category` and `time`. What a vote does not say passes no filter."""
        return (
            (not self.quality or vote["quality"] in self.quality)
            and (vote["confidence"] or 0) >= (self.min_confidence or 0)
            and (vote["weight"] or 0) >= (self.min_weight or 0)
            and (not self.category or vote["category"] == self.category)
            and (not self.since or (vote["time"] is not None and vote["time"] >= self.since))
            and (not self.until or (vote["time"] is not None and vote["time"] <= self.until))
        )

    def side(self, prompt: PromptValue) -> str:
        """It depends on the prompt and the seed alone, so a prompt keeps its side in every format as a study grows."""
        place = int(content_key(str(self.seed), to_json(as_chat(prompt)))[:13], 16) / 16**13
        return "test" if place < (self.test_share or 0) else "train"

    def take(self, items: Callable[[], Iterator[Item]]) -> Iterator[Item]:
        """The sample is drawn before the split, so that the two sides add up to it."""
        chosen = items() if self.sample is None else self._sampled(items, self.sample)
        return (item for item in chosen if self.side(item.prompt) == self.split) if self.split else chosen

    def _sampled(self, items: Callable[[], Iterator[Item]], size: int) -> Iterator[Item]:
        """Selection sampling: count, then take each row with the chance wanted / left. No row is held."""
        left = Counter(item.strength * self.stratify for item in items())
        wanted, chance = equal_shares(left, size), random.Random(self.seed)
        for item in items():
            stratum = item.strength * self.stratify
            if wanted[stratum] and chance.random() * left[stratum] < wanted[stratum]:
                wanted[stratum] -= 1
                yield item
            left[stratum] -= 1


def equal_shares(sizes: Mapping[int, int], total: int) -> Counter[int]:
    """As equal as the strata allow: a small one gives all it has, and the others make up the rest."""
    shares: Counter[int] = Counter()
    for done, (size, stratum) in enumerate(sorted((size, stratum) for stratum, size in sizes.items())):
        shares[stratum] = min(size, (total - shares.total()) // (len(sizes) - done))
    return shares


def as_chat(prompt: PromptValue) -> list[Message]:
    return [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt or []
