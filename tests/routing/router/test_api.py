import pytest

from routing.router.models import Batch, Route, StoredLine
from support.routing import PRICES, fresh, scored
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project

BASE = "/api/v1/projects/study/"
EASY = "spelling grammar comma please"


def finished(client, answer):
    assert answer.status_code == 202, answer.json()
    run(answer.json()["id"])
    return client.get(answer.json()["url"]).json()["result"]


def test_a_route_is_logged_in_four_queries(trained, api, django_assert_num_queries):
    service = api("service")
    service.post(f"{BASE}route/", {"task": "warm up"})
    with django_assert_num_queries(4):
        answer = service.post(f"{BASE}route/", {"task": EASY, "explore": 0}).json()
    assert (answer["model"], answer["probability"], answer["version"]) == ("cheap", 1, 1)
    url = f"/api/v1/router-decisions/{answer['decision_id']}/"
    logged = service.get(url).json()
    assert {name: logged[name] for name in answer["routes"][0]} == answer["routes"][0]
    assert logged["best_cost"] == pytest.approx(39 * len(EASY) / 4 / 1e6)
    assert api("service", project=find_or_create_project("other")).get(url).status_code == 404


def test_exploring_follows_the_setting_and_prices_apply_at_once(trained, api, command):
    curator = api("curator")
    command("project", "study", "--set", "router_explore=1")
    routes = curator.post(f"{BASE}route/", {"tasks": [EASY] * 128, "cost_weight": 0}).json()["routes"]
    assert {route["model"] for route in routes} == set(PRICES)
    assert all(0 < route["probability"] < 1 for route in routes)
    assert Route.objects.count() == 128
    assert (
        curator.post(f"{BASE}router/prices/", {"cheap": {"input": 99, "output": 99}}).json()["dear"] == PRICES["dear"]
    )
    assert curator.post(f"{BASE}route/", {"task": EASY, "explore": 0}).json()["model"] == "dear"


def test_retraining_evaluating_and_batches(trained, api):
    curator = api("curator")
    assert curator.post(f"{BASE}outcomes/", {"rows": fresh()}).json() == {
        "added": 200,
        "duplicates": 0,
        "too_late": [],
        "notes": [],
    }
    assert finished(curator, curator.post(f"{BASE}router/retrain/", {"dry_run": True}))["decision"] == "would-swap"
    assert Batch.objects.count() == 1
    assert finished(curator, curator.post(f"{BASE}router/retrain/", {}))["decision"] == "swap"
    batch = curator.get(f"{BASE}router/batches/").json()["results"][0]
    assert (batch["origin"], batch["size"], batch["state"]) == ("outcomes", 200, "accepted")
    url = f"/api/v1/router-batches/{batch['id']}/"
    assert curator.post(f"{url}release/", {}).status_code == 409
    assert [curator.post(f"{url}{change}/", {}).json()["state"] for change in ("quarantine", "release")] == [
        "quarantined",
        # The version that learned from it serves again.
        "accepted",
    ]
    report = finished(
        curator, curator.post(f"{BASE}router/evaluate/", {"rows": scored(50, seed=5), "quality_bar": 0.7})
    )
    assert (report["rows"], report["version"], report["policy"]) == (50, 2, {"quality_bar": 0.7})


def test_bad_requests_are_refused_and_store_nothing(project, api, request):
    curator = api("curator")
    assert curator.post(f"{BASE}route/", {"task": EASY}).status_code == 409
    request.getfixturevalue("trained")
    for route, body, cause in (
        ("route/", {}, "task is missing"),
        ("route/", {"task": EASY, "keep_quality": 0.9, "cost_weight": 1}, "one policy"),
        ("route/", {"tasks": [EASY, {"embedding": [1, 2]}]}, "size 2"),
        ("route/", {"tasks": [EASY] * 129}, "no more than 128"),
        ("outcomes/", {"decision_id": "r_none", "score": 1}, "no decision"),
        ("outcomes/", {"rows": [*fresh(1), {"task": "t", "score": 1}]}, "row 2: model is missing"),
        ("outcomes/", {"embedding": [1], "model": "dear", "score": 1}, "size 1"),
        ("router/prices/", {"m": {"input": -1, "output": 1}}, "input price"),
        ("router/evaluate/", {"rows": [{"task": "t"}]}, "scores is missing"),
    ):
        answer = curator.post(BASE + route, body)
        assert (answer.status_code, cause in answer.text) == (400, True), answer.text
    assert (Route.objects.count(), StoredLine.objects.count()) == (0, 400)
    assert api("annotator").post(f"{BASE}route/", {"task": EASY}).status_code == 403
    assert api("service").post(f"{BASE}router/prices/", PRICES).status_code == 403
