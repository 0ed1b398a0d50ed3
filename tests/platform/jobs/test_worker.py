import re
from contextlib import suppress
from datetime import date, timedelta

import numpy as np
import pytest
from django.db import OperationalError, connection
from django.db.models import Q
from django.utils import timezone

from tiebreak.errors import BadInput, Conflict
from tiebreak.job_processes import sweep
from tiebreak.jobs import worker
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext, cancel, enqueue, register, retry
from tiebreak.jobs.worker import claim, execute, put_back, run, run_now
from tiebreak.progress import silent
from tiebreak.projects import audit
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.models import AuditEntry


def write(context):
    with context.commit():
        audit.record(context.project, "job", "wrote")
    return {}


def writes():
    return AuditEntry.objects.filter(actor="job").count()


def test_a_repeated_message_runs_nothing(ran):
    job = ran(write)
    run(job.pk)
    run(job.pk + 1)
    assert (job.status, job.attempt, job.percent, writes()) == ("succeeded", 1, 100, 1)


def test_bad_input_fails_at_once_with_its_report(ran):
    def refuse(context):
        raise BadInput("a.jsonl, line 3: no prompt", details={"read": 3})

    job = ran(refuse)
    assert (job.status, job.error, job.result, job.traceback) == (
        ("failed", "a.jsonl, line 3: no prompt", {"read": 3}, "")
    )


def test_a_fault_keeps_its_traceback(failed):
    assert (failed.status, failed.error) == ("failed", "RuntimeError: <b>out of luck</b>")
    assert "in fail" in failed.traceback


def test_a_database_hiccup_gets_another_attempt(ran):
    hiccups = [OperationalError("database is locked")]

    def work(context):
        if hiccups:
            raise hiccups.pop()
        return {}

    job = ran(work)
    assert job.status == "waiting"
    run(job.pk)
    job.refresh_from_db()
    assert (job.status, job.attempt, job.error, job.traceback) == ("succeeded", 2, "", "")


def test_what_a_job_reports_is_stored_alike_on_both_databases(ran):
    def work(context):
        context.progress(2**40, 2**41, "a\x00b")
        return {"k\x00": "\ud83d", "scores": np.array([1.5, np.nan]), "n": np.int64(2), "day": date(2024, 1, 2)}

    job = ran(work)
    assert job.result == {"k\ufffd": "\ufffd", "scores": [1.5, None], "n": 2, "day": "2024-01-02"}
    assert (job.done, job.message) == (2**40, "a\ufffdb")


def test_a_result_that_is_not_json_fails_the_job(ran):
    assert ran(lambda context: {"thing": object()}).error.startswith("TypeError")


def test_progress_is_throttled(project, django_assert_num_queries, monkeypatch):
    monkeypatch.setattr("tiebreak.jobs.queue.PROGRESS_SECONDS", 3600)
    context = JobContext(claim(enqueue("echo", project).pk))
    with django_assert_num_queries(1):
        for done in range(25, 100):
            context.progress(done, 100, "Reading")
    assert Job.objects.get().percent == 25


def test_cancelling_stops_a_job_that_catches_every_exception(ran):
    def work(context):
        cancel(Job.objects.get())
        with suppress(Exception):
            context.progress(1, 2, "Half way")
        return {}

    assert ran(work).status == "cancelled"


def test_a_cancelled_job_cannot_commit(ran):
    def work(context):
        cancel(Job.objects.get())
        return write(context)

    assert (ran(work).status, writes()) == ("cancelled", 0)


@pytest.mark.parametrize("ending", [write, lambda context: {"stale": True}, lambda context: 1 / 0])
def test_an_attempt_that_was_taken_over_changes_nothing(ran, ending):
    def work(context):
        put_back(Job.objects.get(), "Lost.")
        claim(context.job_id)
        return ending(context)

    job = ran(work)
    assert (job.status, job.attempt, job.result, writes()) == ("running", 2, None, 0)


def age(job, fields, **by):
    Job.objects.filter(pk=job.pk).update(**dict.fromkeys(fields.split(), timezone.now() - timedelta(**by)))


def fall_silent(job):
    age(job, "heartbeat", minutes=1)
    sweep()
    age(job, "run_after", seconds=1)
    job.refresh_from_db()
    return job.status


def test_a_job_that_keeps_losing_its_worker_fails_on_the_third_attempt(project):
    job = enqueue("echo", project)
    assert [fall_silent(claim(job.pk)) for _ in range(3)] == ["waiting", "waiting", "failed"]
    assert Job.objects.get().error == "The worker stopped before it finished (attempt 3)."


def test_a_job_with_a_recent_heartbeat_is_left_alone(project):
    age(claim(enqueue("echo", project).pk), "heartbeat", seconds=20)
    sweep()
    assert Job.objects.get().status == "running"


def test_a_lost_job_goes_back_even_if_the_same_one_is_waiting(project):
    lost = claim(enqueue("echo", project).pk)
    enqueue("echo", project)
    assert fall_silent(lost) == "waiting"


