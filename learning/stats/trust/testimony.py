"""What each vote may prove about annotators, which is less than it counts for in a ranking."""

from dataclasses import replace

import numpy as np

from learning.stats.trust.beliefs import Others
from learning.stats.votes import GOLD, RULING, UNKNOWN, VOTE, Bools, Ints, Votes, sum_by

# Sides come from a file's layout when this share of annotators lean one way by this much, mostly in the stored order.
WHOLE_CROWD, LEAN, STORED_ORDER = 0.8, 0.7, 2 / 3
MIN_DECISIVE = 5


def as_testimony(votes: Votes, others: Others, heard: Bools) -> Votes:
    """The same entries, with a count of 0 for those that prove nothing. `heard` is (annotators,)."""
    # A repeat is not a second opinion, and the qualification round gives its answers away.
    count = votes.count * ((votes.purpose == VOTE) | (votes.purpose == GOLD))
    # Saying it five times does not make five witnesses: a person's last word on a comparison counts, once.
    personal = np.flatnonzero((count > 0) & (votes.annotator != UNKNOWN) & (votes.prompt != UNKNOWN))
    last = np.full(others.own.max(initial=0) + 1, UNKNOWN)
    np.maximum.at(last, others.own[personal], personal)
    count[personal] = last[others.own[personal]] == personal
    ruled = ruled_answers(votes)
    truth = np.where(votes.truth == UNKNOWN, ruled, votes.truth).astype(np.int8)
    flipped = np.where(_laid_out(votes, count, heard)[votes.annotator], UNKNOWN, votes.flipped).astype(np.int8)
    return replace(votes, count=count, truth=truth, flipped=flipped)


def ruled_answers(votes: Votes) -> Ints:
    """For each vote, a curator's answer to its comparison, or UNKNOWN."""
    answers, ruling = np.full(votes.comparison.max(initial=0) + 1, UNKNOWN), votes.purpose == RULING
    answers[votes.comparison[ruling]] = votes.answers()[ruling]
    return answers[votes.comparison]


def _laid_out(votes: Votes, count: Ints, heard: Bools) -> Bools:
    """Whose left and right mean nothing, as in a file that puts the winner first. The last entry is for UNKNOWN."""
    who, people = votes.annotator % (len(heard) + 1), len(heard) + 1
    decisive = count * ((votes.preference != 0) & (votes.flipped != UNKNOWN))
    total = sum_by(who, decisive, people)
    left = sum_by(who, decisive * ((votes.preference > 0) == (votes.flipped == 0)), people)
    in_order = sum_by(who, decisive * (votes.flipped == 0), people) >= STORED_ORDER * total
    crowd = np.append(heard, False) & (total >= MIN_DECISIVE)
    leaning = max((crowd & in_order & (side >= LEAN * total)).sum() for side in (left, total - left))
    return in_order & bool(leaning and leaning >= WHOLE_CROWD * crowd.sum())
