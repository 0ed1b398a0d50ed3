import io
import json

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command

from learning.versions.serving import active_version
from routing.router import engine
from routing.router.models import StoredLine
from support.routing import fresh, inverted, scored

KEYS = {"decision", "reason", "swapped", "paired", "baseline", "candidate", "improvement"}


def failure(*arguments):
    out = io.StringIO()
    with pytest.raises(CommandError) as raised:
        call_command("router", *map(str, arguments), "--json", stdout=out)
    return raised.value.returncode, json.loads(out.getvalue() or "{}")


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


def test_a_file_of_nothing_but_broken_lines_is_no_data(trained, retrain, tmp_path):
    path = tmp_path / "trajectories.jsonl"
    for text, malformed in (('{"type": "deci', 1), ('{"type": "deci\nsion"}\n', 2), ("{bad\nworse\n{\n", 3)):
        path.write_text(text)
        result = retrain("--in", path)
        assert (result["decision"], result["malformed"]) == ("no-data", malformed)


def test_an_evaluation_says_when_scores_are_estimated(trained, project, jsonl):
    def said(rows):
        out = io.StringIO()
        call_command("router", "evaluate", project.slug, "--in", str(jsonl(rows)), stdout=out)
        return out.getvalue()

    whole = scored(20, seed=6)
    assert "estimated" not in said(whole)
    assert "Missing scores are estimated" in said([{**row, "scores": {"cheap": 1}} for row in whole])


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
