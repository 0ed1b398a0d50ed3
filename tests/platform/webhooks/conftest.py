"""No test here looks a name up, and none can connect to anything but its own receiver."""

import socket
from types import SimpleNamespace

import pytest

from support.receiver import Receiver
from tiebreak import http
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent
from tiebreak.webhooks.jobs import DELIVER
from tiebreak.webhooks.subscriptions import add_webhook


@pytest.fixture(autouse=True)
def network(monkeypatch):
    """`names` is the resolver's table, and `dialled` what was asked for. Only what is in `open` gets a connection."""
    mock = SimpleNamespace(names={"receiver.test": ["127.0.0.1"]}, dialled=[], open=set())
    real_connect = socket.create_connection

    def resolve(host):
        if host in mock.names:
            return mock.names[host]
        # Parses a written address as the system does, and asks nobody.
        return [found[4][0] for found in socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)]

    def connect(address, *arguments, **options):
        mock.dialled.append(address)
        if address not in mock.open:
            raise ConnectionRefusedError(111, "Connection refused")
        return real_connect(address, *arguments, **options)

    monkeypatch.setattr(http, "resolve", resolve)
    monkeypatch.setattr(socket, "create_connection", connect)
    return mock


@pytest.fixture
def receiver(network, settings):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["127.0.0.0/8"]
    with Receiver() as server:
        network.open.add(("127.0.0.1", server.port))
        server.url = f"http://receiver.test:{server.port}/hook?key=1"
        yield server


@pytest.fixture
def webhook(project, receiver):
    return add_webhook(project, receiver.url, actor="test")


@pytest.fixture
def deliver(project):
    return lambda: run_now(DELIVER, project, progress=silent)
