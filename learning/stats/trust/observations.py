"""What each vote can show about its annotator, and who else could bear it out."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.stats.votes import (
    GOLD,
    RULING,
    UNKNOWN,
    VOTE,
    Bools,
    Floats,
    Ints,
    Votes,
    are_rivals,
    group_totals,
    sum_by,
)
from learning.stats.witnesses import pair_shares, task_shares

# Sides come from a file's layout when this share of votes is by people who lean one way, mostly in the stored order.
WHOLE_CROWD, LEAN, STORED_ORDER = 0.8, 0.7, 2 / 3
MIN_DECISIVE = 5
# Someone is isolated if they met at most this many models, and nobody else saw this share of their prompts.
FEW_MODELS, OWN_PROMPTS = 3, 0.9


class OtherVoters:
    """Sums, for each vote, over the votes that other annotators cast on the same comparison."""

    def __init__(self, votes: Votes) -> None:
        # Without a prompt, two votes on the same models were cast on different texts.
        alone = votes.comparison.max(initial=0) + 1 + np.arange(len(votes))
        self.item = np.where(votes.prompt == UNKNOWN, alone, votes.comparison)
        self.own = numbered(self.item * (len(votes.annotators) + 1) + votes.annotator + 1)

    def total(self, values: Floats) -> Floats:
        return group_totals(self.item, values) - group_totals(self.own, values)

    def final_counts(self, votes: Votes, among: Bools) -> Ints:
        """Return the counts of the votes `among`. Only a person's last vote on a comparison counts, and once."""
        count = votes.count * among
        personal = np.flatnonzero((count > 0) & (votes.annotator != UNKNOWN) & (votes.prompt != UNKNOWN))
        last = np.full(self.own.max(initial=0) + 1, UNKNOWN)
        np.maximum.at(last, self.own[personal], personal)
        count[personal] = last[self.own[personal]] == personal
        return count


class ModelCells(NamedTuple):
    """Some votes between two named models, grouped into cells: one annotator's votes on one model."""

    rows: Ints  # those votes
    cell: Ints  # (2·rows,): the cell of each one's A, and then of each one's B
    who: Ints  # (cells,)
    model: Ints  # (cells,)
    discount: Floats  # (2·rows,): 1/√k for k votes on one response, since an honest voter may simply like it


@dataclass(frozen=True, eq=False)
class Observations:
    """Each array is (votes,). A sign is 1 for A, -1 for B, and 0 for neither or unknown."""

    votes: Votes  # with a count of 0 for those that show nothing, and with rulings among the known answers
    others: OtherVoters
    people: int  # the annotators, and one more who stands for all anonymous votes
    who: Ints
    influence: Floats  # what the vote counts for in forecasts of others' votes on its comparison
    share: Floats  # from `pair_shares`: a factor wherever votes on different comparisons are added up
    worth: Floats  # its count times its share: the evidence that it gives about its annotator
    tasks: Floats  # its count times its share of a task
    side: Floats  # the sign of the vote
    longer: Floats  # of the longer response
    left: Floats  # of the response that was shown on the left
    unverifiable: Bools  # no known answer, other voter or model's name can confirm or contradict it
    model_cells: ModelCells  # of the votes that take a side
    isolated: Bools  # (people,): their prompts may simply favour another model than other people's do

    def is_verifiable(self, record: Bools | None = None) -> Bools:
        """Tell which votes have a known answer, another voter on their comparison, or others on both their models.

        The voter's own votes among `record` stand in for others on a model, if there are enough of them.
        """
        cells = self.model_cells
        own = sum_by(cells.cell, np.tile(self.influence[cells.rows], 2), len(cells.who))
        known = group_totals(cells.model, own) > own
        if record is not None:
            known |= (
                sum_by(cells.cell, np.tile((self.influence * self.share * record)[cells.rows], 2), len(own))
                >= MIN_DECISIVE
            )
        shared = known[cells.cell].reshape(2, -1).all(axis=0)
        found = (self.votes.truth != UNKNOWN) | (self.others.total(self.influence) > 0)
        found[cells.rows] |= shared
        return np.asarray(found)


