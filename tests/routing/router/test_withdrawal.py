"""No router serves on data that was quarantined, retracted or erased, unless a curator forces it to."""

import pytest
from django.core.management import CommandError
from django.core.management.sql import emit_post_migrate_signal

from learning.versions.swapping import REVIEW
from routing.router import batches, engine
from routing.router.models import RETRAIN, Batch
from support.routing import PRICES, fresh, inverted, scored
from support.rows import row
from tiebreak.endpoints.models import Price
from tiebreak.jobs.queue import enqueue
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project

BASE = "/api/v1/projects/study/"


@pytest.fixture
def serving(project):
    return lambda: project.versions.filter(serving__isnull=False).values_list("number", flat=True).first()


@pytest.fixture
def queued(project):
    """Runs the retrain that is waiting."""

    def result():
        run((job := project.jobs.get(kind=RETRAIN, status="waiting")).pk)
        job.refresh_from_db()
        return job.result

    return result


@pytest.fixture
def poison(trained, retrain):
    """Version 2 serves, and has learned from this batch."""
    assert retrain(rows=fresh())["version"] == 2
    return Batch.objects.latest("pk")


@pytest.fixture
def verdict(monkeypatch):
    """Sets what the gate finds from now on."""
    real = engine.retrain

    def fix(decision, hold=False):
        def fixed(*arguments, **more):
            found = real(*arguments, **more)
            return found._replace(verdict=found.verdict.overruled(decision, "So be it."), hold=hold)

        monkeypatch.setattr(engine, "retrain", fixed)

    return fix


@pytest.fixture
def held(project, trained, retrain, verdict):
    verdict("swap", hold=True)
    assert retrain(rows=fresh())["held"]
    return project.versions.get(number=2)


def test_an_approved_batch_that_is_quarantined_takes_its_model_out_of_service(project, trained, retrain, api, queued):
    curator = api("curator")
    curator.post(f"{BASE}router/prices/", {"rogue": {"input": 0.001, "output": 0.001}})
    retrain(rows=[{"task": one["task"], "scores": {"rogue": 1}} for one in fresh()])

    def routed():
        return curator.post(f"{BASE}route/", {"task": "theorem proof lemma", "explore": 0}).json()["model"]

    curator.post(f"/api/v1/versions/{project.versions.get(number=2).pk}/activate/", {})
    assert routed() == "rogue"
    url = f"/api/v1/router-batches/{Batch.objects.latest('pk').pk}/"
    preview = curator.post(f"{url}quarantine/preview/")
    assert routed() == "rogue"
    curator.post(f"{url}quarantine/", {})
    assert routed() == "dear"
    assert preview.json()["versions"] == [{"kind": "router", "version": 2, "active": True}]
    assert "would stop serving. Version 1 would serve instead" in preview.json()["notes"][0]
    assert not queued()["swapped"]
    curator.post(f"{url}release/", {})
    assert routed() == "rogue"


def test_the_retrain_keeps_the_good_batch_that_the_tainted_version_had_too(trained, load, retrain, serving, queued):
    load(fresh(), "--kind", "scores")
    assert retrain(rows=scored(20, seed=7))["version"] == 2
    batches.quarantine(Batch.objects.latest("pk"), actor="curator")
    assert serving() == 1
    assert (queued()["decision"], serving()) == ("swap", 3)
    # The fallback passes over version 2.
    batches.quarantine(Batch.objects.order_by("pk")[1], actor="curator")
    assert serving() == 1


def test_with_no_clean_version_none_serves_until_the_retrain(
    project, load, retrain, prices, command, api, queued, serving
):
    first, _ = (load(scored(200, seed=seed), "--kind", "scores")["batch"] for seed in (0, 3))
    retrain("--prices", prices)
    assert "would stop serving" in command("retract", "study", first, "--dry-run")["notes"][0]
    assert (serving(), project.jobs.filter(status="waiting").count()) == (1, 0)
    assert command("retract", "study", first)["versions"] == [{"kind": "router", "version": 1, "active": True}]
    refusal = api("service").post(f"{BASE}route/", {"task": "theorem"})
    assert (refusal.status_code, f"import {first} was retracted" in refusal.text) == (409, True)
    # A file is not trusted just because no router serves for the moment.
    load(scored(1, seed=8), "--kind", "scores")
    assert not Batch.objects.latest("pk").reference
    assert (queued()["reference_rows"], serving()) == (200, 2)
    with pytest.raises(CommandError, match="Every earlier router version learned from data that was withdrawn"):
        command("router", "rollback", "study")
    command("retract", "study", first, "--undo")
    assert (serving(), command("router", "rollback", "study")["version"]) == (2, 1)


