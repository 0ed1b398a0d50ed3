"""What each vote may prove about annotators, which is less than it counts for in a ranking."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.stats.votes import GOLD, RULING, UNKNOWN, VOTE, Bools, Floats, Ints, Votes, are_rivals, sum_by

# Sides come from a file's layout when this share of votes is by people who lean one way, mostly in the stored order.
WHOLE_CROWD, LEAN, STORED_ORDER = 0.8, 0.7, 2 / 3
MIN_DECISIVE = 5
# Someone is secluded if they met at most this many models, and nobody else saw this share of their prompts.
FEW_MODELS, OWN_PROMPTS = 3, 0.9


class Others:
    """Sums over the votes that other annotators cast on the same comparison."""

    def __init__(self, votes: Votes) -> None:
        # Without a prompt, two votes on the same models were cast on different texts.
        alone = votes.comparison.max(initial=0) + 1 + np.arange(len(votes))
        self.item = np.where(votes.prompt == UNKNOWN, alone, votes.comparison)
        self.own = np.unique(self.item * (len(votes.annotators) + 1) + votes.annotator + 1, return_inverse=True)[1]

    def total(self, values: Floats) -> Floats:
        return sum_by(self.item, values, 0)[self.item] - sum_by(self.own, values, 0)[self.own]

    def last_words(self, votes: Votes, among: Bools) -> Ints:
        """Return the counts of the votes `among`, where a person's last word on a comparison counts, and once."""
        count = votes.count * among
        personal = np.flatnonzero((count > 0) & (votes.annotator != UNKNOWN) & (votes.prompt != UNKNOWN))
        last = np.full(self.own.max(initial=0) + 1, UNKNOWN)
        np.maximum.at(last, self.own[personal], personal)
        count[personal] = last[self.own[personal]] == personal
        return count


class ModelCells(NamedTuple):
    """Each annotator's votes on each model, among some that are between two named models."""

    rows: Ints  # those votes
    cell: Ints  # (2·rows,): the cell of each one's A, and then of each one's B
    who: Ints  # (cells,)
    model: Ints  # (cells,)
    worth: Floats  # (2·rows,): 1/√k for k votes on one response, since an honest voter may simply like it


@dataclass(frozen=True, eq=False)
class Testimony:
    """Each array is (votes,). A sign is 1 for A, -1 for B, and 0 for neither or unknown."""

    votes: Votes  # with a count of 0 for those that prove nothing, and rulings among the known answers
    others: Others
    people: int  # the annotators, and one more who stands for all anonymous votes
    who: Ints
    voice: Floats  # what the vote counts for in forecasts of others' votes
    side: Floats
    longer: Floats
    left: Floats
    unwitnessed: Bools  # no known answer, other voter or model's name can bear it out or gainsay it
    model_cells: ModelCells  # of the votes that take a side
    secluded: Bools  # (people,): their prompts may simply favour another model than other people's do

    def is_corroborable(self, record: Bools | None = None) -> Bools:
        """Tell which votes have a known answer, another voter on their comparison, or others on both their models.

        The voter's own votes among `record` stand in for others on a model, if there are enough of them.
        """
        cells = self.model_cells
        own = sum_by(cells.cell, np.tile(self.voice[cells.rows], 2), len(cells.who))
        known = sum_by(cells.model, own, 0)[cells.model] > own
        if record is not None:
            known |= sum_by(cells.cell, np.tile((self.voice * record)[cells.rows], 2), len(own)) >= MIN_DECISIVE
        shared = known[cells.cell].reshape(2, -1).all(axis=0)
        found = (self.votes.truth != UNKNOWN) | (self.others.total(self.voice) > 0)
        found[cells.rows] |= shared
        return np.asarray(found)


