import pytest
from playwright.sync_api import expect

from tiebreak.projects.tokens import issue_token

pytestmark = pytest.mark.browser


def test_a_request_can_be_tried_from_the_docs(new_page, project):
    page = new_page()
    page.goto("/api/v1/docs/")
    page.get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill(issue_token(project, "curator", "curator", actor="test")[1])
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()
    page.get_by_text("List the project that this token opens").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"slug": "study"')
