"""The key that marks the words that differ between similar responses."""

import random

import pytest
from playwright.sync_api import expect
from rapidfuzz.distance import LCSseq

from support.rows import row

pytestmark = pytest.mark.browser

RECIPE = "# Tea\n\nBoil **the {0}** for $x^{1}$ minutes.\n\n```python\npour(cup, {1})\n```\n\n我喜欢{2}"


def marked(page):
    return sorted(one.locator(".formatted mark").all_text_contents() for one in page.locator(".response").all())


@pytest.mark.parametrize(("scheme", "phone"), [("light", False), ("dark", True)])
def test_one_key_marks_words_and_keeps_the_formatting(annotator_page, load, press, check_page, scheme, phone):
    texts = {"response_a": RECIPE.format("cold water", 2, "猫"), "response_b": RECIPE.format("milk", 3, "狗")}
    load([row(number, **texts) for number in range(2)])
    page = annotator_page(phone=phone, color_scheme=scheme)
    before = sorted(page.locator(".response .formatted").all_text_contents())
    page.get_by_label("Marked").check() if phone else page.keyboard.press("m")
    for last in (False, True):
        expect(page.locator(".marks-note")).to_have_text("Marked words differ from the other response.")
        assert marked(page) == [["cold water", "2", "2", "猫"], ["milk", "3", "3", "狗"]]
        if not last:
            press(page, "4")
    assert sorted(page.locator(".response .formatted").all_text_contents()) == before
    expect(page.locator("strong mark").first).to_be_visible()
    check_page(page)
    page.keyboard.press("f")
    expect(page.locator("strong mark").first).to_have_css("background-color", "rgba(0, 0, 0, 0)")


def test_unrelated_responses_are_left_unmarked(annotator_page, load):
    load([row(response_a="Paris is the capital of France.", response_b="I have no way to look that up for you.")])
    page = annotator_page()
    page.keyboard.press("m")
    expect(page.get_by_role("status")).to_have_text("These responses are too different to mark.")
    assert marked(page) == [[], []]


def test_a_response_that_goes_on_is_marked_from_where_the_other_ends(annotator_page, load):
    load([row(response_a="Well, shall we meet?", response_b="So, shall we meet? Is the old cafe open?")])
    page = annotator_page()
    page.keyboard.press("m")
    expect(page.get_by_role("status")).to_contain_text("Marked")
    assert marked(page) == [["So", "Is the old cafe open?"], ["Well"]]


def test_the_script_finds_as_many_shared_words_as_rapidfuzz(annotator_page, load):
    load([row()])
    chance = random.Random(0)
    cases = [[chance.choices("abcd", k=chance.randrange(90)) for _ in range(2)] for _ in range(200)]
    found = annotator_page().evaluate(
        """async cases => {
            const { commonSubsequence } = await import("/static/annotations/words.js");
            return cases.map(texts => commonSubsequence(...texts));
        }""",
        cases,
    )
    for (left, right), pairs in zip(cases, found, strict=True):
        assert all(left[i] == right[j] for i, j in pairs)
        assert all(list(side) == sorted(set(side)) for side in zip(*pairs, strict=True))
        assert len(pairs) == LCSseq.similarity(left, right)
