import pytest

from .study import vote


@pytest.fixture
def reward(project, command, monkeypatch, vector_size):
    """Runs the command. Small vectors and one prior keep training short."""
    vector_size(256)
    monkeypatch.setattr("learning.reward.network.training.VECTOR_PRIORS", (1.0,))
    monkeypatch.setenv("TIEBREAK_ENCODER", "lexical")
    command("project", "study", "--set", "reward_epochs=5")
    return lambda action, *flags: command("reward", action, "study", *flags)


@pytest.fixture
def trained(load, reward):
    load([vote(number, right=number != 7) for number in range(60)])
    return reward("train")
