"""The export formats, listed in `FORMATS`. Their rows are made in `training`, `votes` and `rankings`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from annotations.exports import rankings, training, votes
from annotations.exports.messages import Source, TextSchema
from annotations.exports.selection import Item, Selection
from annotations.exports.slices import Facts
from tiebreak.files.writers import Columns
from tiebreak.projects import vocabulary


@dataclass(frozen=True)
class Format:
    """One export format: its columns, and the functions that yield its rows.

    A higher floor adds rows with `FORMATS["kto"].sources.append(source)`. They follow the format's own, and are
    sampled, split and counted with them. They answer the overall question, so a criterion's export has none.
    """

    description: str
    columns: Callable[[TextSchema], Columns]
    sources: list[Source]
    # A row is one vote or one ranking, not a consensus.
    lists_votes: bool = False
    # In a JSON file, the key that holds the rows.
    key: str = ""
    # Votes that weigh less are left out, unless the selection has its own `min_weight`.
    min_weight: float = 0
    # Where the categories of added rows come from, besides those of the votes.
    categories: list[vocabulary.Source] = field(default_factory=list)
    # What slices the added rows. Their source gives the same ids to `Selection.admits`, as `pk`.
    facts: list[Facts] = field(default_factory=list)
    # Applies the vetoes and the project's columns to an added row.
    fit: Callable[[Item, TextSchema], Item] = lambda item, schema: item

    def floor(self, selection: Selection) -> float:
        """Return the least weight that the format itself asks of a vote, or 0 if the selection has its own."""
        return self.min_weight if selection.min_weight is None else 0

    def items(self, schema: TextSchema, selection: Selection) -> Iterator[Item]:
        """Yield the rows of every source that pass the filters and the floor, before sampling and splitting."""
        if floor := self.floor(selection):
            selection = replace(selection, min_weight=floor)
        own, *added = self.sources
        yield from own(schema, selection)
        for read in () if selection.criterion else added:
            yield from (self.fit(item, schema) for item in read(schema, selection))


# Their readers count each row as a whole vote, so one that is worth less than a half is left out.
_trusted_votes = partial(Format, lists_votes=True, min_weight=0.5)
FORMATS = {
    "dpo": Format(
        "Chosen and rejected texts, for TRL's DPOTrainer", training.dpo_columns, [training.each_pair(training.dpo)]
    ),
    "dpo-chat": Format(
        "Chosen and rejected messages, for a model with a chat template",
        training.dpo_chat_columns,
        [training.each_pair(training.dpo_chat)],
    ),
    "reward": Format(
        "Chosen and rejected texts with a margin, for TRL's RewardTrainer",
        lambda schema: {**training.dpo_columns(schema), "margin": "float64"},
        [training.each_pair(lambda pair, schema: {**training.dpo(pair, schema), "margin": pair.margin})],
    ),
    "kto": Format(
        "Each response as good or bad, for TRL's KTOTrainer",
        training.kto_columns,
        [training.kto_items],
        fit=training.fit_kto,
    ),
    "sft": Format(
        "Each prompt with its best response, for supervised tuning", training.sft_columns, [training.sft_items]
    ),
    "openai-dpo": Format(
        "Pairs for OpenAI's preference tuning", training.openai_columns, [training.each_pair(training.openai)]
    ),
    "arena": _trusted_votes(
        "Trusted votes as Chatbot Arena battles", votes.arena_columns, [votes.each_vote(votes.arena)]
    ),
    "pairs": _trusted_votes(
        "Trusted votes with a named preference", votes.pairs_columns, [votes.each_vote(votes.pairs)], key="pairs"
    ),
    "rankings": _trusted_votes("Trusted rankings, best first", rankings.ranking_columns, [rankings.ranking_items]),
    "judgments": Format(
        "Every vote; imports again without loss",
        votes.judgment_columns,
        [votes.each_vote(votes.judgment, trusted_only=False)],
        lists_votes=True,
    ),
}
