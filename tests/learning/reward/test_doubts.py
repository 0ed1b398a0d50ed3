from annotations import adjudication
from learning.reward.training import standing_doubts
from learning.stats import gate

from .study import vote


def test_a_wrong_vote_is_queued_until_it_is_ruled_on(trained, project, reward):
    (comparison,) = adjudication.queue(project, "doubted")
    assert comparison.prompt.text == "Question 7?"
    adjudication.rule(comparison, "a", actor="curator")
    assert not adjudication.queue(project, "doubted")
    reward("train")
    assert not standing_doubts(project)


def test_the_doubts_are_those_of_the_version_that_serves(trained, load, reward, project, command, monkeypatch):
    def doubted():
        return {one.judgment.comparison.prompt.text for one in standing_doubts(project)}

    command("project", "study", "--set", "reward_doubts=1000")
    monkeypatch.setattr(gate, "judge", lambda *_, **__: gate.Verdict(gate.NO_IMPROVEMENT, "Not clearly better."))
    # After these, a candidate has no idea which side wins, and doubts little.
    load([vote(number, right=False) for number in range(60, 120)])
    assert not reward("train")["swapped"]
    of_the_first = {f"Question {number}?" for number in (7, *range(60, 120))}
    assert doubted() == of_the_first
    reward("train", "--force")
    assert doubted() != of_the_first
    reward("rollback")
    assert doubted() == of_the_first
