import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from tiebreak.errors import Conflict
from tiebreak.jobs.models import KINDS
from tiebreak.jobs.queue import cancel, enqueue, register, retry
from tiebreak.jobs.worker import claim, execute, run
from tiebreak.projects import audit
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.models import AuditEntry


def on_own_connection(function, *arguments):
    try:
        return function(*arguments)
    finally:
        connection.close()


def test_the_same_request_coalesces_and_others_do_not(project):
    job = enqueue("echo", project, {"a": 1, "b": 2})
    assert enqueue("echo", project, {"b": 2, "a": 1}) == job
    assert enqueue("echo", project, {"a": 2, "b": 2}) != job
    assert enqueue("echo", find_or_create_project("other"), {"a": 1, "b": 2}) != job


def test_joining_a_waiting_job_writes_nothing(project, django_assert_max_num_queries):
    enqueue("echo", project, delay=5)
    with django_assert_max_num_queries(2) as queries:
        enqueue("echo", project, delay=5)
    assert all(query["sql"].startswith("SELECT") for query in queries)


def test_a_delay_is_shortened_but_never_extended(project):
    job = enqueue("echo", project, delay=60)
    assert claim(job.pk) is None
    assert enqueue("echo", project, delay=600).run_after == job.run_after
    assert enqueue("echo", project) == job
    assert claim(job.pk) == job


def test_a_request_during_a_run_queues_one_more_which_waits_its_turn(project):
    first = claim(enqueue("echo", project).pk)
    second = enqueue("echo", project)
    assert enqueue("echo", project) == second != first
    assert claim(second.pk) is None
    execute(first)
    assert claim(second.pk) == second


def test_an_unknown_or_doubled_kind_is_an_error(project):
    with pytest.raises(LookupError, match="'missing'"):
        enqueue("missing", project)
    with pytest.raises(ValueError, match="already registered"):
        register("echo", dict, label="Again")


@pytest.mark.django_db(transaction=True)
def test_a_job_does_not_start_before_the_write_that_joined_it_is_visible(project):
    register("count", lambda context: {"votes": AuditEntry.objects.filter(actor="voter").count()}, label="Count")
    job = enqueue("count", project)
    worker = threading.Thread(target=on_own_connection, args=[run, job.pk])
    with transaction.atomic():
        audit.record(project, "voter", "voted")
        assert enqueue("count", project) == job
        worker.start()
        worker.join(0.4)
    worker.join()
    job.refresh_from_db()
    assert job.result == {"votes": 1}


@pytest.mark.django_db(transaction=True)
def test_simultaneous_requests_make_one_job_and_simultaneous_claims_one_attempt(project):
    barrier = threading.Barrier(8)

    def together(function, *arguments):
        barrier.wait()
        return on_own_connection(function, *arguments)

    with ThreadPoolExecutor(8) as pool:
        (job,) = set(pool.map(lambda _: together(enqueue, "echo", project), range(8)))
        claims = list(pool.map(lambda _: together(claim, job.pk), range(8)))
    assert [attempt.attempt for attempt in claims if attempt] == [1]


def test_a_cancelled_job_never_starts_and_can_be_retried(project):
    job = enqueue("echo", project, {"n": 1})
    cancel(job)
    assert job.status == "cancelled"
    assert claim(job.pk) is None
    again = retry(job)
    assert retry(job) == again != job
    run(again.pk)
    again.refresh_from_db()
    assert again.result == {"n": 1}
    for change in (cancel, retry):
        with pytest.raises(Conflict):
            change(again)


def test_a_kind_that_rests_is_not_held_up_by_a_clock_that_was_set_back(project, monkeypatch):
    monkeypatch.setitem(KINDS, "echo", replace(KINDS["echo"], rest=timedelta(minutes=1)))
    job, earlier = enqueue("echo", project), timezone.now() - timedelta(hours=1)
    monkeypatch.setattr(timezone, "now", lambda: earlier)
    assert enqueue("echo", project).run_after == earlier
    assert claim(job.pk) == job


def test_a_kind_that_rests_does_so_only_when_it_was_asked_for_during_a_run(project, monkeypatch):
    monkeypatch.setitem(KINDS, "echo", replace(KINDS["echo"], rest=timedelta(minutes=1)))
    execute(claim(enqueue("echo", project).pk))
    running = claim(enqueue("echo", project).pk)
    following = enqueue("echo", project)
    execute(running)
    assert enqueue("echo", project) == following
    following.refresh_from_db()
    assert (following.run_after - timezone.now()).total_seconds() == pytest.approx(60, abs=20)
