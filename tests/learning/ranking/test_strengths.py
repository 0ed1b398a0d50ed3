import math

import pytest

from annotations.models import Prompt, Response
from learning.ranking.models import Strength
from support.rows import row
from tiebreak.projects.configuration import configure, find_or_create_project


def test_a_service_gets_ranked_responses_rewards_and_probabilities(project, load, api, command):
    load([*(row(number, winner="a") for number in range(8)), row(8, winner="b", count=4), row(9)])
    configure(project, {"reward_beta": 0.5}, actor="test")
    service = api("service")
    usual, upset, unvoted = (
        service.get(f"/api/v1/prompts/{Prompt.objects.get(text=f'Question {number}?').pk}/ranking/").json()["responses"]
        for number in (0, 8, 9)
    )
    scores = [model["score"] for model in command("leaderboard", "study")["models"]]
    assert [(one["strength"], one["variance"], one["votes"]) for one in unvoted] == [(s, 1, 0) for s in scores]
    assert (usual[0]["model"], upset[0]["model"]) == ("model-alpha", "model-beta")
    assert upset[0]["variance"] < usual[0]["variance"] < 1
    assert upset[0]["reward"] == upset[0]["strength"] / 2

    route, (a, b) = "/api/v1/projects/study/preference/", upset
    chance = service.get(route, {"a": a["id"], "b": b["id"]}).json()["probability"]
    assert chance == pytest.approx(1 / (1 + math.exp(b["strength"] - a["strength"])))
    for bad in (999_999, "x", 2**70):
        assert service.get(route, {"a": a["id"], "b": bad}).status_code == 400


def test_strengths_stay_within_their_project_and_role(load, api):
    load([row(winner="a")])
    route, key = f"/api/v1/prompts/{Prompt.objects.get().pk}/ranking/", Response.objects.first().pk
    stranger = api("service", project=find_or_create_project("other"))
    assert (api("annotator").get(route).status_code, stranger.get(route).status_code) == (403, 404)
    assert stranger.get("/api/v1/projects/other/preference/", {"a": key, "b": key}).status_code == 400


def test_only_noticeable_changes_are_written(load, command):
    load([row(number, winner="ab"[number % 2]) for number in range(300)])
    assert command("fit", "study")["strengths_changed"] == Strength.objects.count() == 600
    load([row(0, winner="b")])
    assert command("fit", "study")["strengths_changed"] == 2
