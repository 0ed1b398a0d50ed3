import pytest
from playwright.sync_api import expect

from tiebreak.jobs.models import KINDS
from tiebreak.jobs.queue import JobContext, enqueue, register
from tiebreak.jobs.worker import claim, execute

pytestmark = pytest.mark.browser


@pytest.fixture
def job(project):
    register("echo", lambda context: context.arguments, label="Echo")
    yield enqueue("echo", project, {"answer": 42})
    del KINDS["echo"]


def test_the_pages_follow_a_job_by_themselves(new_page, signed_in, sign_in, job):
    signed_in("curator")
    sign_in(page := new_page(), "curator")
    page.goto("/admin/p/study/jobs/job/")
    page.locator(".action-select").check()

    attempt = claim(job.pk)
    JobContext(attempt).progress(1, 4, "Reading rows")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "25")
    expect(page.locator(".action-select")).to_be_checked()

    page.get_by_role("link", name=str(job)).click()
    expect(page.get_by_role("button", name="Cancel job")).to_be_visible()
    execute(attempt)
    expect(page.get_by_role("heading", name="Result")).to_be_visible()
    expect(page.get_by_role("button", name="Cancel job")).to_have_count(0)
