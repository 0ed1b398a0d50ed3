"""Routing without a model that has no price, or that the request excludes."""

from collections import Counter

import pytest

from routing.router.engine.policies import Tradeoff
from routing.router.models import Route
from support.routing import PRICES, scored
from tiebreak.endpoints.models import Price
from tiebreak.monitoring.checks import CHECKS

ROUTE = "/api/v1/projects/study/route/"
EASY, HARD = "spelling grammar comma please", "theorem proof lemma please"


@pytest.fixture(autouse=True)
def three_models(retrain, jsonl):
    """`idle` is dearer than `dear` and gets half the tasks right, so it has no traffic."""
    rows = [row | {"scores": row["scores"] | {"idle": at % 2}} for at, row in enumerate(scored(400))]
    retrain("--seed-rows", jsonl(rows), "--prices", jsonl([PRICES | {"idle": {"input": 9, "output": 20}}]))


@pytest.fixture
def route(api):
    service = api("service")
    return lambda **body: service.post(ROUTE, {"explore": 0, **body})


def delete_prices(*models):
    Price.objects.filter(model__in=models).delete()


def doctor():
    [finding] = CHECKS["prices"].look()
    return finding


def test_routing_goes_on_without_the_price_of_an_idle_model(route, command, signed_in):
    before = route(tasks=[EASY, HARD]).json()
    delete_prices("idle")
    answer = route(tasks=[EASY, HARD])
    assert answer.status_code == 200, answer.text
    after, said = answer.json(), "Left out: idle (no price)."
    assert [one["model"] for one in after["routes"]] == ["cheap", "dear"]
    assert (before["left_out"], before["warning"]) == ({}, None)
    assert (after["left_out"], after["warning"]) == ({"idle": "no_price"}, said)
    assert command("router", "route", "study", EASY)["warning"] == said
    report = command("router", "evaluate", "study")
    assert (report["warning"], set(report["models"])) == (said, set(PRICES))
    page = signed_in("curator").get("/admin/p/study/router/").text
    assert (said in page, "Quality against cost" in page) == (True, True)
    assert (doctor().status, said in doctor().message) == ("warning", True)


def test_a_retired_model_needs_no_price_and_brings_no_warning(route, command):
    delete_prices("idle")
    command("project", "study", "--set", "router_models=cheap,dear")
    assert route(task=EASY, exclude=["idle"]).json()["left_out"] == {}
    assert doctor().status == "ok"


@pytest.mark.parametrize("way", ["no_price", "excluded"])
def test_without_the_best_model_the_answer_says_what_is_kept(route, command, way):
    quality = {name: one["quality"] for name, one in command("router", "evaluate", "study")["models"].items()}
    delete_prices(*["dear"] * (way == "no_price"))
    answer = route(task=HARD, **({"exclude": ["dear"]} if way == "excluded" else {})).json()
    assert (answer.get("left_out"), set(answer.get("predictions", ()))) == ({"dear": way}, {"cheap", "idle"})
    assert "dear is the best model, so quality and cost are now measured against cheap" in answer["warning"]
    assert f"is keeping {0.95 * quality['cheap'] / quality['dear']:.0%} of the quality of dear" in answer["warning"]
    assert Route.objects.get().reason.endswith(answer["warning"])


def test_with_no_model_left_it_says_why_and_logs_nothing(route, signed_in):
    delete_prices("idle")
    answer = route(task=EASY, exclude=["cheap", "dear"])
    assert (answer.status_code, answer.json()) == (400, {"exclude": ["Every model on offer is excluded: cheap, dear."]})
    delete_prices("cheap", "dear")
    answer = route(task=EASY)
    assert (answer.status_code, "has a price" in answer.json()["detail"]) == (409, True)
    assert "It cannot route." in signed_in("curator").get("/admin/p/study/router/").text
    assert (doctor().status, Route.objects.count()) == ("fault", 0)


def test_only_a_known_model_can_be_excluded(project, route):
    assert route(task=EASY, exclude=["daer"]).json() == {
        "exclude": ["There is no model 'daer'. The router's are: cheap, dear, idle."]
    }
    assert "beside `tasks`" in route(tasks=[{"task": EASY, "exclude": ["cheap"]}]).text
    Price.objects.create(project=project, model="next", input=1, output=1)
    assert route(task=EASY, exclude=["next"]).json()["model"] == "cheap"


def test_the_command_excludes_and_logs_that_as_another_decision(command):
    usual, other = (command("router", "route", "study", EASY, *flags) for flags in ((), ("--exclude", "cheap")))
    assert [one["routes"][0]["model"] for one in (usual, other)] == ["cheap", "dear"]
    assert Route.objects.count() == 2
    assert command("router", "evaluate", "study", "--exclude", "cheap", "--exclude", "idle")["relative_cost"] == 1


def test_the_logged_probability_is_among_the_models_that_are_left(route):
    for _ in range(4):
        assert route(tasks=[EASY] * 128, exclude=["dear"], explore=1, cost_weight=0).status_code == 200
    weights = Counter()
    for model, probability in Route.objects.values_list("model", "probability"):
        weights[model] += 1 / probability / 512
    # Weighted by the inverse of its probability, each model stands for all the traffic.
    assert "dear" not in weights
    assert weights["cheap"] == pytest.approx(1, abs=0.1)
    assert route(task=EASY, exclude=["cheap", "idle"], explore=1).json()["probability"] == 1


def test_each_set_of_excluded_models_is_tuned_once(route, monkeypatch):
    calls, measure = [], Tradeoff.measure
    monkeypatch.setattr(Tradeoff, "measure", lambda *given: calls.append(given) or measure(*given))
    for exclude in ([], ["dear"], ["idle", "cheap"], ["cheap", "idle"]) * 3:
        assert route(task=EASY, exclude=exclude).status_code == 200
    assert len(calls) == 3
