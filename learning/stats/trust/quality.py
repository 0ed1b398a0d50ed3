"""The rule-based checks: each annotator's record in plain counts, their quality score, and a class for each vote."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit

from annotations.votes import CLASSES, Quality, training_classes
from learning.stats.trust.forecast import Forecast
from learning.stats.trust.mixture import side_log_likelihood
from learning.stats.trust.observations import Observations, OtherVoters
from learning.stats.trust.rules import Rules
from learning.stats.votes import GOLD, REPEAT, UNKNOWN, VOTE, Bools, Floats, Ints, Votes, sum_by
from learning.stats.witnesses import DECIMALS, all_of_ranking, ranking_sizes, ranking_totals, task_shares

# What is left when equal sums of weights are subtracted.
ROUNDING = 1e-9
SPAM, FAILED_GOLD = CLASSES.index(Quality.SPAM), CLASSES.index(Quality.FAILED_GOLD)
OFF_PACE = 0.5
# As shares of `min_seconds`: what any vote takes, and the characters of responses that can be skimmed in all of it.
GLANCE, SKIMMED = 0.15, 600
# In log-odds against guessing: the evidence that lets quick votes count, and the most that slower ones add to it.
VOUCHING, RECORD_CREDIT = 2.0, 4.0


@dataclass(frozen=True, eq=False)
class Records:
    """Each annotator's counts and means. Each array is (annotators,), and a mean of nothing is NaN.

    A ranking counts as one vote, except in `spread`.
    """

    votes: Floats
    rankings: Floats  # how many of those are rankings
    compared: Floats  # votes on which other people had a consensus
    agreement: Floats
    opposed: Floats  # of the votes where both they and the others took a side, the share for the other side
    gold_seen: Floats
    gold_rate: Floats
    repeats: Floats
    consistency: Floats
    confidence: Floats
    seconds: Floats
    pace: Floats  # seconds for each two responses
    hurried: Floats  # the share of timed votes that were too quick
    spread: Floats  # (annotators, 8): votes from "left much better" to "right much better", then "both bad"


def others_answers(votes: Votes, others: OtherVoters, weights: Floats) -> Ints:
    """Return for each vote the others' consensus on its comparison, or UNKNOWN, by the rule that makes pairs."""
    weight = weights * votes.count * (votes.purpose == VOTE)
    total, lean = others.total(weight), others.total(weight * votes.preference)
    undecided = (others.total(weight * (votes.preference == 0)) > total / 2 - ROUNDING) | (np.abs(lean) < ROUNDING)
    return np.where(total > ROUNDING, np.where(undecided, 1, 1 - np.sign(lean)), UNKNOWN).astype(np.int64)


def find_records(votes: Votes, consensus: Ints, hurried: Bools) -> Records:
    """Sum up each annotator's votes. `consensus` comes from `others_answers`."""
    who, people, answer = votes.annotator + 1, len(votes.annotators) + 1, votes.answers()

    def total(among: Bools) -> Floats:
        return sum_by(who, votes.count * among * task_shares(votes, among), people)[1:].round(DECIMALS)

    def mean(values: ArrayLike, among: Bools) -> Floats:
        tasks = votes.count * among * task_shares(votes, among)
        with np.errstate(invalid="ignore"):
            return sum_by(who, tasks * np.where(among, values, 0), people)[1:] / sum_by(who, tasks, people)[1:]

    real = votes.purpose == VOTE
    compared = real & (consensus != UNKNOWN)
    gold = (votes.truth != UNKNOWN) & (real | (votes.purpose == GOLD))
    first, size = _first_answers(votes), ranking_sizes(votes)
    shown = np.where(votes.flipped == 1, -votes.preference, votes.preference)
    column = np.where(votes.both_bad, 7, 3 - shown)
    return Records(
        votes=total(real),
        rankings=total(real & (size > 2)),
        compared=total(compared),
        agreement=mean(answer == consensus, compared),
        opposed=mean(answer != consensus, compared & (answer != 1) & (consensus != 1)),
        gold_seen=total(gold),
        gold_rate=mean(answer == votes.truth, gold),
        repeats=total(first != UNKNOWN),
        consistency=mean(answer == first, first != UNKNOWN),
        confidence=mean(votes.confidence, real & ~np.isnan(votes.confidence)),
        seconds=mean(votes.seconds, real & ~np.isnan(votes.seconds)),
        pace=mean(votes.seconds * 2 / size, real & ~np.isnan(votes.seconds)),
        hurried=mean(hurried, real & ~np.isnan(votes.seconds)),
        spread=sum_by(who * 8 + column, votes.count * real, people * 8).reshape(people, 8)[1:],
    )


