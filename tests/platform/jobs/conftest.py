import pytest

from tiebreak.jobs import registry
from tiebreak.jobs.queue import enqueue
from tiebreak.jobs.running import run


@pytest.fixture(autouse=True)
def only_test_kinds():
    """Hides the product's kinds, and registers `echo`, whose result is its arguments."""
    product = dict(registry.KINDS)
    registry.KINDS.clear()
    registry.register("echo", lambda context: context.arguments, label="Echo")
    yield
    registry.KINDS.clear()
    registry.KINDS.update(product)


@pytest.fixture
def ran(project):
    """Runs a function as a job, once, and returns the row."""

    def run_once(function):
        registry.register("work", function, label="Work")
        job = enqueue("work", project)
        run(job.pk)
        job.refresh_from_db()
        return job

    return run_once


@pytest.fixture
def failed(ran):
    def fail(context):
        raise RuntimeError("<b>out of luck</b>")

    return ran(fail)