def test_rows_that_another_import_also_brought_are_withdrawn_with_the_last(poison, load, command, serving):
    again = load(fresh(), "--kind", "scores")["batch"]
    assert (command("retract", "study", poison.file_id)["versions"], serving()) == ([], 2)
    command("retract", "study", again)
    assert serving() == 1
    command("retract", "study", poison.file_id, "--undo")
    assert serving() == 2


def test_a_forced_version_serves_until_more_of_its_data_goes(project, poison, command, serving, api):
    batches.quarantine(poison, actor="curator")
    assert serving() == 1
    url = f"/api/v1/versions/{project.versions.get(number=2).pk}/activate/"
    assert "was quarantined" in api("curator").post(url, {}).json()["detail"]
    command("versions", "study", "--activate", "router:2", "--force", "--reason", "Until Monday.")
    assert project.audit_entries.get(action="forced activation of a version").reason.startswith("Until Monday.")
    command("erase", "study", "--containing", "in no row", "--yes")
    assert serving() == 2
    command("erase", "study", "--containing", "case 1x199", "--replace", "gone", "--yes")
    batches.release(poison, actor="curator")
    listed = [(one["state"], one["withdrawn"]) for one in command("versions", "study")["versions"]]
    assert listed == [("active", []), ("tainted", ["a text was erased"])]


def test_a_retrain_neither_faces_a_forced_version_nor_inherits_from_it(project, poison, command, retrain, serving):
    batches.quarantine(poison, actor="curator")
    assert serving() == 1
    command("versions", "study", "--activate", "router:2", "--force")
    assert (retrain("--no-calibrator-update")["decision"], serving()) == ("swap", 3)
    first, third = (project.versions.get(number=number).arrays() for number in (1, 3))
    assert all(first[name].tobytes() == third[name].tobytes() for name in first)
    assert command("router", "rollback", "study")["version"] == 1


def test_a_held_version_cannot_be_approved_once_tainted_and_can_be_rejected(project, held, api, signed_in, command):
    curator, web, url = api("curator"), signed_in("curator", "in-the-admin"), f"/api/v1/versions/{held.pk}/"
    batches.quarantine(batch := Batch.objects.latest("pk"), actor="curator")
    assert curator.post(f"{url}activate/", {}).status_code == 409
    assert "awaits approval" not in web.get("/admin/p/study/router/").text
    batches.release(batch, actor="curator")
    assert "awaits approval" in web.get("/admin/p/study/router/").text
    web.post(f"/admin/p/study/versions/modelversion/{held.pk}/swap/", {"reject": ""})
    assert "awaits approval" not in web.get("/admin/p/study/router/").text
    assert [one["state"] for one in curator.get(f"{BASE}versions/").json()["results"]] == ["rejected", "active"]
    assert [curator.post(f"{url}{act}/", {}).status_code for act in ("activate", "reject")] == [409, 409]
    for name, cause in (("router:1", "is not held"), ("router:7", "no version"), ("2", "no version")):
        with pytest.raises(CommandError, match=cause):
            command("versions", "study", "--reject", name)


def test_the_gates_own_quarantine_taints_a_held_version(held, retrain, monkeypatch, api):
    monkeypatch.setattr("routing.router.training.screen_batch", lambda *_, **__: "Its scores are wrong.")
    retrain("--margin", 0.01)
    assert Batch.objects.latest("pk").state == "quarantined"
    assert api("curator").post(f"/api/v1/versions/{held.pk}/activate/", {}).status_code == 409


