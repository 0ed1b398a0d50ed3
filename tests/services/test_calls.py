"""Generating and judging in real processes that are killed."""

from collections import Counter

import pytest

from services.sandbox import eventually, kill_family
from services.study import PROJECT, Client
from support.stand_in import StandIn

pytestmark = pytest.mark.service
PROMPTS, CONCURRENCY = 60, 4


def prepare(box, server):
    prompts = box.write("prompts.jsonl", [{"prompt": f"Question {number}?"} for number in range(PROMPTS)])
    settings = ("--url", server.url, "--concurrency", str(CONCURRENCY), "--max-tokens", "20")
    prices = ("--price-in", "0", "--price-out", "1000")
    endpoints = (["endpoint", "study", name, "--model", name, *settings, *prices] for name in ("new", "old"))
    return box.run_all(["import", "study", str(prompts)], *endpoints, ["token", "study", "ci", "--role", "curator"])[-1]


def repeats(server):
    return sum(times - 1 for times in Counter(map(str, server.bodies)).values())


def test_a_killed_command_resumes_and_pays_again_only_for_the_calls_under_way(host):
    box = host().migrated()
    with StandIn(delay=0.05) as server:
        prepare(box, server)
        for command, table, rows, at_once in (
            (("generate", "study", "--endpoint", "new", "old"), "annotations_response", 2 * PROMPTS, 2 * CONCURRENCY),
            (("judge", "study", "--endpoint", "old"), "annotations_judgment", PROMPTS, CONCURRENCY),
        ):
            server.requests.clear()
            process = box.start(*command)
            eventually(lambda: len(server.requests) >= 40)
            kill_family(process.pid)
            assert 0 < box.query(f"SELECT count(*) FROM {table}")[0][0] < rows
            box.run(*command)
            assert box.query(f"SELECT count(*) FROM {table}") == [(rows,)]
            assert len(server.requests) - repeats(server) == 2 * PROMPTS
            assert repeats(server) <= at_once
    assert box.query("SELECT count(*) FROM annotations_comparison") == [(PROMPTS,)]


@pytest.mark.parametrize("celery", [False, True])
def test_a_killed_job_resumes_by_itself_under_the_same_cap(postgres, redis_server, host, celery):
    box = host(postgres.migrated_database(), redis_server.url) if celery else host().migrated()
    with StandIn(delay=0.2) as server:
        token = prepare(box, server)["token"]
        served = box.serve()
        worker = box.start("worker", "--queue", "calls", "--concurrency", "1") if celery else served
        curator = Client(served, token)
        job = curator.ask("POST", f"{PROJECT}/generate/", json={"endpoints": ["new", "old"], "max_cost": 2.01})
        eventually(lambda: len(server.requests) >= 20)
        kill_family(box.pid_running(job["id"], worker))
        result = curator.result_of(job)
    assert (result["stopped"], box.state(job["id"])) == ("max_cost", ("succeeded", 2))
    assert 100 - 2 * CONCURRENCY <= len(server.requests) <= 100