def as_testimony(votes: Votes, heard: Bools, ignored: Bools) -> Testimony:
    """`heard` is (annotators,), and `ignored` is (votes,): those that say nothing of other people's."""
    others, people = Others(votes), len(heard) + 1
    # A repeat is not a second opinion, and the qualification round gives its answers away.
    count = others.last_words(votes, (votes.purpose == VOTE) | (votes.purpose == GOLD))
    truth = np.where(votes.truth == UNKNOWN, ruled_answers(votes), votes.truth).astype(np.int8)
    who, side = votes.annotator % people, np.sign(votes.preference).astype(np.float64)
    voice = count * (np.append(heard, True)[who] & (truth == UNKNOWN) & ~ignored).astype(np.float64)
    rivals = are_rivals(votes.model_a, votes.model_b)
    unwitnessed = ~rivals & (truth == UNKNOWN) & (others.total(voice) == 0)
    left = np.select([votes.flipped == 0, votes.flipped == 1], [1.0, -1.0], 0)
    in_order, laid_out = _layouts(who, count * np.abs(side * left), side, left, heard)
    cells = model_cells(votes, np.flatnonzero(rivals & (side != 0)), people)
    return Testimony(
        votes=replace(votes, count=count, truth=truth),
        others=others,
        people=people,
        who=who,
        voice=voice,
        side=side,
        longer=np.nan_to_num(np.sign(votes.length_a - votes.length_b)) * ~unwitnessed,
        # Where the sides were shuffled, the better response cannot always have been on one of them.
        left=left * ~(in_order[who] & (laid_out | unwitnessed)),
        unwitnessed=unwitnessed,
        model_cells=cells,
        secluded=_secluded(votes, who, count, truth, cells, people),
    )


def ruled_answers(votes: Votes) -> Ints:
    """Return for each vote a curator's answer to its comparison, or UNKNOWN."""
    answers, ruling = np.full(votes.comparison.max(initial=0) + 1, UNKNOWN), votes.purpose == RULING
    answers[votes.comparison[ruling]] = votes.answers()[ruling]
    return answers[votes.comparison]


def model_cells(votes: Votes, rows: Ints, people: int) -> ModelCells:
    ends, prompt = np.concatenate([votes.model_a[rows], votes.model_b[rows]]), np.tile(votes.prompt[rows], 2)
    cells, cell = np.unique(ends * people + np.tile(votes.annotator[rows] % people, 2), return_inverse=True)
    _, response, times = np.unique(prompt * len(cells) + cell, return_inverse=True, return_counts=True)
    worth = np.where(prompt == UNKNOWN, 1, times[response] ** -0.5)
    return ModelCells(rows, cell, cells % people, cells // people, worth)


def _secluded(votes: Votes, who: Ints, count: Ints, truth: NDArray[np.int8], cells: ModelCells, people: int) -> Bools:
    prompt = votes.prompt + 1
    theirs = np.unique(prompt * people + who, return_inverse=True)[1]
    own = (sum_by(theirs, count, 0)[theirs] == sum_by(prompt, count, 0)[prompt]) & (votes.prompt != UNKNOWN)
    alone, unmarked = (sum_by(who, count * among, people) for among in (own, truth == UNKNOWN))
    models = np.bincount(cells.who, minlength=people)
    checked = sum_by(who, count, people) - unmarked >= MIN_DECISIVE
    return np.asarray((alone > OWN_PROMPTS * unmarked) & ~checked & (models <= FEW_MODELS))


def _layouts(who: Ints, count: Floats, side: Floats, left: Floats, heard: Bools) -> tuple[Bools, bool]:
    """Tell who saw the responses in their stored order, and whether they all lean one way, as on winner-first files."""
    people = len(heard) + 1
    total, lefts = sum_by(who, count, people), sum_by(who, count * (side == left), people)
    in_order = sum_by(who, count * (left > 0), people) >= STORED_ORDER * total
    crowd = np.append(heard, False) & (total >= MIN_DECISIVE)
    leaning = max(total @ (crowd & in_order & (picks >= LEAN * total)) for picks in (lefts, total - lefts))
    return in_order, bool(leaning and leaning >= WHOLE_CROWD * (total @ crowd))