def test_a_lost_job_that_was_cancelled_stays_stopped(project):
    job = claim(enqueue("echo", project).pk)
    cancel(job)
    assert fall_silent(job) == "cancelled"


def test_a_killed_command_is_not_taken_over_by_a_worker(project):
    job = claim(enqueue("echo", project).pk)
    Job.objects.update(foreground=True)
    assert fall_silent(job) == "failed"


def test_a_periodic_job_runs_once_a_period_in_each_project(project):
    register("hourly", lambda context: {}, label="Hourly", every=timedelta(hours=1))
    other = find_or_create_project("other")
    sweep()
    for job in Job.objects.all():
        run(job.pk)
    sweep()
    assert (project.jobs.count(), other.jobs.count()) == (1, 1)
    age(project.jobs.get(), "created", minutes=61)
    sweep()
    assert (project.jobs.count(), other.jobs.count()) == (2, 1)


@pytest.mark.parametrize(("days", "kept"), [(29, [3, 2, 1, 0]), (31, [3, 0])])
def test_pruning_spares_recent_jobs_waiting_jobs_and_the_last_of_a_kind(project, days, kept):
    for number in range(4):
        job = enqueue("echo", project, {"number": number})
        if number:
            run(job.pk)
        age(job, "created run_after finished", days=days, seconds=-number)
    sweep()
    assert [job.arguments["number"] for job in Job.objects.all()] == kept


def test_a_periodic_job_passes_over_projects_that_have_no_use_for_it(project):
    register("hourly", lambda context: {}, label="Hourly", every=timedelta(hours=1), where=Q(slug="other"))
    other = find_or_create_project("other")
    sweep()
    assert (project.jobs.count(), other.jobs.count()) == (0, 1)


@pytest.mark.parametrize(("every", "first"), [(timedelta(hours=1), ("upkeep", True)), (None, ("echo", False))])
def test_an_overdue_periodic_job_is_sent_again_before_older_ones(project, monkeypatch, every, first):
    register("upkeep", dict, label="Upkeep", every=every)
    age(enqueue("echo", project), "run_after", minutes=2)
    age(enqueue("upkeep", project), "run_after", minutes=1)
    sent = []
    monkeypatch.setattr(worker, "BATCH", 1)
    monkeypatch.setattr(worker, "send", lambda job, ahead: sent.append((job.kind, ahead)))
    worker.resend_overdue()
    assert sent == [first]


def test_run_now_shows_every_step_and_leaves_a_record(project):
    def count(context):
        for done in range(1, 4):
            context.progress(done, 3, "Counting")
        return {"counted": 3}

    register("count", count, label="Count")
    steps = []
    assert run_now("count", project, progress=lambda *step: steps.append(step)) == {"counted": 3}
    assert steps == [(1, 3, "Counting"), (2, 3, "Counting"), (3, 3, "Counting")]
    job = Job.objects.get()
    assert (job.status, job.foreground, job.done, job.result) == ("succeeded", True, 3, {"counted": 3})


@pytest.mark.parametrize(
    ("error", "status"), [(BadInput("no"), "failed"), (KeyError("no"), "failed"), (KeyboardInterrupt(), "cancelled")]
)
def test_run_now_records_an_error_and_raises_it(project, error, status):
    def fail(context):
        raise error

    register("fail", fail, label="Fail")
    with pytest.raises(type(error)):
        run_now("fail", project, progress=silent)
    assert Job.objects.get().status == status
    with pytest.raises(Conflict, match="Run the command again"):
        retry(Job.objects.get())


def test_run_now_waits_for_a_worker_that_has_the_same_job(project):
    background = claim(enqueue("echo", project).pk)
    run_now("echo", project, progress=lambda *_: execute(background))
    later, earlier = Job.objects.all()
    assert earlier.finished < later.started


def test_run_now_says_how_long_it_will_wait_for_a_silent_worker(project):
    background, said = claim(enqueue("echo", project).pk), []

    def fall_silent(seconds):
        Job.objects.filter(pk=background.pk).update(heartbeat=timezone.now() - timedelta(seconds=seconds))

    fall_silent(15)
    run_now("echo", project, progress=lambda *step: (said.append(step[2]), fall_silent(60)))
    assert 15 <= int(re.search(r"(\d+) s if its process has died", said[0])[1]) <= 30


@pytest.mark.django_db(transaction=True)
def test_run_now_leaves_no_lock_behind(project, settings):
    def lose_a_deadlock(context):
        raise OperationalError("deadlock detected")

    register("unlucky", lose_a_deadlock, label="Unlucky")
    before = set(settings.TIEBREAK_HOME.glob("locks/*"))
    with pytest.raises(OperationalError):
        run_now("unlucky", project, progress=silent)
    assert set(settings.TIEBREAK_HOME.glob("locks/*")) == before
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database "
                "WHERE locktype = 'advisory' AND datname = current_database()"
            )
            assert cursor.fetchone() == (0,)
