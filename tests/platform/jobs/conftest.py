import pytest

from tiebreak.jobs import models, queue
from tiebreak.jobs.queue import enqueue
from tiebreak.jobs.worker import run


@pytest.fixture(autouse=True)
def only_test_kinds():
    """Hides the product's kinds, and registers `echo`, whose result is its arguments."""
    product = dict(models.KINDS)
    models.KINDS.clear()
    queue.register("echo", lambda context: context.arguments, label="Echo")
    yield
    models.KINDS.clear()
    models.KINDS.update(product)


@pytest.fixture
def ran(project):
    """Runs a function as a job, once, and returns the row."""

    def run_once(function):
        queue.register("work", function, label="Work")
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
