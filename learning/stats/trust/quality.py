"""The rule-based checks: a class for each vote, and a quality score for each annotator."""

import numpy as np
from numpy.typing import NDArray

from annotations.votes import CLASSES, Quality, training_classes
from learning.stats.trust.records import Records
from learning.stats.trust.rules import Rules
from learning.stats.votes import UNKNOWN, Bools, Floats, Votes

SPAM, FAILED_GOLD = CLASSES.index(Quality.SPAM), CLASSES.index(Quality.FAILED_GOLD)
OFF_PACE = 0.5


def quality_scores(records: Records, rules: Rules) -> Floats:
    """The weighted mean of agreement, gold rate, confidence and pace, over those that are known; else NaN."""
    on_pace = (records.seconds >= rules.pace_low) & (records.seconds <= rules.pace_high)
    pace = np.where(np.isnan(records.seconds), np.nan, np.where(on_pace, 1.0, OFF_PACE))
    parts = np.stack([records.agreement, records.gold_rate, records.confidence, pace])
    weights = np.array([rules.score_agreement, rules.score_gold, rules.score_confidence, rules.score_pace])
    with np.errstate(invalid="ignore"):
        # Rounded, so that a score of exactly 0.7 meets a bar of 0.7.
        return np.asarray(np.round(weights @ np.nan_to_num(parts) / (weights @ ~np.isnan(parts)), 9))


def is_trusted(records: Records, scores: Floats, rules: Rules) -> Bools:
    """Someone who has seen no gold has not passed it."""
    enough = (records.votes >= rules.trusted_votes) & (scores >= rules.trusted_score)
    return enough & (np.nan_to_num(records.gold_rate) >= rules.trusted_gold)


def is_poor(records: Records, scores: Floats, rules: Rules) -> Bools:
    """A score that rests on a few checked votes condemns nobody."""
    return (records.compared + records.gold_seen >= rules.trusted_votes) & (scores < rules.poor_score)


def classify(votes: Votes, poor: Bools, rules: Rules) -> NDArray[np.int8]:
    """Each vote's place in `CLASSES`. `poor` is (annotators,). A missing value is NaN, so it raises no signal."""
    signals = (
        2 * (votes.seconds < rules.min_seconds)
        + (votes.seconds > rules.max_seconds)
        + ((votes.preference == 0) & ~votes.both_bad & (votes.confidence < rules.unsure_tie))
        + votes.unexplained
        + 2 * np.append(poor, False)[votes.annotator]
    )
    failed = (votes.truth != UNKNOWN) & (votes.truth != votes.answers())
    return np.where(failed, FAILED_GOLD, np.minimum(signals, SPAM)).astype(np.int8)


def may_train(classes: NDArray[np.integer], rules: Rules) -> Bools:
    return classes < len(training_classes(rules.train_on))
