"""The learning curve, and what it says about more votes."""

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from learning.reward.curve import CURVE
from learning.reward.network.curve import learning_curve
from learning.reward.network.scoring import Examples
from tiebreak.jobs.worker import run

from .study import REWARD, vote


def simulated(size, seed=0):
    """Two examples to a prompt, a third of them model-labelled, and the replies' true scores."""
    random, a = np.random.default_rng(seed), np.arange(size)
    truth = random.normal(size=2 * size)
    label = 1.0 * (random.random(size) < 1 / (1 + np.exp(truth[a + size] - truth[a])))
    ones = np.ones(size)
    return Examples([("", "")] * 2 * size, a, a + size, a // 2, label, ones, ones > 0, ones, a % 3 == 0), truth


@pytest.mark.parametrize(
    ("size", "noise", "verdict"),
    [
        (2000, lambda share: 0.3 / share**2, "helps"),
        (2000, lambda share: 0.1, "flat"),
        (80, lambda share: 1, "unclear"),
    ],
)
def test_the_verdict_follows_the_last_doubling(size, noise, verdict):
    (examples, truth), random = simulated(size), np.random.default_rng(1)

    def fit(some, progress):
        return truth + random.normal(size=len(truth)) * noise(len(some) / (0.8 * size))

    curve = learning_curve(examples, fit, 0)
    assert curve["verdict"] == verdict
    assert [one["prompts"] for one in curve["points"]] == [size * 0.4 * share for share in (1 / 8, 1 / 4, 1 / 2, 1)]


def test_it_is_tested_on_people_alone_and_never_on_a_prompt_that_was_learned():
    examples, _ = simulated(300)

    def memorise(some, progress):
        """Right on every example of the prompts that it saw, and on every model-labelled one. Otherwise it ties."""
        known = np.isin(examples.prompt, some.prompt) | examples.model_labelled
        return np.append(known * (2 * examples.label - 1), np.zeros(len(examples)))

    curve = learning_curve(examples, memorise, 0)
    assert curve["tested_on"]["comparisons"] == 200
    assert {one["accuracy"]["value"] for one in curve["points"]} == {0.5}
    assert curve["points"][-1]["model_labelled"] == 80


def test_the_intervals_hold_the_true_accuracy():
    def accuracy(size, seed):
        examples, truth = simulated(size, seed)
        return learning_curve(examples, lambda some, progress: truth, 0)["points"][-1]["accuracy"]

    true = np.mean(1 / (1 + np.exp(-np.abs(np.random.default_rng(0).normal(0, 2**0.5, 10**6)))))
    assert 0.93 < np.mean([(one := accuracy(200, seed))["low"] <= true <= one["high"] for seed in range(1000)]) < 0.97


def test_the_command_the_api_and_the_page_give_one_curve(load, reward, project, api, signed_in, capsys):
    load([vote(number) for number in range(19)])
    with pytest.raises(CommandError, match=r"at least 20 different prompts.* There are 19"):
        reward("curve")
    with pytest.raises(CommandError, match="--force are for train"):
        reward("curve", "--force")
    curator = signed_in("curator")
    assert "There are 19" in curator.get("/admin/p/study/reward/").text
    load([vote(number) for number in range(19, 60)])
    curve = reward("curve")
    assert (curve["points"][-1]["accuracy"]["value"], curve["tested_on"]["longer_wins"]) == (1, 0)
    assert curve["points"][-1]["comparisons"] == 48
    run(api("curator").post(f"{REWARD}curve/").json()["id"])
    assert project.jobs.filter(kind=CURVE).first().result == curve
    assert "Drawing the learning curve" in curator.post("/admin/p/study/reward/curve/", follow=True).text
    run(project.jobs.get(kind=CURVE, status="waiting").pk)
    assert curve["advice"] in curator.get("/admin/p/study/reward/").text
    call_command("reward", "curve", "study")
    assert curve["advice"] in capsys.readouterr().out
    assert not project.versions.exists()