def build_observations(votes: Votes, heard: Bools, ignored: Bools) -> Observations:
    """Prepare the votes. `heard` is (annotators,); `ignored` is (votes,), for those that must not bear on others."""
    others, people = OtherVoters(votes), len(heard) + 1
    # A repeat is not a second opinion, and the qualification round gives its answers away.
    count = others.final_counts(votes, (votes.purpose == VOTE) | (votes.purpose == GOLD))
    truth = np.where(votes.truth == UNKNOWN, ruled_answers(votes), votes.truth).astype(np.int8)
    who, side = votes.annotator % people, np.sign(votes.preference).astype(np.float64)
    influence = count * (np.append(heard, True)[who] & (truth == UNKNOWN) & ~ignored).astype(np.float64)
    rivals = are_rivals(votes.model_a, votes.model_b)
    unverifiable = ~rivals & (truth == UNKNOWN) & (others.total(influence) == 0)
    left = votes.left_signs()
    share, tasks = pair_shares(votes, count > 0), count * task_shares(votes, count > 0)
    if votes.has_rankings:
        # A known answer is as good a test inside a ranking as outside.
        share = np.where(truth == UNKNOWN, share, pair_shares(votes, truth != UNKNOWN))
    in_order, winner_first = _layouts(who, np.abs(side * left) * tasks, side, left, heard)
    cells = model_cells(votes, np.flatnonzero(rivals & (side != 0)), people, share)
    return Observations(
        votes=replace(votes, count=count, truth=truth),
        others=others,
        people=people,
        who=who,
        influence=influence,
        share=share,
        worth=count * share,
        tasks=tasks,
        side=side,
        longer=np.nan_to_num(np.sign(votes.length_a - votes.length_b)) * ~unverifiable,
        # Where the sides were shuffled, the better response cannot always have been on one of them.
        left=left * ~(in_order[who] & (winner_first | unverifiable)),
        unverifiable=unverifiable,
        model_cells=cells,
        isolated=_isolated(votes, who, count * share, truth, cells, people),
    )


def ruled_answers(votes: Votes) -> Ints:
    """Return for each vote a curator's answer to its comparison, or UNKNOWN."""
    answers, ruling = np.full(votes.comparison.max(initial=0) + 1, UNKNOWN), votes.purpose == RULING
    answers[votes.comparison[ruling]] = votes.answers()[ruling]
    return answers[votes.comparison]


def model_cells(votes: Votes, rows: Ints, people: int, share: Floats) -> ModelCells:
    ends, prompt = np.concatenate([votes.model_a[rows], votes.model_b[rows]]), np.tile(votes.prompt[rows], 2)
    cells, cell = np.unique(ends * people + np.tile(votes.annotator[rows] % people, 2), return_inverse=True)
    times = group_totals(numbered(prompt * len(cells) + cell), np.tile(share[rows], 2))
    discount = np.where(prompt == UNKNOWN, 1, np.maximum(times, 1) ** -0.5)
    return ModelCells(rows, cell, cells % people, cells // people, discount)


def _isolated(votes: Votes, who: Ints, count: Floats, truth: NDArray[np.int8], cells: ModelCells, people: int) -> Bools:
    prompt = votes.prompt + 1
    theirs = group_totals(numbered(prompt * people + who), count)
    own = (theirs == group_totals(prompt, count)) & (votes.prompt != UNKNOWN)
    alone, unmarked = (sum_by(who, count * among, people) for among in (own, truth == UNKNOWN))
    models = np.bincount(cells.who, minlength=people)
    checked = sum_by(who, count, people) - unmarked >= MIN_DECISIVE
    return np.asarray((alone > OWN_PROMPTS * unmarked) & ~checked & (models <= FEW_MODELS))


def _layouts(who: Ints, count: Floats, side: Floats, left: Floats, heard: Bools) -> tuple[Bools, bool]:
    """Tell who saw the responses in their stored order, and whether all lean one way, as in a winner-first file."""
    people = len(heard) + 1
    total, lefts = sum_by(who, count, people), sum_by(who, count * (side == left), people)
    in_order = sum_by(who, count * (left > 0), people) >= STORED_ORDER * total
    crowd = np.append(heard, False) & (total >= MIN_DECISIVE)
    leaning = max(total @ (crowd & in_order & (picks >= LEAN * total)) for picks in (lefts, total - lefts))
    return in_order, bool(leaning and leaning >= WHOLE_CROWD * (total @ crowd))


def numbered(key: Ints) -> Ints:
    return np.unique(key, return_inverse=True)[1]
