"""A pool of one connection, and a PostgreSQL that is frozen."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from services.sandbox import eventually
from services.study import PROJECT, Client

pytestmark = pytest.mark.service

# The manual's limit is 5 s more than `connect_timeout`, which is 3 s here. The rest is for a busy machine.
DEADLINE = 20
WAITS_FOR_A_LOCK = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'relation'"


def serve(box):
    token = box.run_all(["project", "study"], ["token", "study", "curator", "--role", "curator"])[1]["token"]
    server = box.serve()
    return lambda path: Client(server, token).send("GET", path)


def test_a_pool_of_one_starves_neither_the_heartbeat_nor_the_health_check(postgres, host):
    box = host(postgres.migrated_database())
    box.env["TIEBREAK_POOL_SIZE"] = "1"
    get = serve(box)
    (job,) = box.enqueue(("probe", {"name": "long", "gated": True}))
    box.await_attempt(job, 1)
    eventually(lambda: box.query("SELECT 1 FROM jobs_job WHERE heartbeat > started + interval '1 s'"), 30)

    with ThreadPoolExecutor() as threads, psycopg.connect(box.database_url) as holder:
        holder.execute("LOCK projects_token")
        slow = threads.submit(get, f"{PROJECT}/")
        eventually(lambda: box.query(WAITS_FOR_A_LOCK))
        eventually(lambda: get("/healthz").status_code == 200, 15)
    assert slow.result().status_code == 200
    box.open_gate("long")
    box.await_state(job, "succeeded", attempt=1)


def test_a_frozen_database_gives_503_in_time_while_slow_queries_and_commands_go_on(postgres, host):
    box = host(postgres.migrated_database() + "?connect_timeout=3")
    get = serve(box)
    with ThreadPoolExecutor(40) as threads:
        with psycopg.connect(box.database_url) as holder:
            holder.execute("LOCK projects_token")
            slow = threads.submit(get, f"{PROJECT}/")
            eventually(lambda: box.query(WAITS_FOR_A_LOCK))
            time.sleep(6)  # Longer than a frozen server is given.
        assert slow.result().status_code == 200

        with psycopg.connect(box.database_url) as holder:
            holder.execute("LOCK projects_token")
            under_way, backup = threads.submit(get, f"{PROJECT}/"), box.start("backup", "backup.zip")
            eventually(lambda: len(box.query(WAITS_FOR_A_LOCK)) == 2)
            # Leaves an idle connection in the pool.
            assert get("/join/unknown/").status_code == 403
            with postgres.frozen():
                end = time.monotonic() + DEADLINE
                # Many more than the server has threads, so that a wait for each would add up.
                paths = [f"{PROJECT}/", "/join/unknown/", "/healthz"] * 12
                requests = [under_way, *(threads.submit(get, path) for path in paths)]
                answers = [request.result(end - time.monotonic()) for request in requests]
    assert {answer.status_code for answer in answers} == {503}
    assert "Retry-After" in answers[1].headers
    assert "unavailable for now" in answers[2].text

    eventually(lambda: get(f"{PROJECT}/").status_code == get("/healthz").status_code == 200, 30)
    assert backup.wait(240) == 0
