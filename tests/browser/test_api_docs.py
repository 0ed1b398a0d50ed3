import pytest
from playwright.sync_api import expect

from annotations.models import Comparison
from support.rows import row
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run
from tiebreak.projects.credentials import issue_token

pytestmark = pytest.mark.browser


@pytest.fixture
def docs(new_page, project):
    """The docs page, with a curator's token."""
    page = new_page()
    # With this many routes, Swagger UI draws only those in view.
    page.set_viewport_size({"width": 1200, "height": 14000})
    page.goto("/api/v1/docs/")
    page.get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill(issue_token(project, "curator", "curator", actor="test")[1])
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()
    return page


def test_a_request_can_be_tried_from_the_docs_and_prefilled_bodies_work_as_they_stand(docs):
    docs.get_by_text("List the project that this token opens").click()
    docs.get_by_role("button", name="Try it out").click()
    docs.get_by_role("button", name="Execute").click()
    expect(docs.locator(".live-responses-table")).to_contain_text('"slug": "study"')
    for summary, status in (
        ("Import a file or rows", "202"),
        ("Issue a token", "201"),
        ("Send one thumb, or a batch", "201"),
    ):
        docs.locator(".opblock.is-open .opblock-summary-description").click()
        expect(docs.locator(".live-responses-table")).to_have_count(0)
        docs.get_by_text(summary).click()
        docs.get_by_role("button", name="Try it out").click()
        docs.get_by_placeholder("slug").fill("study")
        docs.get_by_role("button", name="Execute").click()
        expect(docs.locator(".live-responses-table tbody .response-col_status")).to_have_text(status)


def test_a_file_can_be_imported_from_the_docs(docs, jsonl):
    docs.get_by_text("Import a file or rows").click()
    docs.get_by_role("button", name="Try it out").click()
    docs.get_by_placeholder("slug").fill("study")
    docs.get_by_label("Request content type").select_option("multipart/form-data")
    docs.locator("input[type=file]").set_input_files(jsonl([row(0), row(1)]))
    docs.get_by_role("button", name="Execute").click()
    expect(docs.locator(".live-responses-table tbody .response-col_status")).to_have_text("202")
    run(Job.objects.get().pk)
    assert Comparison.objects.count() == 2
