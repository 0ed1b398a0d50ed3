import pytest
from playwright.sync_api import expect

from annotations.models import Assignment, Judgment
from support.rows import row

pytestmark = pytest.mark.browser


def votes():
    return [vote.shown_preference for vote in Judgment.objects.current().order_by("pk")]


@pytest.fixture
def page(annotator_page, load):
    load([row(number) for number in range(3)])
    return annotator_page()


def test_vote_revise_and_skip_by_keyboard_without_a_page_load(page, press):
    page.evaluate("window.samePage = true")
    page.keyboard.press("d")
    press(page, "1")
    expect(page.get_by_role("status")).to_contain_text("Last vote saved: A much better")
    expect(page.locator("main")).to_be_focused()
    expect(page.locator("mark").first).to_be_visible()
    press(page, "u")
    expect(page.locator(".answer.chosen")).to_have_attribute("value", "3")
    press(page, "6")
    page.keyboard.press("s")
    press(page, "2")
    press(page, "x")
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    assert votes() == [-2, 0]
    assert Assignment.objects.get(state="skipped").skip_reason == "I cannot read the language"
    assert page.evaluate("window.samePage")


def test_typing_holding_and_double_clicking_never_cast_an_extra_vote(page, press):
    page.keyboard.press("e")
    page.get_by_label("High").press("Enter")
    page.keyboard.press("n")
    page.keyboard.type("1 x\ns")
    page.keyboard.press("Escape")
    page.keyboard.down("3")
    expect(page.locator(".receipt")).to_be_visible()
    expect(page.locator("html[data-busy]")).to_have_count(0)
    page.keyboard.down("3")
    page.keyboard.press("Control+4")
    expect(page.locator(".answer.chosen")).to_have_count(0)
    page.get_by_role("button", name="Tie", exact=True).dblclick(delay=400)
    expect(page.locator("html[data-busy]")).to_have_count(0)
    assert votes() == [1, 0]
    assert Judgment.objects.values_list("reason", "confidence").earliest("pk") == ("1 x\ns", 0.9)


def test_dismissing_a_panel_over_a_vote_button_does_not_vote(page):
    box = page.locator(".answer").first.bounding_box()
    page.keyboard.press("s")
    page.mouse.click(box["x"] + 20, box["y"] + 20)
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator(".answer.chosen")).to_have_count(0)
    assert votes() == []


def test_shortcuts_can_be_switched_off(page):
    page.keyboard.press("?")
    page.get_by_label("Use single-key shortcuts").uncheck()
    page.reload()
    page.keyboard.press("1")
    expect(page.locator(".answer.chosen")).to_have_count(0)
    expect(page.locator(".answer kbd").first).to_be_hidden()
    assert votes() == []


def test_a_failed_submit_keeps_the_answer_and_can_be_retried(page, press):
    page.get_by_role("textbox", name="Reason").fill("Worth keeping")
    page.context.set_offline(True)
    page.get_by_role("button", name="B better").click()
    expect(page.get_by_role("alert")).to_contain_text("Check your connection")
    expect(page.locator(".answer.chosen")).to_have_attribute("value", "-2")
    expect(page.locator("html[data-busy]")).to_have_count(0)
    page.context.set_offline(False)
    press(page, "6")
    assert Judgment.objects.get().reason == "Worth keeping"


def test_revising_and_reloading_keep_what_is_half_written(page, press):
    reason = page.get_by_role("textbox", name="Reason")
    reason.fill("Of the first")
    page.keyboard.press("Escape")
    press(page, "1")
    expect(reason).to_have_value("")
    page.get_by_role("button", name="Skip", exact=True).click()
    page.get_by_label("Another reason").fill("Perhaps too")
    page.get_by_role("button", name="Close").click()
    page.get_by_label("Low").check()
    reason.fill("Half writ")
    page.keyboard.press("Escape")
    for way_back in ("u", "7", "reload"):
        press(page, "u")
        expect(reason).to_have_value("Of the first")
        expect(page.get_by_label("Low")).not_to_be_checked()
        page.goto("/p/study/") if way_back == "reload" else press(page, way_back)
        expect(reason).to_have_value("Half writ")
        expect(page.get_by_label("Low")).to_be_checked()
        expect(page.get_by_label("Another reason")).to_have_value("Perhaps too")
    press(page, "4")
    assert Judgment.objects.values_list("reason", "confidence").latest("pk") == ("Half writ", 0.25)
    assert page.evaluate("sessionStorage.getItem('tiebreak.drafts')") == "{}"


@pytest.mark.parametrize("phone", [False, True])
def test_a_hung_vote_says_that_it_is_sending(annotator_page, load, phone):
    load([row(1), row(2)])
    page, held = annotator_page(phone=phone), []
    page.route("**/p/study/", lambda route: held.append(route))
    sending = page.locator("#page").get_by_text("Sending your answer")
    for arrives in (False, True):
        with page.expect_request("**/p/study/"):
            page.get_by_role("button", name="B better").click()
        expect(sending).to_be_in_viewport(ratio=1)
        expect(sending).to_have_css("opacity", "1")
        expect(page.get_by_role("status")).to_contain_text("Sending")
        expect(page.get_by_role("alert")).to_have_count(0)
        held.pop().continue_() if arrives else held.pop().abort()
        expect(sending).to_be_hidden()
        expect(page.locator("html[data-busy]")).to_have_count(0)
    assert votes() == [-2]


def test_a_required_reason_takes_the_focus(page, project):
    project.settings["reason"] = "required"
    project.save()
    page.reload()
    page.keyboard.down("1")
    page.keyboard.down("1")
    expect(page.get_by_role("textbox", name="Reason")).to_be_focused()
    expect(page.get_by_role("textbox", name="Reason")).to_have_value("")
    assert votes() == []


def test_everything_works_without_javascript(annotator_page, load):
    load([row(1), row(2)])
    page = annotator_page(java_script_enabled=False)
    page.get_by_label("High").press("Enter")
    page.get_by_label("Raw").check()
    expect(page.locator(".response .source").first).to_be_visible()
    page.get_by_role("button", name="A slightly better").click()
    page.get_by_role("link", name="Revise last").click()
    page.get_by_role("button", name="B much better").click()
    page.get_by_role("button", name="Skip", exact=True).click()
    page.get_by_label("Another reason").fill("Out of time")
    page.get_by_role("button", name="Skip this comparison").click()
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    assert [vote.shown_preference for vote in Judgment.objects.order_by("pk")] == [1, -3]
