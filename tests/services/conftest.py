import shutil

import pytest

from services.sandbox import Sandbox
from services.servers import Postgres, Redis, postgres_programs


@pytest.fixture
def postgres():
    if not postgres_programs():
        pytest.skip("PostgreSQL's server is not installed.")
    server = Postgres()
    yield server
    server.close()


@pytest.fixture
def redis_server(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed.")
    server = Redis(tmp_path)
    yield server
    server.kill()


@pytest.fixture
def host(tmp_path):
    """Makes a sandbox with a home folder of its own. Ask for it after the servers, so that it stops before them."""
    boxes = []

    def make(database_url="", redis_url=""):
        (home := tmp_path / f"home-{len(boxes)}").mkdir()
        boxes.append(Sandbox(home, database_url, redis_url))
        boxes[-1].env["PROBE_VECTOR_SIZE"] = "96"  # Training takes time by the cube of the size.
        return boxes[-1]

    yield make
    for box in boxes:
        box.close()
