import io
import json

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command

from learning.encoder.encoders import DEFAULT, pin
from learning.versions.serving import active_version
from learning.versions.swapping import activate
from routing.router import engine
from routing.router.batches import Batches, release
from routing.router.jobs import RETRAIN
from routing.router.judged import judged_rows
from routing.router.models import Batch, StoredLine
from support.routing import EASY, HARD, PRICES, fresh, inverted, scored, trajectory
from support.rows import row
from tiebreak.jobs.queue import run_now
from tiebreak.progress import silent

KEYS = {"decision", "reason", "swapped", "paired", "baseline", "candidate", "improvement"}


def failure(*arguments):
    out = io.StringIO()
    with pytest.raises(CommandError) as raised:
        call_command("router", *map(str, arguments), "--json", stdout=out)
    return raised.value.returncode, json.loads(out.getvalue() or "{}")


def states():
    return list(Batch.objects.order_by("pk").values_list("state", flat=True))


def test_from_reference_rows_to_a_swap_and_back(project, trained, retrain, command, jsonl):
    assert trained.keys() >= KEYS
    assert (trained["decision"], trained["swapped"], trained["version"]) == ("swap", True, 1)
    tasks = jsonl([{"task": "theorem proof lemma now"}, {"task": "spelling grammar comma now"}])
    before = command("router", "route", "study", "--in", tasks)
    assert [route["model"] for route in before["routes"]] == ["dear", "cheap"]
    assert command("router", "route", "study", "--cost-weight", 50, "theorem proof")["routes"][0]["model"] == "cheap"

    assert retrain("--margin", 0.9, rows=fresh())["decision"] == "no-improvement"
    assert retrain("--margin", 0.9, rows=fresh())["decision"] == "below-threshold"
    result = retrain(rows=fresh())
    assert (result["decision"], result["paired"], states()) == ("swap", 200, ["accepted", "accepted"])
    assert result["improvement"] == pytest.approx(result["candidate"] - result["baseline"])
    assert (retrain(rows=fresh())["decision"], StoredLine.objects.count()) == ("below-threshold", 600)

    report = command("router", "evaluate", "study", "--in", jsonl(scored(300, seed=9)))
    assert report["quality_kept"] > 0.95
    assert report["relative_cost"] < report["fixed_mix_cost"]
    assert command("router", "rollback", "study")["version"] == 1
    assert command("router", "route", "study", "--in", tasks) == before
    # The schedule must not undo it.
    assert "skipped" in run_now(RETRAIN, project, progress=silent)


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


@pytest.mark.parametrize("layout", ["{document}\n\n{task}", "{task}?\n\n{document}"])
@pytest.mark.parametrize("encoder", ["lexical", DEFAULT])
def test_a_question_beside_a_long_document_decides_the_route(
    default_encoder, project, retrain, command, jsonl, prices, encoder, layout
):
    retrain("--seed-rows", jsonl(scored(150)), "--prices", prices, "--encoder", encoder)
    assert active_version(project, "router").pin == pin(encoder)
    document = "\n\n".join(["The harbour board met in spring, and went over the dredging accounts. " * 5] * 30)
    tasks = [{"task": layout.format(document=document, task=f"{subject} case")} for subject in EASY + HARD]
    routes = command("router", "route", "study", "--in", jsonl(tasks))["routes"]
    assert [route["model"] for route in routes] == ["cheap"] * len(EASY) + ["dear"] * len(HARD)


def test_a_dry_run_stores_nothing_at_all(db, command, jsonl, prices):
    def counts():
        return {model: model._base_manager.count() for model in apps.get_models()}

    seed, before = ("--seed-rows", jsonl(scored(400)), "--prices", prices), counts()
    dry = command("router", "retrain", "new", *seed, "--in", jsonl(fresh()), "--dry-run")
    assert (dry["decision"], dry["swapped"], counts()) == ("would-swap", False, before)
    command("router", "retrain", "new", *seed)
    before = counts()
    assert command("router", "retrain", "new", "--in", jsonl(inverted()), "--dry-run")["decision"] == "regression"
    assert counts() == before
    assert command("router", "retrain", "new", "--in", jsonl(fresh()))["improvement"] == pytest.approx(
        dry["improvement"]
    )


def test_broken_and_unpaired_lines_are_counted_and_pair_across_imports(trained, retrain, jsonl, load):
    path = jsonl([*trajectory("a", "one"), trajectory("b", "two")[0], {"type": "outcome"}])
    path.write_text(path.read_text() + '{"type": "deci\n')
    result = retrain("--in", path)
    assert [result[name] for name in ("decision", "paired", "unpaired", "malformed")] == ["below-threshold", 1, 1, 2]
    assert f"{path}, line 4: " in result["malformed_lines"][0]
    assert load([trajectory("b", "two")[1]], "--kind", "trajectories")["added"] == 1
    assert [retrain()[name] for name in ("paired", "unpaired")] == [2, 0]
    assert retrain(rows=[])["decision"] == "no-data"


