"""Each annotator's record in plain counts and means."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from learning.stats.trust.testimony import Others
from learning.stats.votes import GOLD, REPEAT, UNKNOWN, VOTE, Bools, Floats, Ints, Votes, sum_by

# What is left when equal sums of weights are subtracted.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Records:
    """Each array is (annotators,). A rate or mean with nothing behind it is NaN."""

    votes: Floats
    compared: Floats  # votes on which other people had a consensus
    agreement: Floats
    opposed: Floats  # of the votes where both they and the others took a side, the share for the other side
    gold_seen: Floats
    gold_rate: Floats
    repeats: Floats
    consistency: Floats
    confidence: Floats
    seconds: Floats
    hurried: Floats  # the share of timed votes that were too quick
    spread: Floats  # (annotators, 8): votes from "left much better" to "right much better", then "both bad"


def others_answers(votes: Votes, others: Others, weights: Floats) -> Ints:
    """For each vote, the consensus of everyone else on its comparison, or UNKNOWN. It follows the pairs' rule."""
    weight = weights * votes.count * (votes.purpose == VOTE)
    total, lean = others.total(weight), others.total(weight * votes.preference)
    undecided = (others.total(weight * (votes.preference == 0)) > total / 2 - ROUNDING) | (np.abs(lean) < ROUNDING)
    return np.where(total > ROUNDING, np.where(undecided, 1, 1 - np.sign(lean)), UNKNOWN).astype(np.int64)


def find_records(votes: Votes, consensus: Ints, hurried: Bools) -> Records:
    """`consensus` comes from `others_answers`."""
    who, people, answer = votes.annotator + 1, len(votes.annotators) + 1, votes.answers()

    def total(values: ArrayLike) -> Floats:
        return sum_by(who, votes.count * np.asarray(values), people)[1:]

    def mean(values: ArrayLike, among: Bools) -> Floats:
        with np.errstate(invalid="ignore"):
            return total(np.where(among, values, 0)) / total(among)

    real = votes.purpose == VOTE
    compared = real & (consensus != UNKNOWN)
    gold = (votes.truth != UNKNOWN) & (real | (votes.purpose == GOLD))
    first = _first_answers(votes)
    shown = np.where(votes.flipped == 1, -votes.preference, votes.preference)
    column = np.where(votes.both_bad, 7, 3 - shown)
    return Records(
        votes=total(real),
        compared=total(compared),
        agreement=mean(answer == consensus, compared),
        opposed=mean(answer != consensus, compared & (answer != 1) & (consensus != 1)),
        gold_seen=total(gold),
        gold_rate=mean(answer == votes.truth, gold),
        repeats=total(first != UNKNOWN),
        consistency=mean(answer == first, first != UNKNOWN),
        confidence=mean(votes.confidence, real & ~np.isnan(votes.confidence)),
        seconds=mean(votes.seconds, real & ~np.isnan(votes.seconds)),
        hurried=mean(hurried, real & ~np.isnan(votes.seconds)),
        spread=sum_by(who * 8 + column, votes.count * real, people * 8).reshape(people, 8)[1:],
    )


def _first_answers(votes: Votes) -> Ints:
    """For each repeat, what its annotator said the first time; else UNKNOWN."""
    first = np.full(len(votes), UNKNOWN)
    repeats, real = np.flatnonzero(votes.purpose == REPEAT), np.flatnonzero(votes.purpose == VOTE)
    if len(repeats):
        key = votes.comparison * (len(votes.annotators) + 1) + votes.annotator + 1
        _, again, before = np.intersect1d(key[repeats], key[real], return_indices=True)
        first[repeats[again]] = votes.answers()[real[before]]
    return first
