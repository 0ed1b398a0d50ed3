"""A pool of one connection, and a PostgreSQL that is frozen."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from services.sandbox import eventually
from services.study import PROJECT, Client

pytestmark = pytest.mark.service

WAITS_FOR_A_LOCK = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'relation'"


def serve(box):
    token = box.run_all(["project", "study"], ["token", "study", "curator", "--role", "curator"])[1]["token"]
    server = box.serve()
    return lambda path: Client(server, token).send("GET", path)


def test_a_pool_of_one_starves_neither_the_heartbeat_nor_the_health_check(postgres, host):
    box = host(postgres.new_database())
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
