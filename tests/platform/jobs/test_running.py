from contextlib import suppress
from datetime import date

import numpy as np
import pytest
from django.db import OperationalError

from tiebreak.errors import BadInput
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import cancel, enqueue
from tiebreak.jobs.running import claim, put_back, run
from tiebreak.projects import audit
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
    monkeypatch.setattr("tiebreak.jobs.context.PROGRESS_SECONDS", 3600)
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
