"""Long chats, long responses and other scripts, as the browser lays them out."""

import pytest
from playwright.sync_api import expect

from support.rows import row

pytestmark = pytest.mark.browser


def chat(turns):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": f"Turn {n}: " + "some words " * 12} for n in range(turns)]


def essay(name):
    return "\n\n".join(f"{name} paragraph {n}." for n in range(60))


def top(locator):
    return locator.bounding_box()["y"]


@pytest.mark.parametrize(("phone", "script"), [(True, True), (True, False), (False, True)])
def test_a_long_chat_opens_at_its_last_question(annotator_page, load, phone, script):
    load([row(number, prompt=chat(31)) for number in range(2)])
    page = annotator_page(phone=phone, java_script_enabled=script)
    first, previous, question = (page.locator(".formatted").get_by_text(f"Turn {n}:") for n in (0, 29, 30))
    for answer in ("Tie", None):
        expect(question).to_be_in_viewport(ratio=1)
        assert top(question) + question.bounding_box()["height"] < top(page.locator(".controls"))
        expect(previous).to_be_in_viewport()
        expect(first).not_to_be_in_viewport()
        page.get_by_label("Show in full").check()
        expect(first).to_be_in_viewport()
        if answer:
            page.get_by_role("button", name=answer, exact=True).click()
            expect(page.locator(".receipt")).to_be_visible()


def test_a_short_chat_has_nothing_to_unfold(annotator_page, load):
    load([row(prompt=[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}])])
    page = annotator_page(phone=True)
    expect(page.locator(".formatted").get_by_text("Be brief.")).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("Show in full")).to_be_hidden()


def test_the_switch_on_a_phone_keeps_each_sides_place(annotator_page, load):
    load([row(response_a=essay("One"), response_b=essay("Other"))])
    page = annotator_page(phone=True)
    links = {side: page.get_by_role("link", name=f"Read {side}") for side in "AB"}
    marks = {side: page.get_by_label(f"Response {side}").locator(".formatted p").nth(20) for side in "AB"}
    places = {}
    for side, distance in (("A", 500), ("B", 700)):
        links[side].click()
        expect(page.get_by_role("heading", name=f"Response {side}")).to_be_in_viewport(ratio=1)
        page.evaluate("y => new Promise(done => { onscrollend = done; scrollBy(0, y); })", distance)
        places[side] = top(marks[side])
    for side in "ABA":
        expect(links[side]).to_be_in_viewport(ratio=1)
        links[side].click()
        expect(links[side]).to_have_attribute("aria-current", "true")
        assert top(marks[side]) == pytest.approx(places[side], abs=1)
    page.get_by_role("textbox", name="Reason").scroll_into_view_if_needed()
    expect(links["B"]).to_have_attribute("aria-current", "true")
    page.set_viewport_size({"width": 1200, "height": 800})
    expect(links["A"]).to_be_hidden()


def test_arabic_that_opens_with_a_latin_word_runs_right_to_left_in_every_view(annotator_page, load):
    text = "Python هي لغة برمجة سهلة التعلم."
    load([row(prompt=text, response_a=text, response_b=text + " جدا")])
    page = annotator_page(phone=True)
    for view in ("Formatted", "Raw", "Diff"):
        page.get_by_label(view).check()
        shown = page.locator(".formatted p, .source .line").locator("visible=true")
        assert shown.evaluate_all("all => all.map(one => getComputedStyle(one).direction)") == ["rtl"] * 3


def test_a_difference_of_indentation_can_be_seen(annotator_page, load):
    load([row(response_a="if a:\n    b()\n    c()", response_b="if a:\n    b()\nc()")])
    page = annotator_page(phone=True)
    page.get_by_label("Diff").check()
    expect(page.locator("mark")).to_have_count(1)
    assert page.locator("mark").bounding_box()["width"] > 20
