"""What an export's files hold and what was dropped from them, counted as the rows go by. It imports no Django."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from annotations.formats.exporting.selection import Item, Selection, as_chat


@dataclass
class Empties:
    """The numbers of rows that were dropped for an empty response."""

    chosen: int = 0
    rejected: int = 0

    def without(self, items: Iterable[Item], selection: Selection) -> Iterator[Item]:
        """Yield the rows that stay, and count the others. An empty chosen response would teach a model silence."""
        for item in items:
            if item.chosen == 0:
                self.chosen += 1
            elif item.rejected == 0 and selection.drop_empty_rejected:
                self.rejected += 1
            else:
                yield item

    def reasons(self) -> list[tuple[str, int]]:
        counts = {"with an empty chosen response": self.chosen, "with an empty rejected response": self.rejected}
        return [(why, rows) for why, rows in counts.items() if rows]


@dataclass
class Contents:
    # Prompts, models and lengths are counted only for a card, since a set of prompts grows with the export.
    for_card: bool = False
    strengths: Counter[int] = field(default_factory=Counter)
    prompts: set[int] = field(default_factory=set)
    # Responses, by their model and by whether they are "chosen", "rejected" or "listed" in a vote.
    models: Counter[tuple[str, str]] = field(default_factory=Counter)
    # Pairs, by their longer side: "chosen", "rejected" or "neither".
    longer: Counter[str] = field(default_factory=Counter)
    empty_rejected: int = 0

    def add(self, item: Item) -> None:
        self.strengths[item.strength] += 1
        self.empty_rejected += item.rejected == 0
        if not self.for_card:
            return
        if item.has_prompt:
            self.prompts.add(hash(repr(as_chat(item.prompt))))
        roles = [role for role, size in (("chosen", item.chosen), ("rejected", item.rejected)) if size is not None]
        for model, role in zip(item.models, roles or ("listed", "listed"), strict=False):
            self.models[model or "", role] += 1
        if item.chosen is not None and item.rejected is not None:
            lead = item.chosen - item.rejected
            self.longer["chosen" if lead > 0 else "rejected" if lead < 0 else "neither"] += 1


@dataclass(frozen=True)
class Written:
    name: str
    split: str
    contents: Contents
    sha256: str

    @property
    def rows(self) -> int:
        return self.contents.strengths.total()