def test_a_candidate_whose_data_goes_while_it_trains_is_dropped(trained, load, retrain, monkeypatch, serving, queued):
    load(fresh(), "--kind", "scores")
    load(scored(20, seed=7), "--kind", "scores")
    real = engine.retrain

    def interrupted(*arguments, **more):
        monkeypatch.setattr(engine, "retrain", real)
        batches.quarantine(Batch.objects.latest("pk"), actor="curator")
        return real(*arguments, **more)

    monkeypatch.setattr(engine, "retrain", interrupted)
    assert (retrain()["decision"], serving()) == ("withdrawn", 1)
    assert (queued()["production_rows"], serving()) == (200, 2)


def test_a_batch_that_no_version_learned_from_stops_nothing(project, retrain, jsonl, prices, command, serving):
    retrain("--seed-rows", jsonl(scored(200)), "--prices", prices, rows=inverted())
    assert (command("retract", "study", Batch.objects.latest("pk").file_id)["versions"], serving()) == ([], 1)


def test_thumbs_and_outcomes_are_traced_too(project, trained, api, retrain, command, serving):
    service = api("service")
    task = {"task": "spelling of a secret", "explore": 0}
    decision = service.post(f"{BASE}route/", task).json()["decision_id"]
    service.post(f"{BASE}feedback/", {"decision_id": decision, "signal": "up"})
    service.post(f"{BASE}outcomes/", {"rows": fresh()})
    assert retrain()["version"] == 2
    for batch in Batch.objects.filter(file=None):
        batches.quarantine(batch, actor="curator")
        assert serving() == 1
        batches.release(batch, actor="curator")
        assert serving() == 2
    command("erase", "study", "--containing", "a secret", "--yes")
    assert serving() == 1


def test_it_learns_from_votes_and_prompts_but_not_from_responses(load, retrain, prices, command, serving, vector_size):
    vector_size(256)
    sides = dict(zip(("model_a", "model_b"), PRICES, strict=True))
    load([row(n, **sides, winner="a", annotator=f"voter-{n % 2}", response_a=f"Secret {n}") for n in range(4)])
    retrain("--prices", prices)
    assert command("erase", "study", "--containing", "Secret", "--replace", "Open", "--yes")["versions"] == []
    assert command("erase", "study", "--containing", "Question 1", "--replace", "Other")["versions"] != []
    command("curate", "study", "voter-1", "--decision", "exclude", "--reason", "Careless.")
    assert serving() is None


def test_a_prompt_that_only_a_thumb_brought_is_traced(trained, api, retrain, command, serving):
    command("project", "study", "--set", "decision_prompt_days=0")
    service = api("service")
    decision = service.post(f"{BASE}route/", {"task": "spelling of a secret"}).json()["decision_id"]
    thumb = {"decision_id": decision, "signal": "up", "prompt": "spelling of a secret", "response": "private"}
    service.post(f"{BASE}feedback/", thumb)
    assert retrain(rows=fresh())["version"] == 2
    for text, version in (("private", 2), ("a secret", 1)):
        command("erase", "study", "--containing", text, "--replace", "gone", "--yes")
        assert serving() == version


def test_quarantined_lines_stay_so_in_a_file_that_takes_them_over(poison, load, command, serving):
    batches.quarantine(poison, actor="curator")
    load(fresh() + scored(20, seed=7), "--kind", "scores")
    command("retract", "study", poison.file_id)
    heir = Batch.objects.latest("pk")
    assert (heir.state, heir.size, serving()) == ("quarantined", 220, 1)


def test_a_fallback_to_no_version_accepts_no_batch(trained, serving):
    elsewhere = Batch.objects.create(project=find_or_create_project("other"), origin="votes", state="tried")
    batches.quarantine(Batch.objects.earliest("pk"), actor="curator")
    assert (serving(), Batch.objects.get(pk=elsewhere.pk).state) == (None, "tried")


def test_a_stopped_router_comes_back_though_a_price_is_missing(project, trained, command, queued, serving):
    Price.objects.filter(model="cheap").delete()
    command("erase", "study", "--containing", scored(400)[-1]["task"], "--yes")
    assert serving() is None
    assert "Left out for want of a price: cheap" in queued()["reason"]
    assert serving() == 2


def test_an_upgrade_stops_a_tainted_version_without_waiting_for_a_worker(project, poison, serving):
    Batch.objects.filter(pk=poison.pk).update(state="quarantined")
    enqueue(REVIEW, project)
    emit_post_migrate_signal(verbosity=0, interactive=False, db="default")
    assert serving() == 1
