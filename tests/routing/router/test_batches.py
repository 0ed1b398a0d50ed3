from learning.versions.serving import active_version
from routing.router.batches import release
from routing.router.models import Batch
from support.routing import fresh, inverted, scored, trajectory


def states():
    return list(Batch.objects.order_by("pk").values_list("state", flat=True))


def test_a_bad_batch_is_quarantined_and_spoils_nothing(trained, retrain):
    assert (retrain(rows=inverted())["decision"], states()) == ("regression", ["accepted", "quarantined"])
    assert retrain(rows=inverted())["decision"] == "below-threshold"
    result = retrain(rows=fresh())
    assert (result["decision"], result["production_rows"]) == ("swap", 200)
    release(Batch.objects.get(state="quarantined"), actor="curator")
    assert (retrain()["decision"], states()) == ("regression", ["accepted", "quarantined", "accepted"])


def test_only_the_bad_one_of_batches_that_come_together_is_quarantined(project, trained, retrain, load):
    for rows in (fresh(), inverted(), scored(50, seed=3)):
        load(rows, "--kind", "scores")
    assert "It would quarantine" in retrain("--dry-run")["reason"]
    result = retrain()
    assert (result["decision"], states()) == ("swap", ["accepted", "accepted", "quarantined", "accepted"])
    assert result["quarantined"] == [str(Batch.objects.get(state="quarantined"))]
    assert (result["metrics"]["rows"], active_version(project, "router").withdrawn) == (650, [])


def test_a_batch_that_passes_the_screen_and_harms_the_reference_rows_is_found_among_others(trained, retrain, load):
    halved = [{**row, "scores": {name: one / 2 for name, one in row["scores"].items()}} for row in scored(400, seed=4)]
    for rows in (scored(50, seed=3), halved, fresh()):
        load(rows, "--kind", "scores")
    assert (retrain()["decision"], states()) == ("swap", ["accepted", "accepted", "quarantined", "accepted"])
    assert "Squared error on 400 reference rows rose" in Batch.objects.get(state="quarantined").reason


def test_a_file_of_decisions_is_not_blamed_for_their_outcomes(trained, retrain, load):
    pairs = [trajectory(f"t{at}", one["task"], scores=one["scores"]) for at, one in enumerate(inverted())]
    for half in zip(*pairs, strict=True):
        load(half, "--kind", "trajectories")
    assert (retrain()["decision"], states()) == ("regression", ["accepted", "new", "quarantined"])


def test_a_filter_does_not_quarantine_the_rows_that_it_hid(trained, retrain):
    rows = fresh(source="people") + [one | {"source": "buggy"} for one in inverted()]
    result = retrain("--filter-source", "buggy", rows=rows)
    assert (result["decision"], result["quarantined"], states()) == ("regression", [], ["accepted", "new"])
    assert retrain("--filter-source", "people")["decision"] == "swap"


def test_a_real_reversal_is_learned_once_a_curator_releases_it(trained, retrain, command):
    rows = [{**row, "scores": {"cheap": 1, "dear": 0}} for row in scored(300, ("haiku kigo moon",), (), seed=5)]
    assert retrain(rows=rows)["decision"] == "regression"
    release(Batch.objects.get(state="quarantined"), actor="curator")
    assert (retrain()["quarantined"], states()[1] != "quarantined") == ([], True)


def test_a_filter_leaves_the_other_rows_untried(trained, retrain):
    result = retrain("--filter-source", "judge", rows=fresh(source="judge") + inverted())
    assert (result["decision"], result["paired"], result["filtered_out"]) == ("swap", 200, 400)
    result = retrain()
    assert (result["decision"], result["untried_rows"]) == ("regression", 400)
