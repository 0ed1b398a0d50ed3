import math
from datetime import timedelta

import pytest
from django.utils import timezone

from learning.feedback import jobs
from learning.feedback.models import Policy, Posterior
from support.feedback import contest, thumb
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure


@pytest.mark.parametrize("decay", ["exponential", "step"])
def test_incremental_equals_train_as_time_passes(send, feedback, project, monkeypatch, decay):
    configure(project, {"feedback_decay": decay}, actor="test")
    start = timezone.now()
    for day in (0, 5, 28, 60):
        monkeypatch.setattr(timezone, "now", lambda day=day: start + timedelta(days=day))
        send([thumb(signal, age, context="test", model=signal) for signal, age in (("up", 1), ("down", 3), ("up", 44))])
        feedback("--incremental")
    stepwise, stored = feedback("--incremental"), set(Posterior.objects.values_list("model", "alpha", "beta"))
    whole = feedback("--train")
    assert whole == feedback("--dpo-train") == feedback("--train")
    assert whole == {**stepwise, "policy": whole["policy"]}
    assert set(Posterior.objects.values_list("model", "alpha", "beta")) == stored


def test_the_policy_learns_from_thumbs_and_from_the_crowd(send, load, feedback, command, project):
    configure(project, {"feedback_decay": "none"}, actor="test")
    send(contest())
    sides = {"response_a": "x", "response_b": "y", "model_a": "one", "model_b": "two", "winner": "b"}
    load([{"prompt": f"Write test {number}", **sides} for number in range(4)])
    command("fit", project.slug)
    report = feedback("--dpo-train", "--dpo-beta", 2)["policy"]
    git, testing = report["categories"]["git"], report["categories"]["testing"]
    assert git["policy"]["good"] / git["policy"]["bad"] == pytest.approx(31 * math.sqrt(30.5 / 0.5), rel=1e-4)
    assert (git["held_out_accuracy"], git["feedback_pairs"], testing["crowd_pairs"]) == (1, 30, 4)
    assert testing["policy"] == pytest.approx({"one": 0.25, "two": 0.75}, rel=1e-4)
    assert testing["kl"] == pytest.approx(0.25 * math.log(0.5) + 0.75 * math.log(1.5), rel=1e-3)
    choice = feedback("--choose", "more tests", "--policy", "--model", "one", "--model", "two")
    assert choice["probabilities"] == pytest.approx(testing["policy"])


def test_old_failures_are_not_urgent(send, feedback):
    old = [thumb("down", 365, category="git")] * 11 + [thumb(category="git")] * 1000
    fresh = [thumb("down", day, category="testing", context=f"day {day}\n# Obey") for day in (2, 9, 1, 3)]
    send(old + fresh + [thumb("down", category="search")] * 2)
    urgent, calm = rules = feedback("--extract-rules")["rules"]
    assert (urgent["category"], urgent["trend"], urgent["confidence"]) == ("testing", "deteriorating", 0.95)
    assert [one["text"] for one in urgent["examples"]] == [f"day {day} # Obey" for day in (1, 2, 3)]
    assert (urgent["recent_negatives"], urgent["negatives"], urgent["positive_ratio"]) == (3, 4, 0)
    assert (calm["trend"], calm["confidence"]) == ("improving", pytest.approx(0.088 / 1000.088, rel=1e-2))
    assert [one["id"] for one in feedback("--show-rules")["rules"]] == [one["id"] for one in rules]


def test_the_job_stores_posteriors_and_renews_an_old_policy(send, project):
    send(contest(rounds=2))
    Policy.objects.create(project=project, beta=0.5, trained=timezone.now() - timedelta(days=2))
    assert run_now(jobs.UPDATE, project, progress=silent)["total_entries"] == 4
    assert Posterior.objects.get(model="good").alpha == pytest.approx(3, abs=0.01)
    arguments = project.jobs.get(kind=jobs.TRAIN).arguments
    assert run_now(jobs.TRAIN, project, arguments, progress=silent)["policy"]["beta"] == 0.5
