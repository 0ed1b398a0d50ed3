import random
import time
from datetime import timedelta
from itertools import combinations
from threading import Event

import pytest
from django.db import connection, transaction
from django.utils import timezone

from annotations.changes import REFIT
from annotations.leasing import annotator_for, lease_next
from annotations.voting import Vote, cast_vote
from learning import jobs
from learning.ranking import pacing, slices
from learning.ranking.models import Tally, current_fit
from support.crowd import at_once, new_annotator
from support.rows import row
from tiebreak.jobs.models import Job, Status
from tiebreak.jobs.queue import enqueue
from tiebreak.jobs.worker import run, run_now
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure
from tiebreak.projects.members import add_member

ROUTE = "/api/v1/projects/study/leaderboard/"


@pytest.fixture
def study(project, load, command, monkeypatch):
    """Fits a project that counts as large under some settings, and returns a way to vote in it."""

    def start(**settings):
        monkeypatch.setattr("annotations.totals.LARGE_PROJECT_ROWS", 10)
        configure(project, {"min_seconds": 0, "overlap": 5, "gold_rate": 0, **settings}, actor="test")
        chance, now = random.Random(0), timezone.now()
        load(
            row(number, model_a=f"m{a}", model_b=f"m{b}", annotator=f"annotator-{who}")
            | {"preference": max(-3, min(3, b - a + chance.randint(-2, 1))), "confidence": 0.8}
            | {"time": (now - timedelta(days=chance.uniform(1, 9))).isoformat()}
            for number, (a, b) in enumerate(list(combinations(range(4), 2)) * 8)
            for who in range(3)
        )
        command("fit", "study")
        Job.objects.all().delete()
        voter, last = annotator_for(add_member(project, "voter", "annotator", actor="test")), []

        def vote(preference, *, revise=False):
            if not revise:
                last[:] = [lease_next(voter)[0]]
            cast_vote(voter, last[0], Vote(-preference if last[0].flipped else preference))

        return vote

    return start


def update(project):
    return run_now(jobs.UPDATE, project, progress=silent)


def column(key):
    return {model["name"]: model[key] for model in Tally.objects.get().leaderboard["models"]}


@pytest.mark.parametrize("mode", ["online", "streaming"])
def test_updates_land_on_the_full_fit_when_trust_stands_still(study, project, command, mode):
    vote = study(update_mode=mode, half_life_days=2, trust_model=False)
    vote(3)
    command("fit", "study")
    before = column("score")
    vote(-3, revise=True)
    vote(3)
    vote(-1, revise=True)
    assert update(project) == {"added": 2}
    vote(2, revise=True)
    vote(-3, revise=True)
    for _ in range(6):
        vote(-3)
    assert (update(project), update(project)) == ({"added": 7}, {"added": 0})
    scores, votes = column("score"), column("votes")
    assert (Tally.objects.get().leaderboard["votes"], scores != pytest.approx(before, abs=0.05)) == (152, True)
    command("fit", "study")
    assert (scores, votes) == (pytest.approx(column("score"), abs=1e-4), column("votes"))


def test_updates_land_near_the_full_fit_at_the_last_trust(study, project, command):
    vote = study()
    vote(1)
    command("curate", "study", "voter", "--decision=weigh", "--weight", "0.5", "--reason", "A test")
    for _ in range(12):
        vote(3)
    update(project)
    scores = column("score")
    command("fit", "study")
    assert scores == pytest.approx(column("score"), abs=0.01)


@pytest.mark.parametrize(("trusted", "counted"), [(False, 0), (True, 1)])
def test_an_update_judges_a_quick_vote_as_a_refit_does(study, project, command, trusted, counted):
    vote = study(min_seconds=600)
    if trusted:
        command("curate", "study", "voter", "--decision", "trust", "--reason", "An expert")
        command("fit", "study")
    before = Tally.objects.get().leaderboard["votes"]
    vote(3)
    update(project)
    assert Tally.objects.get().leaderboard["votes"] == command("leaderboard", "study")["votes"] == before + counted


def owe(seconds):
    """Make the next refit that votes set off wait this long."""
    Tally.objects.update(rested=timezone.now() + pacing.CREDIT + timedelta(seconds=seconds))


def booked_in():
    return (Job.objects.get(kind=REFIT, status=Status.WAITING).run_after - timezone.now()).total_seconds()


@pytest.mark.parametrize("rows", [10, 20_000])
def test_a_refit_waits_for_its_rest_while_the_ranking_moves(study, project, command, monkeypatch, rows):
    vote = study()
    monkeypatch.setattr("annotations.totals.LARGE_PROJECT_ROWS", rows)
    owe(600)
    vote(1)
    assert Job.objects.get().kind == jobs.UPDATE
    assert (update(project), booked_in()) == ({"added": 1}, pytest.approx(600, abs=30))
    assert (Tally.objects.get().leaderboard["votes"], current_fit(project)) == (145, None)

    # Another refit has run meanwhile.
    Job.objects.filter(kind=REFIT).delete()
    owe(900)
    assert run_now(REFIT, project, jobs.PACED, progress=silent) == {"skipped": True}
    assert booked_in() == pytest.approx(900, abs=30)
    owe(0)
    assert run_now(REFIT, project, jobs.PACED, progress=silent)["judgments"] == 145


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite commits votes in the order of their keys.")
def test_a_refit_takes_in_a_vote_that_is_committed_after_a_later_one(transactional_db, project, load):
    load([row(1), row(2)])
    slow, quick, stored = new_annotator(project, "slow"), new_annotator(project, "quick"), Event()
    configure(project, {"overlap": 1, "max_overlap": 1, "gold_rate": 0}, actor="test")
    tasks = {one: lease_next(one)[0] for one in (slow, quick)}
    enqueue(jobs.UPDATE, project)

    def vote():
        with transaction.atomic():
            cast_vote(slow, tasks[slow], Vote(1))
            stored.set()
            time.sleep(2)

    def refit():
        stored.wait(30)
        cast_vote(quick, tasks[quick], Vote(1))
        return run_now(REFIT, project, progress=silent)["judgments"]

    assert at_once(lambda work: work(), [vote, refit])[1] == 2


