"""The rule-based checks: a class for each vote, and a quality score for each annotator."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from annotations.votes import CLASSES, Quality, training_classes
from learning.stats.trust.forecast import Forecast
from learning.stats.trust.kinds import side_log_likelihood
from learning.stats.trust.records import Records
from learning.stats.trust.rules import Rules
from learning.stats.trust.testimony import Testimony
from learning.stats.votes import UNKNOWN, Bools, Floats, Votes, sum_by

SPAM, FAILED_GOLD = CLASSES.index(Quality.SPAM), CLASSES.index(Quality.FAILED_GOLD)
OFF_PACE = 0.5
# As shares of `min_seconds`: what any vote takes, and the characters of responses that can be skimmed in all of it.
GLANCE, SKIMMED = 0.15, 600
# In log-odds against guessing: what vouches for quick votes, and the most that slower ones can give towards it.
VOUCHING, RECORD_CREDIT = 2.0, 4.0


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


def is_quick(votes: Votes, rules: Rules) -> Bools:
    """Tell which votes took less time than their responses need: `min_seconds`, or less where they are short."""
    share = np.nan_to_num(GLANCE + (votes.length_a + votes.length_b) / SKIMMED, nan=1)
    return votes.seconds < rules.min_seconds * np.minimum(share, 1)


def quick_and_right(testimony: Testimony, forecast: Forecast, quick: Bools) -> Bools:
    """Tell for each of the people whether their quick votes follow other people's too well to be guesses.

    Their other votes count towards that, but only so far that a few quick and wrong ones undo it.
    """
    gain = side_log_likelihood(testimony.side * forecast.side) + np.log(2)
    gain += (testimony.side == 0) * np.maximum(log_expit(forecast.tie) + np.log(2), 0)
    gain *= testimony.votes.count * testimony.is_corroborable(record=~quick)
    hasty, slow = (sum_by(testimony.who, gain * among, testimony.people) for among in (quick, ~quick))
    return hasty + np.clip(slow, 0, RECORD_CREDIT) >= VOUCHING


def classify(votes: Votes, rules: Rules, *, hurried: Bools, suspect: Bools) -> NDArray[np.int8]:
    """Return each vote's place in `CLASSES`. A missing value is NaN, so it raises no signal."""
    signals = (
        2 * hurried
        + (votes.seconds > rules.max_seconds)
        + ((votes.preference == 0) & ~votes.both_bad & (votes.confidence < rules.unsure_tie))
        + votes.unexplained
        + 2 * suspect
    )
    failed = (votes.truth != UNKNOWN) & (votes.truth != votes.answers())
    return np.where(failed, FAILED_GOLD, np.minimum(signals, SPAM)).astype(np.int8)


def may_train(classes: NDArray[np.integer], rules: Rules) -> Bools:
    return classes < len(training_classes(rules.train_on))
