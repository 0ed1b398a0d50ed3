"""Editing the better response, with its changes shown."""

import pytest
from playwright.sync_api import expect

from annotations.models import Assignment, Judgment
from annotations.rendering.diff import rewrite_changes
from support.rows import row
from tiebreak.projects.configuration import configure

pytestmark = pytest.mark.browser

ORIGINAL = "The cat sat on <it>.\r\n\r\n    It purred.\r我喜欢猫\n"


@pytest.fixture
def open_page(project, load, annotator_page):
    configure(project, {"rewrites": True}, actor="test")
    load([row(number, response_a=ORIGINAL, response_b="\n</textarea> &amp; a dog\r\n") for number in range(2)])

    def open_unflipped(**options):
        page = annotator_page(**options)
        Assignment.objects.update(flipped=False)
        page.reload()
        return page

    return open_unflipped


def box(page, letter="A"):
    return page.get_by_role("textbox", name=f"Your version of response {letter}")


def test_edit_by_keys_with_the_changes_shown_as_the_curator_will_see_them(open_page, press, check_page):
    page = open_page()
    page.keyboard.press("a")
    expect(box(page)).to_be_focused()
    page.keyboard.type("1 x: ")
    expect(page.locator("ins")).to_have_text("1 x:")
    check_page(page)
    rewrite = "The old dog sat on <it>.\n\nIt purred.\n我喜欢狗"
    box(page).fill(rewrite)
    expect(page.locator("del")).to_have_text(["cat", "", "猫"])
    assert f">{page.locator('.changes').first.inner_html()}</div>" in rewrite_changes(ORIGINAL, rewrite)
    page.reload()
    expect(box(page)).to_have_value(rewrite)
    page.keyboard.press("a")
    page.keyboard.press("Escape")
    press(page, "2")
    expect(page.get_by_role("status")).to_contain_text("A better, with a rewrite")
    assert Judgment.objects.values_list("rewrite", "rewritten").get() == (rewrite, "a")
    press(page, "u")
    expect(box(page)).to_have_value(rewrite)
    page.get_by_role("button", name="Undo all").click()
    expect(page.locator("ins")).to_have_count(0)
    page.keyboard.press("Escape")
    press(page, "2")
    assert Judgment.objects.current().get().rewrite == ""


@pytest.mark.parametrize("script", [True, False])
def test_opening_a_box_makes_no_rewrite(open_page, script):
    page = open_page(java_script_enabled=script)
    for letter in "AB":
        page.get_by_text(f"Improve {letter}").click()
        box(page, letter).press("Enter")
    expect(page.locator(".badge").locator("visible=true")).to_have_count(0)
    page.get_by_role("button", name="A better").click()
    expect(page.locator(".receipt")).to_have_text("Last vote saved: A better.")
    assert Judgment.objects.get().rewrite == ""


@pytest.mark.parametrize("script", [True, False])
def test_on_a_phone_an_edit_of_the_loser_is_kept_until_the_vote_agrees(open_page, check_page, script):
    page = open_page(phone=True, has_touch=True, color_scheme="dark", java_script_enabled=script)
    page.get_by_text("Improve B").tap()
    box(page, "B").fill("A good dog.\nTruly.")
    page.get_by_role("button", name="A better").tap()
    expect(page.get_by_role("alert")).to_contain_text("You edited B.")
    expect(box(page, "B")).to_have_value("A good dog.\nTruly.")
    if script:
        expect(box(page, "B")).to_be_focused()
        expect(page.locator("html[data-busy]")).to_have_count(0)
        check_page(page)
    page.get_by_role("button", name="B better").tap()
    expect(page.locator(".receipt")).to_be_visible()
    assert Judgment.objects.values_list("rewrite", "rewritten").get() == ("A good dog.\nTruly.", "b")
