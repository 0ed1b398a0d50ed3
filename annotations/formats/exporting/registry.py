"""What an export format is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from annotations.formats.exporting.messages import Texts
from annotations.formats.exporting.selection import Item, Selection
from tiebreak.files.writing import Columns
from tiebreak.projects import vocabulary

# Applies the selection's filters itself, and gives the same rows in the same order each time: sampling reads twice.
Source = Callable[[Texts, Selection], Iterator[Item]]


@dataclass(frozen=True)
class Format:
    """A higher floor adds rows in its `ready()`: `FORMATS["kto"].sources.append(source)`.

    They follow the format's own, and are sampled, split and counted with them.
    """

    description: str
    columns: Callable[[Texts], Columns]
    sources: list[Source]
    # A row is one vote, not a consensus.
    lists_votes: bool = False
    # In a JSON file, the key that holds the rows.
    key: str = ""
    # Votes that weigh less are left out, unless the selection has its own `min_weight`.
    min_weight: float = 0
    # Where the categories of added rows come from, besides those of the votes.
    categories: list[vocabulary.Source] = field(default_factory=list)

    def floor(self, selection: Selection) -> float:
        """Return the least weight that the format itself asks of a vote, or 0 if the selection has its own."""
        return self.min_weight if selection.min_weight is None else 0

    def items(self, texts: Texts, selection: Selection) -> Iterator[Item]:
        """Yield the rows of every source that pass the filters and the floor, before sampling and splitting."""
        if floor := self.floor(selection):
            selection = replace(selection, min_weight=floor)
        for read in self.sources:
            yield from read(texts, selection)
