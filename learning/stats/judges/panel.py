"""The comparisons that judge models have voted on, with what the judges and the people said of each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from learning.stats.votes import OMISSION_CODES, UNKNOWN, VOTE, Bools, Floats, Ints, Votes, positions, sum_by
from learning.stats.witnesses import DECIMALS, pair_shares

# Of more judges than this, only the busiest are used.
MOST_JUDGES = 10


def judge_votes(votes: Votes, omitted: NDArray[np.int8]) -> Bools:
    """Tell which votes are judges' and may be used. `omitted` is from `omission_codes`."""
    return np.asarray((omitted == OMISSION_CODES["judge"]) & (votes.truth == UNKNOWN))


@dataclass(frozen=True, eq=False)
class Panel:
    """Each array has an entry for each judged comparison, unless it says otherwise. Shares are A's."""

    # The position of a judge's vote on it, and for each vote its comparison's entry or UNKNOWN.
    row: Ints
    entry: Ints
    # The judges' numbers as annotators, and (judges, comparisons): each one's mean share, or NaN.
    judges: Ints
    shares: Floats
    # The weight of people's votes, and their mean share or NaN. Escalated votes are in neither.
    weight: Floats
    people: Floats
    # Whether people labelled it as part of a uniform random sample.
    sampled: Bools
    # What its label is worth: 1, or less if it comes only from rankings, whose labels move together.
    worth: Floats
    # Its pair of models, numbered from 0, and 1 if A is the first of the pair or else -1.
    pair: Ints
    side: Floats
    # The unit of evidence: its conversation or, if that is unknown, itself.
    cluster: Ints

    @classmethod
    def of(cls, votes: Votes, labels: Floats, weight: Floats, omitted: NDArray[np.int8]) -> Self:
        """Gather the votes. `labels` is A's share of each, and `weight` the total weight of each that a person cast."""
        rows = np.flatnonzero(judge_votes(votes, omitted))
        cast = sum_by(votes.annotator[rows], votes.count[rows], 0)
        judges = np.sort(np.argsort(-cast, kind="stable")[: min(MOST_JUDGES, np.count_nonzero(cast))])
        rows = rows[np.isin(votes.annotator[rows], judges)]
        comparisons, first = np.unique(votes.comparison[rows], return_index=True)
        row, entry, size = rows[first], positions(comparisons, votes.comparison), len(comparisons)

        cell, cells = positions(judges, votes.annotator[rows]) * size + entry[rows], len(judges) * size
        shares = _ratio(sum_by(cell, votes.count[rows] * labels[rows], cells), sum_by(cell, votes.count[rows], cells))

        def total(values: Floats | Bools) -> Floats:
            return sum_by(entry + 1, values, size + 1)[1:]

        weight = weight * ~votes.escalated()
        # A ruling takes the place of votes, so it is in the sample if they were.
        was_drawn = votes.at_random() & (votes.purpose == VOTE) & ((weight > 0) | (omitted == OMISSION_CODES["ruled"]))
        a, b = votes.model_a[row] + 1, votes.model_b[row] + 1
        pair = np.minimum(a, b) * (len(votes.models) + 1) + np.maximum(a, b)
        conversation, worth = votes.conversation[row], np.zeros(size + 1)
        np.maximum.at(worth, entry + 1, pair_shares(votes) * (weight > 0))
        return cls(
            row=row,
            entry=entry,
            judges=judges,
            shares=shares.reshape(len(judges), size),
            weight=total(weight),
            people=_ratio(total(weight * labels), total(weight)),
            sampled=(total(was_drawn) > 0) & (total(weight) > 0),
            worth=worth[1:],
            pair=np.unique(pair, return_inverse=True)[1],
            side=np.where(a <= b, 1.0, -1.0),
            cluster=own_clusters(conversation, comparisons),
        )

    def __len__(self) -> int:
        return len(self.row)

    def labels(self, among: Bools) -> float:
        """Return how many separate labels people's on these comparisons are worth."""
        return round(float(self.worth @ among), DECIMALS)

    def leads(self) -> Floats:
        """Return the judges' mean share less one half."""
        return np.asarray(np.nanmean(self.shares, axis=0) - 0.5)

    def pair_means(self, values: Floats | Bools, among: Bools) -> Floats:
        """Return for each comparison the mean of `values` over those of its pair that are `among`, or 0."""
        pairs = self.pair.max(initial=0) + 1
        totals, counts = sum_by(self.pair[among], values[among], pairs), sum_by(self.pair, among, pairs)
        return np.asarray((totals / np.maximum(counts, 1))[self.pair])


def own_clusters(conversation: Ints, comparison: Ints) -> Ints:
    """Number the conversations from 0, with a comparison whose own is unknown as one of its own."""
    return np.unique(np.where(conversation == UNKNOWN, -1 - comparison, conversation), return_inverse=True)[1]


def _ratio(parts: Floats, wholes: Floats) -> Floats:
    return np.asarray(np.divide(parts, wholes, out=np.full(len(parts), np.nan), where=wholes > 0))
