import pytest

from learning.feedback.decisions import choose
from learning.feedback.events import record_events
from learning.feedback.jobs import update
from learning.feedback.models import Choice, Event, Posterior
from support.feedback import contest, thumb
from tiebreak.projects.configuration import find_or_create_project

URL = "/api/v1/projects/study/feedback/"


def test_models_with_thumbs_are_candidates_before_the_first_update(project):
    record_events(project, [thumb(model="a"), thumb("down", model="b"), thumb("neutral", model="c"), thumb()])
    assert not Posterior.objects.exists()
    assert set(choose(project, "commit this").probabilities) == {"a", "b"}


def test_new_models_start_even_and_a_policy_must_exist(post):
    assert post({"models": ["a", "b"]}, "choose/").json()["probability"] == pytest.approx(0.5)
    assert post({"task": "x"}, "choose/").status_code == 400
    assert post({"models": ["a"], "method": "policy"}, "choose/").status_code == 409


def test_a_thumb_lands_on_the_choice_that_it_names(post, project, api):
    post(contest())
    update(project)
    choice = post({"task": "Rebase my branch"}, "choose/").json()
    assert (choice["model"], choice["category"], choice["probability"]) == ("good", "git", pytest.approx(1))
    assert Choice.objects.get().decision_id == choice["decision_id"]
    post([{"signal": "down", "decision_id": name, "context": "test"} for name in (choice["decision_id"], "x_1")])
    named, unknown = Event.objects.exclude(decision_id="").order_by("pk")
    assert (named.model, named.category_names, named.prompt) == ("good", ["git"], "Rebase my branch")
    assert (unknown.decision_id, unknown.model) == ("x_1", "")
    stranger = api("service", project=find_or_create_project("other"))
    stranger.post(URL.replace("study", "other"), {"decision_id": choice["decision_id"]}, format="json")
    assert Event.objects.latest("pk").model == ""
