"""Agreement on a criterion, and the shares of the overall vote that criteria explain."""

import krippendorff
import numpy as np
import pytest

from learning.stats.criteria import Answers, agreement, explained_shares, on_criterion
from learning.stats.votes import CRITERIA, GOLD, RULING, VOTE, Votes


def shares(overall, **criteria):
    votes = Votes.of(overall)
    answered = {name: on_criterion(votes, np.array(one, float)) for name, one in criteria.items()}
    return explained_shares(votes, np.ones(len(votes)), answered)


def test_only_votes_that_answer_a_criterion_are_votes_on_it():
    votes = Votes.of([3, 3, 0, 3, 3], purpose=[VOTE, VOTE, CRITERIA, GOLD, RULING])
    answers = Answers.of(5, np.array([0, 2, 3, 4]), ['{"a":-1,"b":2}', '{"a":2}', '{"a":1}', '{"a":1}'])
    found = on_criterion(votes, answers.on("a"))
    assert found.preference[found.purpose == VOTE].tolist() == [-1, 2]
    assert (on_criterion(votes, answers.on("b")).purpose == VOTE).tolist() == [True, False, False, False, False]


def test_alpha_is_krippendorffs():
    rng = np.random.default_rng(0)
    table = np.where(rng.random((4, 60)) < 0.6, rng.integers(-1, 2, 60), rng.integers(-1, 2, (4, 60))).astype(float)
    table[rng.random(table.shape) < 0.4] = np.nan
    who, comparison = np.nonzero(~np.isnan(table))
    votes = Votes.of(table[who, comparison], comparison=comparison, annotator=who)
    _, alpha, compared = agreement(votes, np.ones(len(votes), bool))
    assert alpha == pytest.approx(krippendorff.alpha(table, level_of_measurement="nominal"))
    assert compared == ((~np.isnan(table)).sum(axis=0) > 1).sum()


def test_nobody_agrees_with_themselves():
    votes = Votes.of([1, 1, 1, -1], comparison=[0, 0, 1, 1], annotator=[0, 0, 0, 1])
    assert agreement(votes, np.ones(4, bool)) == (0, 0, 1)
    assert agreement(votes, np.zeros(4, bool)) == (None, None, 0)


def test_criteria_that_go_together_split_their_share():
    first, second = np.tile([1, 1, -1, -1], 10), np.tile([1, -1, 1, -1], 10)
    assert shares(first, accuracy=first, brevity=second) == pytest.approx({"accuracy": 1, "brevity": 0})
    found = shares(first, accuracy=first, facts=first, brevity=second)
    assert found == pytest.approx({"accuracy": 0.5, "facts": 0.5, "brevity": 0})
    # Alone, one that agrees three times in four explains (2 · 3/4 − 1)² = 1/4, and it gets half of that.
    noisy = np.tile([1, -1, -1, -1], 10)
    assert shares(first, accuracy=first, tone=noisy) == pytest.approx({"accuracy": 7 / 8, "tone": 1 / 8})


def test_a_criterion_that_few_have_answered_does_not_hold_up_the_others():
    sides = np.tile([1, -1], 20)
    assert shares(sides, old=sides, new=[1, *[np.nan] * 39]) == pytest.approx({"old": 1})
    assert shares(sides[:5], old=sides[:5]) == {}
