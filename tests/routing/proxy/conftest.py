import pytest

from routing.proxy.models import LoggedRequest
from support.proxy import RunningProxy
from support.routing import PRICES, scored
from tiebreak.projects.configuration import configure
from tiebreak.projects.credentials import issue_token


@pytest.fixture(autouse=True)
def small_vectors(vector_size):
    vector_size(256)


@pytest.fixture
def models(transactional_db, endpoint):
    """Adds the endpoints dear, which is the default, and cheap."""
    for name in ("dear", "cheap"):
        endpoint(name, "--price-in", PRICES[name]["input"], "--price-out", PRICES[name]["output"])


@pytest.fixture
def proxy(models, project, monkeypatch):
    for quick in ("log.BATCH_SECONDS", "log.RETRY_SECONDS", "duels.STORE_SECONDS", "directory.SOONEST_SECONDS"):
        monkeypatch.setattr(f"routing.proxy.{quick}", 0.01)
    with RunningProxy(issue_token(project, "app", "service", actor="test")[1]) as running:
        yield running


@pytest.fixture
def set_up(project, proxy):
    """Changes the project's settings, and waits for the proxy to have read them."""

    def change(**settings):
        configure(project, settings, actor="test")
        proxy.catch_up()

    return change


@pytest.fixture
def router(proxy, project, command, jsonl):
    """Trains a version that sends the easy subjects to cheap and the hard ones to dear."""
    assert command("router", "retrain", project.slug, "--seed-rows", jsonl(scored(400)))["swapped"]
    proxy.catch_up()


@pytest.fixture
def logged(proxy):
    """Returns the logged requests, once all have been written."""

    def read():
        proxy.settle()
        return list(LoggedRequest.objects.order_by("created"))

    return read
