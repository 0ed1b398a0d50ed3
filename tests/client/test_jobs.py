"""The client against a server in this process, where a test decides when a job runs."""

import pytest

from annotations.exports.files import Export
from support.two_models import duels
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run
from tiebreak.projects.credentials import issue_token
from tiebreak_client import Client, IncompleteDownload, JobFailed, JobTimeout

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def as_role(live_server, project):
    clients = []

    def connect(role):
        clients.append(Client(live_server.url, issue_token(project, role, role, actor="test")[1]))
        return clients[-1].project("study")

    yield connect
    for client in clients:
        client.close()


def work(job):
    if job.active:
        run(job.id)


def test_a_job_outlasts_the_wait_and_can_be_waited_for_again_or_cancelled(as_role):
    curator, jobs, seen = as_role("curator"), [], []
    for _ in range(2):
        with pytest.raises(JobTimeout, match=r"still waiting after 0\.3 s\. Is a worker running") as raised:
            curator.import_rows(duels(wins=2), timeout=0.3, progress=seen.append)
        jobs.append(raised.value.job)
    # Polls that find nothing new are not reported.
    assert seen == jobs
    assert curator.wait(jobs[0].id, progress=work).result["added"] == 2
    curator.cancel(jobs[1])
    with pytest.raises(JobFailed, match="was cancelled"):
        curator.wait(jobs[1])


@pytest.mark.parametrize("role", ["curator", "viewer", "service"])
def test_a_large_projects_results_are_waited_for(as_role, load, command, monkeypatch, role):
    load(duels(wins=30, losses=2, category="code"))
    command("fit", "study")
    monkeypatch.setattr("annotations.totals.LARGE_PROJECT_ROWS", 1)
    reader, seen = as_role(role), []

    def progress(job):
        seen.append(job.id)
        work(job)

    assert reader.compare("new", "old", progress=progress).verdict == "better"
    assert reader.leaderboard(by="category", progress=progress).slices[0].models[0].name == "new"
    assert len(set(seen)) == 2


@pytest.mark.parametrize(("role", "message"), [("curator", "Out of memory"), ("viewer", "5 jobs in a row")])
def test_a_report_whose_job_fails_is_not_asked_for_for_ever(as_role, load, monkeypatch, role, message):
    load(duels(wins=3))
    monkeypatch.setattr("annotations.totals.LARGE_PROJECT_ROWS", 1)

    def fail(job):
        Job.objects.filter(pk=job.id).update(status="failed", error="Out of memory.")

    with pytest.raises(JobFailed, match=message):
        as_role(role).compare("new", "old", progress=fail)


def test_an_export_that_fails_on_the_server_half_way_yields_nothing(as_role, load, monkeypatch):
    load(duels(wins=3))
    blocks, rows = Export._blocks, []

    def all_but_the_last(*arguments):
        yield from list(blocks(*arguments))[:-1]
        raise OSError("The disk failed.")

    monkeypatch.setattr(Export, "_blocks", all_but_the_last)
    with pytest.raises(IncompleteDownload):
        rows.extend(as_role("curator").export("dpo"))
    assert rows == []
