"""PostgreSQL, Redis and real Celery workers, all the tests' own. test_faults.py harms them."""

import json
import signal
import threading
from dataclasses import replace

import pytest
from django.db import transaction

from annotations.changes import REFIT
from services.sandbox import eventually, kill_family
from services.study import PROJECT, SETTINGS, Client
from support.routing import PRICES, scored
from support.rows import row
from tiebreak.jobs import queue
from tiebreak.jobs.models import KINDS
from tiebreak.jobs.queue import enqueue

pytestmark = pytest.mark.service


def test_a_web_server_and_two_workers_that_share_no_folder_complete_jobs_between_them(postgres, redis_server, host):
    database = postgres.migrated_database()
    web, fitter, trainer = hosts = [host(database, redis_server.url) for _ in range(3)]
    token = web.run_all(["project", "study", *SETTINGS], ["token", "study", "curator", "--role", "curator"])[1]["token"]
    fitter.start("worker", "--queue", "default", "--concurrency", "1")
    trainer.start("worker", "--queue", "training")
    curator = Client(web.serve(), token)

    def upload(rows, **options):
        file = "".join(json.dumps(one) + "\n" for one in rows)
        return curator.ask("POST", f"{PROJECT}/imports/", data=options, files={"file": ("rows.jsonl", file)})

    # Long enough to be stored in two chunks.
    votes = [row(number, winner="a", annotator="simulated", prompt=f"{number}" * 250_000) for number in range(5)]
    imports = upload([*votes, row(5, preference=9)], skip_bad=True), upload(scored(200), kind="scores")
    report, _ = map(curator.result_of, imports)
    assert (report["added"], report["rejected_count"]) == (5, 1)
    assert curator.ask("GET", f"{PROJECT}/rejects/{report['rejects_file']}/")["preference"] == 9

    (refit,) = eventually(lambda: curator.ask("GET", f"{PROJECT}/jobs/?kind=refit")["results"][-1:])
    curator.ask("POST", f"{PROJECT}/router/prices/", json=PRICES)
    training = curator.ask("POST", f"{PROJECT}/router/retrain/", json={})
    assert curator.result_of(refit)["pairs_changed"] == 5
    assert curator.result_of(training)["swapped"]
    assert curator.route()["model"] == "dear"
    # An upload does not wait behind a training.
    assert web.query("SELECT DISTINCT queue FROM jobs_job WHERE kind = 'import'") == [("default",)]
    assert web.query("SELECT name FROM files_storedfile") == [(f"uploads/rejects-1-{report['rejects_file']}",)]
    assert not any((box.home / "files").exists() for box in hosts)


def test_lost_and_periodic_jobs_pass_a_backlog_under_the_manuals_celery_commands(postgres, redis_server, host):
    box = host(postgres.migrated_database(), redis_server.url)
    box.env["PROBE_PERIODIC"] = "1"
    names = ["lost", "busy", "backlog-1", "backlog-2"]
    lost, busy, *backlog = box.enqueue(*(("probe", {"name": name, "gated": True}) for name in names))
    # In that order, whichever thread reached Redis first.
    redis_server.client.flushall()
    box.start("-A", "tiebreak.celery", "beat", program="celery")
    worker = box.start("-A", "tiebreak.celery", "worker", "-Q", "default", "--concurrency", "1", program="celery")
    try:
        eventually(lambda: box.state(lost) == ("running", 1), 60)
        kill_family(box.pid_running(lost, worker))
        box.open_gate("lost")
        eventually(lambda: box.state(busy) == ("running", 1), 60)
        # The only process is taken, so no worker can have swept.
        eventually(lambda: box.state(lost) == ("waiting", 1), 60)
        box.query("DELETE FROM jobs_job WHERE kind = 'probe-periodic' RETURNING id")
        periodic = "SELECT id FROM jobs_job WHERE kind = 'probe-periodic' AND resent IS NOT NULL"
        ((periodic,),) = eventually(lambda: box.query(periodic), 60)
        box.open_gate("busy")
        eventually(lambda: [box.state(lost), box.state(periodic)] == [("succeeded", 2), ("succeeded", 1)], 60)
        assert {box.state(job)[0] for job in backlog} <= {"waiting", "running"}
    finally:
        for name in names:
            box.open_gate(name)


@pytest.mark.django_db(transaction=True)
def test_a_frozen_redis_neither_fails_nor_holds_up_a_request(project, settings, redis_server, monkeypatch):
    monkeypatch.setitem(KINDS, "probe", replace(KINDS[REFIT], name="probe"))
    settings.REDIS_URL = redis_server.url
    redis_server.process.send_signal(signal.SIGSTOP)

    with transaction.atomic():
        job = enqueue("probe", project)
        assert not any(thread.name.startswith("send-job") for thread in threading.enumerate())
    (sender,) = (thread for thread in threading.enumerate() if thread.name == f"send-job-{job.pk}")
    sender.join(30)
    assert not sender.is_alive()
    assert not queue.send(job)

    redis_server.process.send_signal(signal.SIGCONT)
    assert queue.send(job)