def _first_answers(votes: Votes) -> Ints:
    """Return for each repeat what its annotator said the first time, and UNKNOWN for other votes."""
    first = np.full(len(votes), UNKNOWN)
    repeats, real = np.flatnonzero(votes.purpose == REPEAT), np.flatnonzero(votes.purpose == VOTE)
    if len(repeats):
        key = votes.comparison * (len(votes.annotators) + 1) + votes.annotator + 1
        _, again, before = np.intersect1d(key[repeats], key[real], return_indices=True)
        first[repeats[again]] = votes.answers()[real[before]]
    return first


def quality_scores(records: Records, rules: Rules) -> Floats:
    """Return the weighted mean of agreement, gold rate, confidence and pace, over those that are known, or NaN."""
    on_pace = (records.pace >= rules.pace_low) & (records.pace <= rules.pace_high)
    pace = np.where(np.isnan(records.seconds), np.nan, np.where(on_pace, 1.0, OFF_PACE))
    parts = np.stack([records.agreement, records.gold_rate, records.confidence, pace])
    weights = np.array([rules.score_agreement, rules.score_gold, rules.score_confidence, rules.score_pace])
    with np.errstate(invalid="ignore"):
        # Rounded, so that a score of exactly 0.7 meets a bar of 0.7.
        return np.asarray(np.round(weights @ np.nan_to_num(parts) / (weights @ ~np.isnan(parts)), 9))


def is_trusted(records: Records, scores: Floats, rules: Rules) -> Bools:
    """Tell who meets the bars for votes, score and gold. Someone who has seen no gold has not passed it."""
    enough = (records.votes >= rules.trusted_votes) & (scores >= rules.trusted_score)
    return enough & (np.nan_to_num(records.gold_rate) >= rules.trusted_gold)


def is_poor(records: Records, scores: Floats, rules: Rules) -> Bools:
    """Tell who has a low score. A score that rests on a few checked votes does not count against anyone."""
    return (records.compared + records.gold_seen >= rules.trusted_votes) & (scores < rules.poor_score)


def is_quick(votes: Votes, rules: Rules) -> Bools:
    """Tell which votes took less time than their responses need: `min_seconds`, or less where they are short.

    A ranking needs that for each two of its responses. It is quick as a whole, or its pairs of long ones would be lost.
    """
    size = ranking_sizes(votes)
    # Each response is in k - 1 pairs.
    characters = ranking_totals(votes, votes.length_a + votes.length_b) / (size - 1)
    share = np.nan_to_num(GLANCE * size / 2 + characters / SKIMMED, nan=np.inf)
    return votes.seconds < rules.min_seconds * np.minimum(share, size / 2)


def quick_and_right(data: Observations, forecast: Forecast, quick: Bools) -> Bools:
    """Tell for each of the people whether their quick votes follow other people's too well to be guesses.

    Their other votes count towards that, but only so far that a few quick and wrong ones undo it.
    """
    gain = side_log_likelihood(data.side * forecast.side) + np.log(2)
    gain += (data.side == 0) * np.maximum(log_expit(forecast.tie) + np.log(2), 0)
    gain *= data.tasks * data.is_verifiable(record=~quick)
    hasty, slow = (sum_by(data.who, gain * among, data.people) for among in (quick, ~quick))
    return hasty + np.clip(slow, 0, RECORD_CREDIT) >= VOUCHING


def classify(votes: Votes, rules: Rules, *, hurried: Bools, suspect: Bools) -> NDArray[np.int8]:
    """Return each vote's index in `CLASSES`, by the signals against it. A missing value raises no signal.

    A ranking is marked as a whole, or the pairs that were left would lean by what it said.
    """
    signals = (
        2 * hurried
        + (votes.seconds > rules.max_seconds * ranking_sizes(votes) / 2)
        + all_of_ranking(votes, (votes.preference == 0) & ~votes.both_bad & (votes.confidence < rules.unsure_tie))
        + all_of_ranking(votes, votes.unexplained)
        + 2 * suspect
    )
    failed = (votes.truth != UNKNOWN) & (votes.truth != votes.answers())
    return np.where(failed, FAILED_GOLD, np.minimum(signals, SPAM)).astype(np.int8)


def may_train(classes: NDArray[np.integer], rules: Rules) -> Bools:
    return classes < len(training_classes(rules.train_on))
