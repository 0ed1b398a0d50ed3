import pytest

from learning.demo import simulation, steps
from learning.feedback.models import Summary
from support.feedback import thumb
from tiebreak.projects.configuration import configure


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


@pytest.mark.parametrize(("newer", "older", "side"), [("up", "down", "alpha"), ("down", "up", "beta")])
def test_the_recency_adjustment_stands_beside_the_counts(send, feedback, newer, older, side):
    send([thumb(newer, category="git"), thumb(older, 14, category="git")])
    git = feedback("--dpo-train", "--dpo-beta", 1)["categories"]["git"]
    # sigmoid(ln 4) is 0.8, so the pair gives 0.6.
    assert (git[side], git["recency_adjusted"][side]) == pytest.approx((2, 2.3), abs=1e-3)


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


def test_the_demo_shows_a_rise_and_a_fall(send, project):
    send(simulation.event_rows(project))
    steps._learn_from_feedback(project)
    history = Summary.objects.get().history["categories"]
    assert history["git"][-1][2] < history["git"][14][0]
    assert history["testing"][-1][0] > history["testing"][14][2]
    assert project.feedback_snapshots.count() == 3
