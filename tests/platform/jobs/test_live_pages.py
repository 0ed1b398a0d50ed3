import pytest
from playwright.sync_api import expect

from browser.conftest import browser, new_page  # noqa: F401
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.jobs.worker import claim, execute

pytestmark = pytest.mark.browser


def test_the_pages_follow_a_job_by_themselves(new_page, live_server, signed_in, project):  # noqa: F811
    job = enqueue("echo", project, {"answer": 42})
    session = {"name": "sessionid", "value": signed_in("curator").cookies["sessionid"].value, "url": live_server.url}
    page = new_page()
    page.context.add_cookies([session])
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
