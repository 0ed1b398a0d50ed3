"""PostgreSQL, Redis and real Celery workers. The database and the Redis server are the tests' own."""

import os
import shutil
import signal
import socket
import subprocess
import threading
import uuid
from urllib.parse import urlsplit

import psycopg
import pytest
import redis
from django.db import transaction

from services.sandbox import Sandbox, descendants, eventually, parents
from support.rows import row
from tiebreak.jobs import broker, registry
from tiebreak.jobs.queue import enqueue

pytestmark = pytest.mark.service


@pytest.fixture
def database_url():
    server = os.environ.get("TIEBREAK_TEST_POSTGRES", "postgres://127.0.0.1/postgres")
    name = f"tiebreak_celery_{uuid.uuid4().hex[:12]}"
    try:
        admin = psycopg.connect(server, autocommit=True, connect_timeout=5)
        admin.execute(f"CREATE DATABASE {name}")
    except psycopg.Error as error:
        pytest.skip(f"No PostgreSQL to make a database in; TIEBREAK_TEST_POSTGRES names one. {error}")
    with admin:
        yield urlsplit(server)._replace(path=f"/{name}").geturl()
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def redis_server(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            server.url = f"redis://127.0.0.1:{port}/0"
            yield server
        finally:
            server.kill()


@pytest.fixture
def sandbox(tmp_path, database_url, redis_server):
    box = Sandbox(tmp_path, database_url, redis_server.url)
    yield box
    box.close()


def test_imported_votes_are_fitted_by_a_celery_worker(sandbox, jsonl):
    votes = jsonl([row(number, winner="a", annotator="annotator-1") for number in range(5)])
    assert sandbox.start("import", "study", str(votes)).wait(90) == 0
    refits = "SELECT status, result FROM jobs_job WHERE kind = 'refit' AND NOT foreground"
    assert sandbox.query(refits) == [("waiting", None)]

    sandbox.start("worker", "--queue", "default", "--concurrency", "1")
    ((status, result),) = eventually(lambda: sandbox.query(f"{refits} AND finished IS NOT NULL"))
    assert (status, result["pairs_changed"]) == ("succeeded", 5)


def test_each_job_gives_exactly_one_result_whatever_happens_to_its_worker(sandbox, redis_server):
    (forgotten,) = sandbox.enqueue(("probe", {"name": "forgotten"}))
    client = redis.Redis.from_url(redis_server.url)
    assert client.llen("tiebreak:default") == 1
    client.flushall()

    worker = sandbox.start("worker", "--concurrency", "4")
    training, killed, frozen = sandbox.enqueue(
        ("probe-training", {"name": "training", "gated": True}),
        ("probe", {"name": "killed", "gated": True}),
        ("probe", {"name": "frozen", "gated": True}),
    )
    for job in (training, killed, frozen):
        sandbox.await_state(job, "running")
    sandbox.await_state(forgotten, "succeeded")

    sleeper = sandbox.pid_running(frozen, worker)
    os.kill(sandbox.pid_running(killed, worker), signal.SIGKILL)
    os.kill(sleeper, signal.SIGSTOP)
    try:
        for job in (killed, frozen):
            sandbox.await_state(job, "running", attempt=2)
        sandbox.open_gate("frozen")
    finally:
        os.kill(sleeper, signal.SIGCONT)
    sandbox.open_gate("killed")
    sandbox.open_gate("training")
    sandbox.await_state(killed, "succeeded", attempt=2)
    sandbox.await_state(frozen, "succeeded", attempt=2)
    sandbox.await_state(training, "succeeded", attempt=1)  # Its heartbeats kept it, though it ran longest.

    family = descendants(worker.pid)
    worker.terminate()
    assert worker.wait(60) == 0
    eventually(lambda: not family & parents().keys())
    assert sandbox.written() == ["forgotten", "frozen", "killed", "training"]


@pytest.mark.django_db(transaction=True)
def test_a_frozen_redis_neither_fails_nor_holds_up_a_request(project, settings, redis_server, monkeypatch):
    monkeypatch.setattr(registry, "KINDS", {})
    registry.register("probe", dict, label="Probe")
    settings.REDIS_URL = redis_server.url
    redis_server.send_signal(signal.SIGSTOP)

    with transaction.atomic():
        job = enqueue("probe", project)
        assert not any(thread.name.startswith("send-job") for thread in threading.enumerate())
    (sender,) = (thread for thread in threading.enumerate() if thread.name == f"send-job-{job.pk}")
    sender.join(30)
    assert not sender.is_alive()
    assert not broker.send(job)

    redis_server.send_signal(signal.SIGCONT)
    assert broker.send(job)
