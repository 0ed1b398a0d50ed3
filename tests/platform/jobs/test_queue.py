import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from tiebreak.errors import BadInput, Conflict
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import cancel, enqueue, retry, run_now
from tiebreak.jobs.registry import register
from tiebreak.jobs.running import claim, execute, run
from tiebreak.progress import silent
from tiebreak.projects import audit
from tiebreak.projects.configuring import find_or_create_project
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
