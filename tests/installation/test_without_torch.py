"""Without torch, all works but training two models. `tests/compatibility/` also asks its kept versions without it."""

import json
import shlex
import sys

import pytest
from django.core.management import CommandError

from compatibility.keep_database import FOLDER
from compatibility.test_databases import unopened
from tiebreak.admin.current import page_url
from tiebreak.jobs import worker
from tiebreak.jobs.models import Job

COMMAND = f"{shlex.quote(sys.executable)} -m pip install 'torch>=2.6,<3'"
each_training = pytest.mark.parametrize(
    ("model", "action", "page"),
    [
        ("reward", "train", "train_reward"),
        ("reward", "curve", "reward_curve"),
        ("controller", "train", "train_controller"),
    ],
)


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


def test_stored_versions_are_evaluated_and_the_router_and_the_policy_train(tmp_path):
    site = unopened(FOLDER / "0.1.0", tmp_path).without_torch()
    site.env["TIEBREAK_ENCODER"] = "lexical"
    reward, controller, router, _ = site.run_all(
        ("reward", "evaluate", "study"),
        ("controller", "evaluate", "study"),
        ("router", "retrain", "study", "--dry-run"),
        ("feedback", "study", "--train"),
    )
    assert (reward["accuracy"] > 0.5, controller["predictor"]) == (True, "trained")
    assert router["candidate"] > 0
    assert site.query("SELECT count(*) > 0 FROM feedback_policy WHERE trained > datetime('now', '-1 hour')") == [(1,)]

    (doctor := site.start("doctor", "--json")).wait()
    found = {row["check"]: row for row in json.loads(doctor.output())["checks"]}
    assert (found["models"]["status"], found["training"]["status"]) == ("ok", "warning")
    assert found["training"]["remedy"].endswith(COMMAND)


@each_training
def test_the_command_names_what_adds_it_before_it_looks_for_data(no_torch, project, command, model, action, page):
    with pytest.raises(CommandError, match="needs torch") as refusal:
        command(model, action, project.slug)
    assert str(refusal.value).endswith(COMMAND)


@each_training
def test_the_api_and_the_admin_refuse_at_once(no_torch, project, api, signed_in, model, action, page):
    answer = api("curator").post(f"/api/v1/projects/study/{model}/{action}/", {}, format="json")
    assert (answer.status_code, COMMAND in answer.text) == (409, True)
    shown = signed_in("curator", "another").post(page_url(page, project), follow=True)
    assert [COMMAND in str(message) for message in shown.context["messages"]] == [True]
    assert not Job.objects.filter(queue="training").exists()


@each_training
def test_with_celery_only_the_worker_needs_it_and_its_job_says_so(no_torch, api, settings, model, action, page):
    curator = api("curator")
    # The test's transaction never commits, so nothing is sent.
    settings.REDIS_URL = "redis://127.0.0.1/0"
    answer = curator.post(f"/api/v1/projects/study/{model}/{action}/", {}, format="json")
    assert answer.status_code == 202
    worker.run((job := Job.objects.get(queue="training")).pk)
    job.refresh_from_db()
    assert (job.status, job.attempt, job.error.endswith(COMMAND)) == ("failed", 1, True)
