import os
import subprocess
import sys

import numpy as np
import pytest
from django.core.management import CommandError

from annotations.models import Response
from learning.reward.evaluation import EVALUATE
from learning.reward.serving import SCORE
from learning.selection import queue
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent

from .study import BAD, GOOD, REWARD, TRIAL, vote


def test_every_shape_of_row_gives_the_same_scores(trained, reward, jsonl):
    chat = {"prompt": [{"role": "user", "content": "Unseen?"}], "response": {"content": GOOD}, "id": 7}
    pool = {"prompt": "Unseen?", "responses": [{"text": BAD}, ""]}
    pair, one, many = reward("score", "--in", jsonl([TRIAL, chat, pool]))["scores"]
    assert pair["probability_a"] == pytest.approx(1 / (1 + np.exp(pair["score_b"] - pair["score_a"])), abs=1e-5)
    assert pair["probability_a"] > 0.8
    assert one["id"] == "7"
    assert [one["score"], many["scores"][0]] == pytest.approx([pair["score_a"], pair["score_b"]], abs=1e-5)


def test_bad_rows_name_file_line_and_cause(trained, reward, jsonl):
    for action, good, bad, cause in [
        ("score", TRIAL, {"prompt": "Q"}, "response is missing"),
        ("score", TRIAL, {"response": "R"}, "prompt is missing"),
        ("score", TRIAL, {"prompt": "Q", "responses": "R"}, "responses must be a list"),
        ("evaluate", vote(1), TRIAL, "needs a winner"),
        ("evaluate", vote(1), {"model_a": "x", "model_b": "y", "winner": "a"}, "needs the texts"),
    ]:
        with pytest.raises(CommandError, match=rf"rows-\d+\.jsonl, line 2: .*{cause}"):
            reward(action, "--in", jsonl([good, bad]))
    with pytest.raises(CommandError, match="no rows"):
        reward("score", "--in", jsonl([]))


def test_the_prior_reads_stored_scores_and_asks_for_missing_ones(trained, project, load, reward):
    load([TRIAL])
    ids = np.array(Response.objects.order_by("pk").values_list("pk", flat=True))
    project.jobs.all().delete()
    assert np.isnan(queue.prior_rewards(project, ids)).tolist() == [False] * 120 + [True] * 2
    assert project.jobs.filter(kind=SCORE, queue="training").count() == 1
    assert run_now(SCORE, project, progress=silent)["scored"] == 2
    assert queue.prior_rewards(project, ids).tolist() == [one["score"] for one in reward("score")["scores"]]


def test_the_api(trained, api, project):
    service, curator = api("service"), api("curator")
    one = service.post(REWARD, {"prompt": "Unseen?", "response": GOOD}, format="json").json()
    many = service.post(REWARD, {"rows": [TRIAL]}, format="json").json()
    assert (one["version"], one["score"]) == (1, pytest.approx(many["scores"][0]["score_a"], abs=1e-5))
    for body in ({}, {"rows": []}, {"rows": [TRIAL] * 65}, {"prompt": 1, "response": [1, 2]}):
        assert service.post(REWARD, body, format="json").status_code == 400
    assert api("annotator").post(REWARD, TRIAL, format="json").status_code == 403
    assert service.post(REWARD + "train/").status_code == 403
    assert curator.post(REWARD + "train/").status_code == 202
    assert curator.post(REWARD + "evaluate/", {"rows": [vote(100)]}, format="json").status_code == 202
    arguments = project.jobs.get(kind=EVALUATE).arguments
    assert run_now(EVALUATE, project, arguments, progress=silent)["accuracy"] == 1


def test_the_admin_page(trained, signed_in, project):
    web = signed_in("curator")
    page = web.post("/admin/p/study/reward/", {**TRIAL, "prompt": "</textarea><b>"}).text
    assert all(part in page for part in ("The longer one wins", "Question 7?", "the first wins", "&lt;/textarea&gt;"))
    assert web.get("/admin/p/study/reward/train/").status_code == 405
    assert "Waiting for a worker" in web.post("/admin/p/study/reward/train/", follow=True).text
    assert "Longer wins" in web.get(f"/admin/p/study/versions/modelversion/{project.versions.get().pk}/change/").text


def test_the_server_starts_without_torch_or_scipy(tmp_path):
    code = (
        "import django, sys; django.setup(); import learning.feedback.api, learning.reward.api; "
        "sys.exit('torch' in sys.modules or 'scipy' in sys.modules)"
    )
    settings = {"DJANGO_SETTINGS_MODULE": "tiebreak.settings", "TIEBREAK_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)
