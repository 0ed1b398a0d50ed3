"""Finds annotators who favour one model, or length, far more than other people do."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from learning.stats.votes import UNKNOWN, Floats, Ints, Votes, sum_by

# The chance that a fair annotator is flagged, over all that is tested about them.
FALSE_ALARMS = 0.002
# In share of wins: 0.2 is 70% where others would give 50%.
MIN_EXCESS = 0.2
MIN_VOTES = 8
# One response must be this many times the other's length to count as the longer.
LONGER = 1.2


@dataclass(frozen=True)
class Favour:
    annotator: int
    subject: int  # a model's number; or for length, 0 for the longer and 1 for the shorter
    votes: int
    share: float  # of those votes won by the subject, with ties as halves
    others: float  # the share that other people would give it


def favoured_models(votes: Votes, expected: Floats) -> list[Favour]:
    differ = votes.model_a != votes.model_b
    return _favours(votes, expected, np.where(differ, votes.model_a, UNKNOWN), np.where(differ, votes.model_b, UNKNOWN))


def favoured_lengths(votes: Votes, expected: Floats, lengths: Floats) -> list[Favour]:
    """`lengths` is (responses,)."""
    a, b = lengths[votes.response_a], lengths[votes.response_b]
    clear = np.maximum(a, b) > LONGER * np.minimum(a, b)
    return _favours(votes, expected, np.where(clear, a < b, UNKNOWN), np.where(clear, b < a, UNKNOWN))


def _favours(votes: Votes, expected: Floats, subject_a: Ints, subject_b: Ints) -> list[Favour]:
    """A z-test for each annotator and subject on side - keenness·expected, with a Bonferroni bound.

    Keenness is the annotator's own slope on what others expect. Without it, a careless voter would seem to
    favour every weak model, and a decisive one every strong model.
    """
    people, who = len(votes.annotators) + 1, votes.annotator + 1
    side, count = np.sign(votes.preference).astype(np.float64), votes.count.astype(np.float64)
    keenness = (sum_by(who, count * side * expected, people) + 1) / (sum_by(who, count * expected**2, people) + 1)
    residual = side - np.clip(keenness[who] * expected, -1, 1)
    variance = (sum_by(who, count * residual**2, people) + 1) / (sum_by(who, count, people) + 1)

    subject = np.concatenate([subject_a, subject_b])
    known = (subject != UNKNOWN) & np.tile(who > 0, 2)
    width = subject.max(initial=0) + 1
    cells, cell = np.unique((np.tile(who, 2) * width + subject)[known], return_inverse=True)
    owner, seen = cells // width, sum_by(cell, np.tile(count, 2)[known], len(cells))

    def mean(values: Floats) -> Floats:
        return sum_by(cell, np.concatenate([count * values, -count * values])[known], len(cells)) / seen

    z = mean(residual) * np.sqrt(seen / variance[owner])
    share, usual, tested = (mean(side) + 1) / 2, (mean(expected) + 1) / 2, seen >= MIN_VOTES
    bar = -ndtri(FALSE_ALARMS / np.maximum(sum_by(owner, tested, people), 1))[owner]
    return [
        Favour(int(owner[i]) - 1, int(cells[i] % width), int(seen[i]), float(share[i]), float(usual[i]))
        for i in np.flatnonzero(tested & (z > bar) & (share - usual >= MIN_EXCESS))
    ]