def test_a_rested_small_project_and_a_command_refit_at_once(study, project, command, monkeypatch):
    vote = study()
    monkeypatch.setattr("annotations.totals.LARGE_PROJECT_ROWS", 20_000)
    owe(0)
    vote(1)
    assert update(project)["judgments"] == 145
    owe(600)
    vote(1)
    assert command("fit", "study")["judgments"] == 146


@pytest.mark.parametrize(("work", "share"), [(0.2, 1 / 51), (5, 1 / 51), (30, 1 / 21), (300, 1 / 11)])
def test_endless_votes_give_refits_a_bounded_share_of_the_time(study, project, monkeypatch, work, share):
    study()
    now = start = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    for _ in range(1000):
        now += timedelta(seconds=pacing.seconds_to_wait(pacing.rested(project)) + work)
        Tally.objects.update(rested=pacing.rested_after(project, timedelta(seconds=work)))
    assert 1000 * work / (now - start).total_seconds() == pytest.approx(share, rel=0.15)


def test_a_night_asleep_during_a_refit_is_not_work(study, project, monkeypatch):
    study()
    morning = timezone.now() + timedelta(hours=8)
    monkeypatch.setattr(jobs, "follow_focus", lambda job: monkeypatch.setattr(timezone, "now", lambda: morning))
    run_now(REFIT, project, progress=silent)
    assert morning <= pacing.rested(project) <= morning + pacing.LONG_REST


@pytest.mark.parametrize("mode", ["online", "mini-batch"])
def test_pools_that_ran_dry_are_drawn_from_without_a_wait(project, load, command, mode):
    configure(project, {"overlap": 1, "max_overlap": 1, "gold_rate": 0, "update_mode": mode}, actor="test")
    load([{"prompt": "Sides?", "responses": [{"model": f"m{one}", "text": f"{one} sides"} for one in range(6)]}])
    command("fit", "study")
    voter = annotator_for(add_member(project, "voter", "annotator", actor="test"))
    owe(600)
    while task := lease_next(voter)[0]:
        cast_vote(voter, task, Vote(1))
    update(project)
    assert lease_next(voter)[0] is not None
    assert "judgments" not in update(project)


def test_a_large_projects_dry_pools_book_a_refit_before_the_batch_is_full(study, project, monkeypatch):
    study(update_mode="mini-batch", batch_votes=3)(1)
    monkeypatch.setattr(jobs, "pools_ran_dry", lambda project: True)
    assert update(project) == {"added": 1}
    assert Job.objects.filter(kind=REFIT, status=Status.WAITING, arguments=jobs.PACED).exists()


def test_a_mini_batch_waits_until_it_is_full(study, project):
    vote, results = study(update_mode="mini-batch", batch_votes=3), []
    for _ in range(4):
        vote(1)
        results.append(update(project))
    assert results == [{"waiting": 1}, {"waiting": 2}, {"added": 3}, {"waiting": 1}]


@pytest.mark.parametrize(("minutes", "booked"), [(0, []), (90, [(REFIT, 90)])])
def test_a_full_batch_keeps_to_its_schedule(study, command, minutes, booked):
    study(update_mode="full-batch", refit_minutes=minutes)(1)
    assert [
        (job.kind, round((job.run_after - job.created) / timedelta(minutes=1))) for job in Job.objects.all()
    ] == booked
    assert command("leaderboard", "study")["votes"] == 145


def test_in_streaming_mode_a_vote_halves_in_one_half_life(project, load, command):
    load([row(winner="a", count=4, time="2020-01-01T00:00Z"), row(winner="b", time="2020-01-21T00:00Z")])
    assert command("leaderboard", "study")["models"][0]["score"] > 0.5
    configure(project, {"update_mode": "streaming", "half_life_days": 10}, actor="test")
    assert command("leaderboard", "study")["models"][0]["score"] == 0


def test_polling_a_large_project_never_reads_its_votes(study, project, api, command, signed_in, monkeypatch):
    vote, service = study(), api("service")
    vote(1)
    update(project)
    query = {"a": "m0", "b": "m3"}
    with monkeypatch.context() as patch:
        patch.setattr(slices, "load_votes", None)
        board = service.get(ROUTE).json()
        assert (board["votes"], board["stale"]) == (145, True)
        first, second = service.get(ROUTE, query), service.get(ROUTE, query)
        assert (first.status_code, first.json()["id"]) == (202, second.json()["id"])
        assert service.get(ROUTE, {"a": "m0", "b": "m9"}).status_code == 400
        assert "Working out" in signed_in("curator").get("/admin/p/study/leaderboard/?style_control=on").text
    run(first.json()["id"])
    assert (
        service.get(ROUTE, query).json()["matchup"]
        == command("leaderboard", "study", "--versus", "m0", "m3")["matchup"]
    )
    command("fit", "study")
    assert service.get(ROUTE, query).status_code == 202
    assert Job.objects.filter(status=Status.FAILED).count() == 0


def test_a_refusal_that_took_a_job_to_find_is_remembered(study, load, command, api):
    study()
    load([row(99, winner="a", category="code")])
    command("fit", "study")
    service, query = api("service"), {"a": "m0", "b": "m3", "category": "code"}
    run(service.get(ROUTE, query).json()["id"])
    assert service.get(ROUTE, query).status_code == 400
