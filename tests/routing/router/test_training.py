import pytest

from learning.encoder.encoders import DEFAULT, pin
from learning.versions.serving import active_version
from learning.versions.swapping import activate
from routing.router import engine
from routing.router.models import RETRAIN, Batch, StoredLine
from support.routing import EASY, HARD, fresh, inverted, scored
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent

KEYS = {"decision", "reason", "swapped", "paired", "baseline", "candidate", "improvement"}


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
