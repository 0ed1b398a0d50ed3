import secrets

import pytest

from services.sandbox import Sandbox
from support.gateway import Gateway
from tiebreak_client import Client


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """`tiebreak serve` with its worker. `token` is a curator's of the project `study`, which is the manual's."""
    box = Sandbox(tmp_path_factory.mktemp("server")).migrated()
    box.env |= {"TIEBREAK_WEBHOOK_NETWORKS": "127.0.0.1", "PROBE_VECTOR_SIZE": "256"}
    token = box.run_all(["project", "study"], ["token", "study", "pipeline", "--role", "curator"])[1]["token"]
    served = box.serve()
    served.url, served.token = f"http://127.0.0.1:{served.port}", token
    yield served
    box.close()


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("tiebreak_client.connection.FIRST_PAUSE", 0.005)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def gateway(server):
    with Gateway(server.port) as gateway:
        yield gateway


@pytest.fixture
def started(server):
    """A new project's slug and token."""
    with Client(server.url, server.token) as client:
        return client.request("POST", "projects", {"slug": f"study-{secrets.token_hex(4)}"})


@pytest.fixture
def remote(gateway, started):
    """A new project, reached through the gateway."""
    with Client(gateway.url, started["token"]) as client:
        yield client.project(started["slug"])
