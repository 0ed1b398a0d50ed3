from datetime import timedelta

import pytest
from django.utils import timezone

from annotations.models import Comparison
from learning.selection.spending import Amount, outlook_of
from support.crowd import new_annotator, vote_on_next
from support.rows import row
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure


@pytest.fixture
def study(project, load, command):
    """Five comparisons settled by two votes, one split after two, and four without any."""
    settings = {"overlap": 2, "max_overlap": 5, "price_per_vote": 0.5, "budget_money": 3, "gold_rate": 0}
    configure(project, settings | {"trust_model": False}, actor="test")
    time = (timezone.now() - timedelta(hours=2)).isoformat()
    votes = [(n, "one", "a") for n in range(6)] + [(n, "two", "a" if n else "b") for n in range(6)]
    load([row(n, annotator=name, winner=winner, time=time) for n, name, winner in votes])
    load([row(n) for n in range(6, 10)])
    command("fit", "study")


def test_the_outlook_by_hand(project, study):
    outlook = outlook_of(project)
    assert (outlook.spent, outlook.budget, outlook.saved) == (Amount(0, 0), Amount(6, 3), Amount(15, 7.5))
    # One for the split, eight for the four, and 4/6 of an extra vote.
    assert (outlook.to_finish, outlook.shortfall) == (Amount(10, 5), Amount(4, 2))
    assert (outlook.votes_per_hour, outlook.hours) == pytest.approx((6, 1), rel=0.05)


def test_the_api_gives_the_queue_and_the_budget_to_curators(project, study, api):
    curator, annotator = api("curator"), api("annotator")
    queue = curator.get("/api/v1/projects/study/queue/").json()
    assert (queue["strategy"], queue["waiting"]) == ("hybrid", 5)
    assert [each["votes"] for each in queue["next"] if each["reason"] == "unsettled"] == [2]
    assert vote_on_next(new_annotator(project)).comparison_id == queue["next"][0]["id"]
    assert curator.get("/api/v1/projects/study/budget/").json()["left"] == {"votes": 5, "money": 2.5}
    assert curator.get("/api/v1/projects/study/queue/?limit=0").status_code == 400
    assert [annotator.get(f"/api/v1/projects/study/{name}/").status_code for name in ("queue", "budget")] == [403] * 2


def test_the_admin_says_why_and_what_it_costs(project, study, admin_client):
    assert "Its votes do not settle it yet" in admin_client.get("/admin/p/study/queue/").text
    split = Comparison.objects.get(wanted=3)
    assert "wants one more" in admin_client.get(f"/admin/p/study/annotations/comparison/{split.pk}/change/").text
    assert "Over budget by 4 votes (2.00" in admin_client.get("/admin/p/study/").text
    configure(project, {"budget_money": 0.1}, actor="test")
    assert "The budget is spent." in admin_client.get("/admin/p/study/").text


def test_a_simulation_is_checked_and_then_runs_as_a_job(project, api):
    curator, url = api("curator"), "/api/v1/projects/study/simulate/"
    for bad in ({"votes": 1}, {"strategy": "best"}, {"overlap": 5, "annotators": 2}, {"gold_rate": "nan"}):
        assert curator.post(url, bad, format="json").status_code == 400
    study = {"votes": 60, "models": 4, "prompts": 20, "annotators": 3, "runs": 1, "rounds": 2}
    job = Job.objects.get(pk=curator.post(url, study, format="json").json()["id"])
    assert list(run_now(job.kind, project, job.arguments, progress=silent)["curves"]) == ["hybrid", "random"]
