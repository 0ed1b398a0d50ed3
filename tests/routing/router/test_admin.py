import pytest

from routing.router.models import Batch, Route
from support.routing import fresh, inverted
from tiebreak.endpoints.models import Price

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def serving(project):
    return lambda: project.versions.filter(serving__isnull=False).values_list("number", flat=True).first()


@pytest.fixture
def poison(trained, retrain):
    """Version 2 serves, and has learned from this batch."""
    assert retrain(rows=fresh())["version"] == 2
    return Batch.objects.latest("pk")


def test_the_pages_of_a_trained_router_keep_markup_as_text(project, retrain, command, jsonl, tmp_path, signed_in):
    (prices := tmp_path / "prices.json").write_text(f'{{"{HOSTILE}": {{"input": 1, "output": 1}}}}')
    retrain("--seed-rows", jsonl([{"task": HOSTILE, "scores": {HOSTILE: 1}}]), "--prices", prices)
    command("router", "route", "study", HOSTILE)
    web = signed_in("curator")
    answers = [web.get(f"/admin/p/study/{url}") for url in ("", "router/", "router/route/", "endpoints/price/")]
    answers.append(web.get(f"/admin/p/study/router/route/{Route.objects.get().pk}/change/"))
    answers.append(web.post("/admin/p/study/router/", {"task": "new", "policy": "quality_bar", "value": 0.5}))
    for answer in answers:
        assert "&lt;img src=x" in answer.text
        assert HOSTILE not in answer.text
    assert "Predicted score</th>" in answers[-1].text
    assert Route.objects.count() == 1


def test_a_curator_releases_a_batch_and_mends_a_price(project, trained, retrain, signed_in):
    retrain(rows=inverted())
    web, batch = signed_in("curator"), Batch.objects.get(state="quarantined")
    assert "1 batch is quarantined" in web.get("/admin/p/study/router/").text
    web.post("/admin/p/study/router/batch/", {"action": "release", "_selected_action": batch.pk})
    assert "Released by curator" in web.get(f"/admin/p/study/router/batch/{batch.pk}/change/").text

    web.post(f"/admin/p/study/endpoints/price/{Price.objects.get(model='dear').pk}/delete/", {"post": "yes"})
    assert "Left out: dear (no price)" in web.get("/admin/p/study/router/").text
    price = {"project": project.pk, "model": "dear", "output": 1}
    assert "A price is from 0" in web.post("/admin/p/study/endpoints/price/add/", {**price, "input": -1}).text
    assert web.post("/admin/p/study/endpoints/price/add/", {**price, "input": 2}).status_code == 302
    assert "Quality against cost" in web.get("/admin/p/study/router/").text


def test_the_admin_asks_before_a_quarantine_stops_a_version(poison, signed_in, serving):
    web, url = signed_in("curator"), "/admin/p/study/router/batch/"
    form = {"action": "quarantine", "_selected_action": poison.pk}
    assert ("Router version 2 learned from this data" in web.post(url, form).text, serving()) == (True, 2)
    assert "has stopped serving" in web.post(url, form | {"post": "yes"}, follow=True).text
    assert f"router batch {poison.pk} was quarantined" in web.get("/admin/p/study/router/").text
