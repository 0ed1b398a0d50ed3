import io
import math
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from learning.demo import feedback as demo
from learning.feedback import jobs
from learning.feedback.models import Policy, Posterior, Summary
from support.feedback import contest, thumb
from tiebreak.jobs.queue import run_now
from tiebreak.progress import silent
from tiebreak.projects.configuring import configure


@pytest.mark.parametrize(("decay", "alpha", "beta"), [("exponential", 2.25, 1.01), ("step", 2.5, 1.25), ("none", 3, 2)])
def test_posteriors_by_hand_with_no_training(send, feedback, project, decay, alpha, beta):
    configure(project, {"feedback_decay": decay}, actor="test")
    rows = [thumb(days=-5, model="m"), thumb(days=14), thumb("down", 365, model="m"), thumb("neutral")]
    send([{**row, "category": "git"} for row in rows])
    report = feedback("--reliability")
    git = report["categories"]["git"]
    assert (report["total_entries"], git["samples"], git["models"]["m"]["samples"]) == (4, 3, 2)
    assert (git["alpha"], git["beta"], git["models"]["m"]["alpha"]) == pytest.approx((alpha, beta, 2), abs=1e-3)
    assert git["reliability"] == pytest.approx(alpha / (alpha + beta), abs=1e-3)
    assert report["categories"]["search"]["ci_width"] == pytest.approx(0.95)


def test_weak_needs_three_events(send, feedback):
    send([thumb("down", category=name) for name in "aaabb"])
    assert feedback("--reliability")["weak"] == ["a"]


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


@pytest.mark.parametrize(("newer", "older", "side"), [("up", "down", "alpha"), ("down", "up", "beta")])
def test_the_recency_adjustment_stands_beside_the_counts(send, feedback, newer, older, side):
    send([thumb(newer, category="git"), thumb(older, 14, category="git")])
    git = feedback("--dpo-train", "--dpo-beta", 1)["categories"]["git"]
    # sigmoid(ln 4) is 0.8, so the pair gives 0.6.
    assert (git[side], git["recency_adjusted"][side]) == pytest.approx((2, 2.3), abs=1e-3)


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


def test_lift_between_snapshots(send, feedback, project):
    configure(project, {"feedback_decay": "none"}, actor="test")
    send([thumb(category="git")])
    first = feedback("--snapshot")
    send([thumb(category="git")] * 4)
    second = feedback("--snapshot", "--name", "after")
    expected = {"before": 2 / 3, "after": 6 / 7, "lift": 4 / 21, "probability": 6 / 8}
    assert first["lift"] is None
    assert second["lift"]["categories"] == {"git": pytest.approx(expected, abs=1e-3)}
    assert feedback("--lift", first["id"], second["id"])["lift"] == second["lift"]


@pytest.mark.parametrize("rows", [[], [thumb("neutral")], contest(rounds=3)])
def test_every_mode_prints_json_and_text(send, feedback, project, rows):
    if rows:
        send(rows)
    for mode in (
        "train",
        "incremental",
        "reliability",
        "sample",
        "snapshot",
        "extract-rules",
        "show-rules",
        "dpo-train",
    ):
        assert feedback(f"--{mode}").keys() & {"categories", "rules", "samples"}
        call_command("feedback", project.slug, f"--{mode}", stdout=(text := io.StringIO()))
        assert text.getvalue().strip()


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ((), 2),
        (("--sample", "--name", "x"), 2),
        (("--train", "--dpo-beta", 0), 1),
        (("--train", "--dpo-beta", "nan"), 1),
        (("--lift", 8, 10**30), 1),
        (("--choose", "x"), 1),
    ],
)
def test_wrong_usage(feedback, flags, code):
    with pytest.raises(CommandError) as caught:
        feedback(*flags)
    assert caught.value.returncode == code


def test_the_job_stores_posteriors_and_renews_an_old_policy(send, project):
    send(contest(rounds=2))
    Policy.objects.create(project=project, beta=0.5, trained=timezone.now() - timedelta(days=2))
    assert run_now(jobs.UPDATE, project, progress=silent)["total_entries"] == 4
    assert Posterior.objects.get(model="good").alpha == pytest.approx(3, abs=0.01)
    arguments = project.jobs.get(kind=jobs.TRAIN).arguments
    assert run_now(jobs.TRAIN, project, arguments, progress=silent)["policy"]["beta"] == 0.5


def test_the_demo_shows_a_rise_and_a_fall(send, project):
    send(demo.event_rows(project))
    demo.learn_from_feedback(project)
    history = Summary.objects.get().history["categories"]
    assert history["git"][-1][2] < history["git"][14][0]
    assert history["testing"][-1][0] > history["testing"][14][2]
    assert project.feedback_snapshots.count() == 3


def test_a_script_may_pass_the_dpo_beta_with_any_mode(feedback):
    assert feedback("--reliability", "--dpo-beta", 0.2)["total_entries"] == 0
