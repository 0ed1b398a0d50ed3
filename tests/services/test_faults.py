"""Processes are killed, frozen and starved of space while simulated voters vote. See `Crowd.working`."""

import os
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager, suppress

import pytest

from services.sandbox import Sandbox, descendants, eventually, kill_family, parents
from services.study import PROJECT, Client, Crowd, prepare

pytestmark = [pytest.mark.service, pytest.mark.skipif(sys.platform != "linux", reason="It uses Linux's prlimit.")]


def kill_the_web_server(box, server, crowd):
    kill_family(box.child_of(server, "web"))
    crowd.goes_on()


def kill_a_training_as_it_swaps(box, crowd):
    box.open_gate("die-in-swap")
    with crowd.undisturbed():
        job = crowd.curator.ask("POST", f"{PROJECT}/router/retrain/", json={})
        box.await_attempt(job["id"], 2)
        assert crowd.curator.route()["version"] == 1
        box.open_gate("train-again")
        assert crowd.curator.result_of(job)["swapped"]
    assert {*crowd.versions} == {1, 2}
    assert box.query("SELECT decision FROM versions_gatedecision") == [("swap",), ("swap",)]


def start_probe(box, name):
    (job,) = box.enqueue(("probe", {"name": name, "gated": True}))
    box.await_attempt(job, 1)
    return job


def finish_probe(box, job, name):
    box.open_gate(name)
    eventually(lambda: box.state(job)[0] == "succeeded")


def refusal(box, *arguments):
    command = box.start(*arguments)
    assert command.wait(240) == 1
    assert "Traceback" not in command.output()
    return command.output()


@contextmanager
def files_limited_to(size, process):
    """To the processes it is a full disk: a write past `size` fails."""
    import resource

    def limit(soft):
        done = set()
        # Again, for those that were started meanwhile.
        while pids := {process.pid, *descendants(process.pid)} - done:
            for pid in pids:
                with suppress(ProcessLookupError):
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, (soft, hard))
            done |= pids

    usual, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    limit(size)
    try:
        yield
    finally:
        if process.poll() is None:
            limit(usual)


@contextmanager
def disk_full_for(box, server, size=2**18):
    """Also uses up the room in SQLite's log, where a job could write and then fail to record that it had."""
    with closing(sqlite3.connect(box.home / "tiebreak.sqlite3", timeout=20)) as reader:
        # While it reads, the log cannot go back to its start.
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM jobs_job").fetchall()
        box.query(f"CREATE TABLE padding AS SELECT randomblob({size})")
        box.query("DROP TABLE padding")
        with files_limited_to(size, server):
            yield


def test_one_machine_outlasts_killed_processes_and_a_full_disk(host):
    box = host().migrated()
    tokens = prepare(box)
    box.env["PYTHONDONTWRITEBYTECODE"] = "1"  # The limit on files could leave half of one.
    server = box.serve()
    with Crowd(server, tokens).working(box) as crowd:
        job = start_probe(box, "killed")
        kill_the_web_server(box, server, crowd)
        with crowd.undisturbed():
            kill_family(box.child_of(server, "jobs"))
            box.await_attempt(job, 2)
            finish_probe(box, job, "killed")
        kill_a_training_as_it_swaps(box, crowd)

        job = start_probe(box, "starved")
        with disk_full_for(box, server):
            crowd.is_turned_away()
            box.open_gate("starved")
            backup = box.start("backup", "backup.zip")
            with files_limited_to(2**15, backup):
                assert backup.wait(240) == 1
            assert backup.output().endswith("no backup was written: File too large\n")
            assert not list(box.home.glob("*backup*"))
        finish_probe(box, job, "starved")
    assert box.written() == ["killed", "starved"]
    assert box.query("PRAGMA integrity_check") == [("ok",)]


def test_production_outlasts_faults_of_redis_celery_workers_the_database_and_the_web_server(
    postgres, redis_server, host
):
    box = host(postgres.migrated_database(), redis_server.url)
    tokens = prepare(box)
    (forgotten,) = box.enqueue(("probe", {"name": "forgotten"}))
    assert redis_server.client.keys("tiebreak:default*")
    redis_server.client.flushall()
    worker, server = box.start("worker", "--concurrency", "3"), box.serve()
    with Crowd(server, tokens).working(box) as crowd:
        with crowd.undisturbed():
            finish_probe(box, forgotten, "forgotten")
            freeze_and_kill_redis(box, redis_server, crowd)
            kill_and_freeze_celery_workers(box, worker, crowd)
        kill_the_database(box, postgres, server, crowd)
        kill_the_web_server(box, server, crowd)

    family = descendants(worker.pid)
    worker.terminate()
    assert worker.wait(60) == 0
    eventually(lambda: not family & parents().keys())
    assert box.written() == ["cut off", "forgotten", "killed", "unsent"]


def freeze_and_kill_redis(box, redis_server, crowd):
    redis_server.process.send_signal(signal.SIGSTOP)
    (unsent,) = box.enqueue(("probe", {"name": "unsent"}))
    crowd.goes_on()
    redis_server.process.send_signal(signal.SIGCONT)
    redis_server.client.flushall()
    finish_probe(box, unsent, "unsent")
    redis_server.kill()
    crowd.goes_on()
    redis_server.start()


def kill_and_freeze_celery_workers(box, worker, crowd):
    killed = start_probe(box, "killed")
    kill_family(parents()[box.pid_running(killed, worker)])
    kill_a_training_as_it_swaps(box, crowd)
    box.await_attempt(killed, 2)

    sleeper = box.pid_running(killed, worker)
    os.kill(sleeper, signal.SIGSTOP)
    try:
        box.await_attempt(killed, 3)
        box.open_gate("killed")
    finally:
        os.kill(sleeper, signal.SIGCONT)
    finish_probe(box, killed, "killed")


def kill_the_database(box, postgres, server, crowd):
    job = start_probe(box, "cut off")
    postgres.kill()
    crowd.is_turned_away()
    assert Client(server).send("GET", "/healthz").status_code == 503
    for command in (["leaderboard", "study"], ["migrate"]):
        assert "Connection refused" in refusal(box, *command)
    # It has to start without the database.
    kill_family(box.child_of(server, "web"))
    crowd.is_turned_away()
    postgres.start()
    crowd.goes_on()
    finish_probe(box, job, "cut off")


RUN_GATED = """
import django
django.setup()
from datetime import timedelta
from tiebreak.jobs import worker
from tiebreak.projects.configuration import find_project
worker.LOST_AFTER = timedelta(hours=1)
worker.run_now("probe", find_project("study"), {"name": "gate", "gated": True}, progress=print)
"""


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_command_waits_for_a_living_one_and_goes_on_at_once_when_that_is_killed(database, request, tmp_path):
    if database == "postgres":
        box = Sandbox(tmp_path, request.getfixturevalue("postgres").migrated_database())
    else:
        box = Sandbox(tmp_path).migrated()
    box.run("project", "study")
    (tmp_path / "gated.py").write_text(RUN_GATED)
    box.env["PYTHONUNBUFFERED"] = "1"
    jobs = "SELECT status FROM jobs_job ORDER BY id"
    with closing(box):
        first = box.start(program="gated")
        eventually(lambda: box.query(jobs))
        second = box.start(program="gated")
        eventually(lambda: second.output().count("Waiting for the same job") > 2)
        assert box.query(jobs) == [("running",)]
        first.kill()
        first.wait()
        box.open_gate("gate")
        assert second.wait(30) == 0
    assert box.query(jobs) == [("failed",), ("succeeded",)]
