from datetime import timedelta

import pytest
from django.db.models import Q
from django.utils import timezone

from tiebreak.jobs import sweeping
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import cancel, enqueue
from tiebreak.jobs.registry import register
from tiebreak.jobs.running import claim, run
from tiebreak.jobs.sweeping import sweep
from tiebreak.projects.configuring import find_or_create_project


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
    monkeypatch.setattr(sweeping, "BATCH", 1)
    monkeypatch.setattr(sweeping, "send", lambda job, ahead: sent.append((job.kind, ahead)))
    sweeping.resend_overdue()
    assert sent == [first]
