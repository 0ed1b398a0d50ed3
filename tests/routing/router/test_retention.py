"""Decisions keep a production prompt only while an outcome or a thumb can use it."""

from datetime import timedelta

import pytest
from django.apps import apps
from django.db.models import F
from django.utils import timezone

from learning.encoder import cache
from learning.encoder.models import Vector
from learning.feedback.models import Choice, Event
from routing.router.models import Route
from routing.router.training_data import GivenFiles, load_training_data
from support.routing import PRICES, scored
from tiebreak.job_processes import sweep
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run
from tiebreak.progress import silent

BASE = "/api/v1/projects/study/"
SECRET = "spelling of my diagnosis"

pytestmark = pytest.mark.usefixtures("trained")


@pytest.fixture
def post(api):
    curator = api("curator")
    return lambda route, **body: curator.post(BASE + route, body).json()


@pytest.fixture
def decide(post):
    return lambda task=SECRET, **more: post("route/", task=task, explore=0, **more)["decision_id"]


@pytest.fixture
def wait(command):
    """Lets days pass, and then runs what the schedule asks for, with scheduled retraining off."""
    command("project", "study", "--set", "router_scheduled=false")

    def days(count):
        for model in (Route, Choice, Job):
            for name in {"created", "retained_since"} & {field.name for field in model._meta.fields}:
                model.objects.update(**{name: F(name) - timedelta(days=count)})
        sweep()
        for job in Job.objects.filter(run_after__lte=timezone.now(), status="waiting"):
            run(job.pk)
        assert not Job.objects.filter(status="failed").exists()

    return days


def holders(text=SECRET):
    """Names every table that has the text."""
    return {model.__name__ for model in apps.get_models() if text in str(list(model._base_manager.values_list()))}


def learned(project):
    return {
        row.line.task: row.line.scores
        for row in load_training_data(project, GivenFiles(), "", PRICES, silent).production
    }


def test_after_thirty_days_no_table_has_the_prompt(decide, post, wait, signed_in):
    decision = decide(embedding=[0.5] * 96)
    post("feedback/choose/", task=SECRET, models=["cheap"])
    job = post("router/evaluate/", rows=[{"task": SECRET, "scores": {"cheap": 1}}], quality_bar=0.5)["id"]
    run(job)
    wait(29)
    assert holders() == {"Route", "Choice", "Job"}
    decide("a newer prompt")
    wait(2)
    assert (holders(), holders("a newer prompt")) == (set(), {"Route"})
    route = Route.objects.get(decision_id=decision)
    assert (route.embedding, route.model in route.predictions) == (None, True)
    assert Job.objects.get(pk=job).result["rows"] == 1
    web = signed_in("curator", "reader")
    assert "(not stored)" in web.get("/admin/p/study/router/route/").text
    assert "Not stored." in web.get(f"/admin/p/study/router/route/{route.pk}/change/").text


def test_an_evaluation_without_its_rows_is_not_run_on_others(post, wait, api):
    curator, job = api("curator", "other"), post("router/evaluate/", rows=scored(3))["id"]
    curator.post(f"/api/v1/jobs/{job}/cancel/")
    Job.objects.filter(pk=job).update(finished=timezone.now())
    wait(31)
    run(again := curator.post(f"/api/v1/jobs/{job}/retry/").json()["id"])
    assert "no longer stored" in Job.objects.get(pk=again).error


def test_outcomes_and_thumbs_go_on_teaching(project, decide, post, wait):
    with_outcome = decide("scored")
    post("outcomes/", decision_id=with_outcome, score=1)
    post("feedback/", decision_id=decide("thumbed", embedding=[0.5] * 96), signal="down", prompt="in other words")
    before = load_training_data(project, GivenFiles(), "", PRICES, silent).production
    wait(31)
    assert Route.objects.get(decision_id=with_outcome).task == ""
    assert [row.line for row in load_training_data(project, GivenFiles(), "", PRICES, silent).production] == [
        row.line for row in before
    ]
    assert [post("outcomes/", decision_id=with_outcome, score=score)["added"] for score in (1, 0.5)] == [0, 1]
    assert list(learned(project)["scored"].values()) == [0.5]
    Event.objects.all().delete()
    wait(1)
    assert holders("thumbed") == set()


def test_a_late_outcome_says_so_and_takes_no_other_with_it(project, decide, post, wait):
    late = decide()
    wait(31)
    in_time = decide("spelling grammar comma in time")
    answer = post("outcomes/", rows=[{"decision_id": one, "score": 1} for one in (late, in_time)])
    assert (answer["added"], answer["duplicates"], answer.get("too_late")) == (1, 0, [late])
    assert "decision_prompt_days" in answer["notes"][0]
    assert (learned(project), Route.objects.get(decision_id=late).score) == (
        {"spelling grammar comma in time": {"cheap": 1}},
        1,
    )
    assert post("outcomes/", decision_id=late, score=1, messages=[{"role": "user", "content": SECRET}])["added"] == 1
    assert learned(project)[SECRET] == {"cheap": 1}


def test_a_late_thumb_counts_as_feedback_and_teaches_only_with_its_prompt(project, decide, post, wait):
    late = decide()
    wait(31)
    assert "prompt is not stored" in " ".join(post("feedback/", decision_id=late, signal="up")["notes"])
    assert (Event.objects.get().model, learned(project)) == ("cheap", {})
    assert post("feedback/", decision_id=late, signal="down", prompt=SECRET)["notes"] == []
    assert learned(project) == {SECRET: {"cheap": 0}}


def test_a_period_of_zero_stores_nothing_and_removes_what_was_stored(decide, post, wait, command):
    decide("an older prompt")
    command("project", "study", "--set", "decision_prompt_days=0")
    decision = decide(embedding=[0.5] * 96)
    post("route/", tasks=[SECRET, SECRET])
    post("feedback/choose/", task=SECRET, models=["cheap"])
    command("router", "route", "study", SECRET)
    assert (holders(), Route.objects.exclude(embedding=None).count(), Route.objects.count()) == (set(), 0, 5)
    assert post("outcomes/", decision_id=decision, score=1)["too_late"] == [decision]
    wait(0)
    assert holders("an older prompt") == set()


def test_the_command_starts_the_period_again_when_it_repeats_a_decision(command, jsonl, post, wait):
    tasks = jsonl([{"task": SECRET}] * 2)
    first = command("router", "route", "study", "--in", tasks)
    wait(31)
    assert holders() == set()
    assert command("router", "route", "study", "--in", tasks) == first
    wait(29)
    assert post("outcomes/", decision_id=first["routes"][0]["decision_id"], score=1)["added"] == 1


def test_routing_and_evaluating_cache_no_vector(command, jsonl, monkeypatch):
    # As for an encoder whose vectors are worth caching.
    monkeypatch.setattr(cache, "LEXICAL", "another")
    rows = jsonl(scored(200, seed=7))
    for action in ("route", "evaluate"):
        command("router", action, "study", "--in", rows)
    assert not Vector.objects.exists()
    command("router", "retrain", "study", "--in", rows)
    assert Vector.objects.exists()
