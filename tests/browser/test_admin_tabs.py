import pytest
from playwright.sync_api import expect

from tiebreak.projects.models import Project

pytestmark = pytest.mark.browser


def test_a_tab_keeps_its_project_when_another_tab_switches(new_page, sign_in, admin_user):
    for slug in ("first", "second"):
        Project.objects.create(slug=slug, name=slug.title())
    page = new_page()
    sign_in(page, admin_user.username)
    page.goto("/admin/?project=first")
    page.context.new_page().goto("/admin/?project=second")

    # A headless tab never loses the focus, so it is told that it has it back.
    with page.expect_response("**/admin/switch/*"):
        page.evaluate("dispatchEvent(new Event('focus'))")
    page.get_by_role("link", name="Members").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Members")
    expect(page.locator(".tb-switcher b")).to_have_text("First")
