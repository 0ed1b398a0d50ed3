import pytest
from playwright.sync_api import expect

from tiebreak.admin.sidebar import features
from tiebreak.projects.configuration import configure

pytestmark = pytest.mark.browser


def test_a_newcomer_finds_the_router_and_every_entry_fits(new_page, project, signed_in, sign_in, serious_violations):
    signed_in("curator")
    sign_in(page := new_page(), "curator")
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto("/admin/p/study/")
    menu = page.get_by_role("navigation", name="Main")
    expect(menu.get_by_role("link", name="Router")).to_have_count(0)
    menu.get_by_role("link", name="More features").click()
    page.get_by_role("region", name="Router").get_by_role("button", name="Add to the sidebar").click()
    expect(page.get_by_role("button", name="Remove from the sidebar")).to_be_visible()
    assert serious_violations(page) == []
    menu.get_by_role("link", name="Router").click()
    page.get_by_role("navigation", name="Tabs").get_by_role("link", name="Prices").click()
    expect(page.locator("[aria-current=page]")).to_have_text("Model prices")
    expect(menu.locator("[aria-current]")).to_contain_text("Router")

    configure(project, {"sidebar_features": ",".join(features)}, actor="test")
    page.reload()
    expect(menu).to_be_visible()
    assert menu.evaluate("menu => menu.scrollHeight <= menu.clientHeight")
    assert serious_violations(page) == []
    page.get_by_label("Show or hide the menu").click()
    expect(menu).to_be_hidden()


def test_the_menu_works_by_keyboard_on_a_phone(new_page, project, signed_in, sign_in, serious_violations):
    signed_in("curator")
    sign_in(page := new_page(phone=True, color_scheme="dark"), "curator")
    page.goto("/admin/p/study/")
    menu, opener = page.get_by_role("navigation", name="Main"), page.get_by_label("Show or hide the menu")
    opener.press("Enter")
    expect(page.get_by_label("Close the menu")).to_be_focused()
    assert serious_violations(page) == []
    page.keyboard.press("Escape")
    expect(menu).to_be_hidden()
    expect(opener).to_be_focused()

    opener.press("Enter")
    expect(page.get_by_label("Close the menu")).to_be_focused()
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("[aria-current=page]")).to_have_text("Comparisons")
    expect(page.get_by_role("link", name="Erase a text")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert serious_violations(page) == []

    opener.press("Enter")
    page.locator("#nav-sidebar summary").press("Enter")
    page.get_by_role("button", name="Log out").press("Enter")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
