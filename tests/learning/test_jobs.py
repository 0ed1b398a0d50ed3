import json

from django.db import connection
from django.test.utils import CaptureQueriesContext

from annotations.changes import REFIT
from annotations.models import PreferencePair
from learning.jobs import UPDATE
from learning.ranking import models
from learning.refit import load as loading
from support.rows import row
from tiebreak.jobs.models import Job, Status
from tiebreak.jobs.worker import run, run_now
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure


def chosen_texts():
    return sorted(PreferencePair.objects.values_list("chosen__text", flat=True))


def refit_if_stale(project):
    return run_now(REFIT, project, {"if_stale": True}, progress=silent)


def test_only_changed_pairs_are_written(load, command):
    load([row(number, winner="a") for number in range(3)])
    assert command("fit", "study")["pairs_changed"] == 3
    load([row(1, winner="b"), row(2, winner="b", count=2), row(3, winner="b")])
    assert command("fit", "study")["pairs_changed"] == 3
    assert chosen_texts() == ["First answer to 0.", "Second answer to 2.", "Second answer to 3."]


def test_running_twice_changes_nothing(project, load, command):
    load([row(number % 4, preference=number % 7 - 3) for number in range(20)])
    first = command("fit", "study")
    with CaptureQueriesContext(connection) as queries:
        assert command("fit", "study") == {**first, "pairs_changed": 0, "strengths_changed": 0}
    assert all(query["sql"].startswith("SELECT") for query in queries if "preferencepair" in query["sql"])
    assert not any('."text"' in query["sql"] for query in queries)
    assert project.fits.count() == 1


def test_a_vote_during_a_refit_leaves_it_stale(project, load, monkeypatch):
    def load_then_vote(*arguments, real=loading.load_votes):
        loaded = real(*arguments)
        load([row(winner="a")])
        return loaded

    with monkeypatch.context() as patch:
        patch.setattr(loading, "load_votes", load_then_vote)
        assert refit_if_stale(project)["judgments"] == 0
    assert refit_if_stale(project)["judgments"] == 1
    assert refit_if_stale(project)["skipped"]


def test_votes_share_one_job_that_updates_the_ranking(project, load, api):
    configure(project, {"min_seconds": 0}, actor="test")
    load([row(number) for number in range(3)])
    Job.objects.all().delete()
    voter = api("annotator")
    for _ in range(3):
        task = voter.post("/api/v1/projects/study/assignments/").json()
        vote = {"preference": 2 if task["left"].startswith("Second") else -2}
        assert voter.post(f"/api/v1/assignments/{task['id']}/judgment/", vote, format="json").status_code == 201
    job = Job.objects.get(kind=UPDATE, status=Status.WAITING)
    Job.objects.update(run_after="2020-01-01T00:00Z")
    run(job.pk)
    assert project.fits.get().leaderboard["models"][0]["name"] == "model-beta"
    assert len(chosen_texts()) == 3


def test_history_is_bounded_and_spans_the_study(project, monkeypatch):
    monkeypatch.setattr(models, "MAX_FITS", 20)
    for votes in range(1, 101):
        empty = {"comparisons": 0, "pairs": 0, "leaderboard": {}, "plain_leaderboard": {}}
        models.store_fit(models.Fit(project=project, judgments=votes, **empty))
    kept = list(project.fits.order_by("pk").values_list("judgments", flat=True))
    assert (len(kept), kept[0], kept[-10:]) == (20, 1, list(range(91, 101)))
    assert {votes // 20 for votes in kept} == set(range(6))


def test_llmfao_from_import_to_leaderboard_and_dpo(command, real_data, tmp_path):
    command("import", "llmfao", real_data / "preferences/llmfao/votes.jsonl.gz")
    summary = command("fit", "llmfao")
    assert (summary["judgments"], summary["comparisons"]) == (8931, 2139)
    best = [model["name"] for model in command("leaderboard", "llmfao", "--plain")["models"][:5]]
    assert best == ["GPT 4", "Platypus-2 Instruct (70B)", "command", "ReMM SLERP L2 13B", "LLaMA-2-Chat (70B)"]
    command("export", "llmfao", "--format", "dpo", "-o", tmp_path / "dpo.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "dpo.jsonl").read_bytes().splitlines()]
    assert all(pair["chosen"] != pair["rejected"] for pair in rows)
    distinct = {(pair["prompt"], frozenset((pair["chosen"], pair["rejected"]))) for pair in rows}
    # One pair's chosen response is empty.
    assert len(distinct) == len(rows) == summary["pairs"] - 1 > 800
