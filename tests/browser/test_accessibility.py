import pytest
from playwright.sync_api import expect

from tiebreak.projects.invites import create_invite

pytestmark = pytest.mark.browser


@pytest.mark.parametrize(("scheme", "phone"), [("light", False), ("dark", True)])
def test_every_page_passes_axe_and_fits(new_page, project, load, rich_row, press, serious_violations, scheme, phone):
    project.name = "A study with a name that is much too long for the header of a phone"
    project.guidelines = "# What counts\nPrefer the **correct** answer."
    project.save()
    load([rich_row])
    page = new_page(phone=phone, color_scheme=scheme)

    def check():
        assert serious_violations(page) == [], page.url
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url

    for path in ("/login/", "/join/unknown/", "/nowhere/", f"/join/{create_invite(project, actor='test')[1]}/"):
        page.goto(path)
        check()
    page.get_by_label("Name").fill("annotator-1")
    page.get_by_label("Password").fill("short")
    page.get_by_role("button", name="Join").click()
    expect(page.get_by_text("too short")).to_be_visible()
    check()
    page.get_by_label("Password").fill("a long quiet phrase")
    page.get_by_role("button", name="Join").click()
    page.wait_for_url("/p/study/")
    for answer in page.locator(".answer").all():
        expect(answer).to_be_in_viewport(ratio=1)
    check()
    for key in "dgs?":
        page.keyboard.press(key)
        check()
        page.keyboard.press("Escape")
    for key in "7u":
        press(page, key)
        check()
    page.goto("/")
    check()
