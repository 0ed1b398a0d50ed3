import pytest
from playwright.sync_api import expect

from support.rows import row
from tiebreak.projects.models import Project

pytestmark = pytest.mark.browser


def test_a_tab_keeps_its_project_whatever_another_tab_does(new_page, sign_in, admin_user, jsonl):
    for slug in ("first", "second"):
        Project.objects.create(slug=slug, name=slug.title())
    page = new_page()
    sign_in(page, admin_user.username)
    page.goto("/admin/")
    page.get_by_role("link", name="First").click()
    page.get_by_role("link", name="Access").click()
    page.locator(".tb-switcher summary").click()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Second").click(button="middle")
    expect(opened.value.locator(".tb-switcher b")).to_have_text("Second")
    expect(opened.value.get_by_role("heading", level=1)).to_have_text("Members")

    page.reload()
    expect(page.locator(".tb-switcher b")).to_have_text("First")
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="Import a file").click()
    page.locator("input[type=file]").set_input_files(jsonl([row()]))
    page.locator("form.tb-form button.tb-primary").click()
    page.wait_for_url("**/admin/p/first/import/*/**")
    page.go_back()
    expect(page.locator(".tb-switcher b")).to_have_text("First")

    colleague = new_page()
    sign_in(colleague, admin_user.username)
    colleague.goto(opened.value.url)
    expect(colleague.locator(".tb-switcher b")).to_have_text("Second")