def test_a_filter_leaves_the_other_rows_untried(trained, retrain):
    result = retrain("--filter-source", "judge", rows=fresh(source="judge") + inverted())
    assert (result["decision"], result["paired"], result["filtered_out"]) == ("swap", 200, 400)
    result = retrain()
    assert (result["decision"], result["untried_rows"]) == ("regression", 400)


def test_imported_scores_are_reference_rows_only_until_there_is_a_router(project, load, retrain, prices):
    assert retrain()["decision"] == "no-data"
    load(scored(400), "--kind", "scores")
    assert retrain("--prices", prices)["reference_rows"] == 400
    assert load(scored(400), "--kind", "scores")["duplicates"] == 400
    load(fresh(), "--kind", "scores")
    result = run_now(RETRAIN, project, progress=silent)
    assert (result["decision"], result["reference_rows"], result["production_rows"]) == ("swap", 400, 200)


def test_a_candidate_that_no_reference_rows_vouch_for_awaits_approval(project, retrain, prices):
    result = retrain("--prices", prices, rows=fresh())
    assert (result["decision"], result["held"], result["swapped"]) == ("would-swap", True, False)
    assert (active_version(project, "router"), states()) == (None, ["tried"])
    activate(project.versions.get(), actor="curator")
    assert states() == ["accepted"]


def test_reference_rows_serve_first_and_the_decision_is_about_the_file(project, retrain, jsonl, prices):
    result = retrain("--seed-rows", jsonl(scored(200)), "--prices", prices, rows=inverted())
    assert (result["decision"], result["first_version"]) == ("regression", 1)
    assert (active_version(project, "router").number, states()) == (1, ["accepted", "quarantined"])


def test_errors_exit_1_with_a_decision_and_leave_the_version_serving(project, trained, jsonl, tmp_path, monkeypatch):
    wrong_size = jsonl([{**one, "embedding": [1, 2, 3]} for one in fresh()])
    unpriced = jsonl([{**one, "scores": {"other": 1}} for one in fresh()])
    for path, cause in (
        (tmp_path / "absent", "No such file"),
        (wrong_size, "size 3"),
        (unpriced, "No price for 'other'"),
    ):
        code, result = failure("retrain", "study", "--in", path)
        assert (code, result["decision"], result["swapped"]) == (1, "error", False)
        assert cause in result["reason"]
        assert result.keys() >= KEYS
    assert not StoredLine.objects.exclude(embedding=None).exists()
    monkeypatch.setattr(engine, "retrain", lambda *given, **named: 1 / 0)
    assert "ZeroDivisionError" in failure("retrain", "study")[1]["reason"]
    assert project.gate_decisions.last().decision == "error"
    assert active_version(project, "router").number == 1


@pytest.mark.parametrize(
    "arguments", [("route", "study"), ("route", "study", "text", "--dry-run"), ("rollback", "study", "--margin", "0")]
)
def test_wrong_usage_exits_2(db, arguments):
    assert failure(*arguments)[0] == 2


def test_of_two_retrains_at_once_only_one_swaps(project, trained, retrain, monkeypatch):
    real = engine.retrain

    def overtaken(*given, **named):
        other = project.versions.get()
        other.pk, other.number, other._state.adding = None, 2, True
        other.artifact = project.versions.get().artifact
        other.save()
        activate(other, actor="another retrain")
        return real(*given, **named)

    monkeypatch.setattr(engine, "retrain", overtaken)
    assert (retrain(rows=fresh())["swapped"], states()) == (False, ["accepted", "tried"])


def test_rows_may_bring_their_own_embeddings(retrain, command, jsonl, prices):
    rows = [
        {"embedding": [one["scores"]["cheap"], 1, at / 999], "scores": one["scores"]}
        for at, one in enumerate(scored(99))
    ]
    assert retrain("--seed-rows", jsonl(rows), "--prices", prices)["swapped"]
    tasks = jsonl([{"embedding": [0, 1, 0]}, {"embedding": [1, 1, 0]}])
    routes = command("router", "route", "study", "--in", tasks, "--quality-bar", 0.7)["routes"]
    assert [route["model"] for route in routes] == ["dear", "cheap"]
    assert "size 3" in failure("route", "study", "only text")[1]["error"]


def test_votes_become_trust_weighted_scores(project, load, retrain, prices):
    sides = dict(zip(("model_a", "model_b"), PRICES, strict=True))
    votes = [(0, "a", "one"), (0, "b", "two"), (0, "a", "out"), (1, "both_bad", "one"), (2, "tie", "one")]
    load([row(number, **sides, winner=winner, annotator=name) for number, winner, name in votes])
    annotators = apps.get_model("annotations.Annotator").objects
    for name, weight in (("one", 1), ("two", 0.25), ("out", 0)):
        annotators.filter(name=name).update(fixed_weight=weight)
    found = {entry.line.task: entry.line.scores for entry in judged_rows(Batches(project), silent)}
    assert found == {
        "Question 0?": pytest.approx({"cheap": 0.8, "dear": 0.2}),
        "Question 1?": {"cheap": 0, "dear": 0},
        "Question 2?": {"cheap": 0.5, "dear": 0.5},
    }
    result = retrain("--prices", prices)
    assert (result["decision"], result["reference_rows"]) == ("swap", 3)
    assert retrain()["untried_rows"] == 0
