"""Several questions about one pair, answered by keys, by touch and without scripts."""

import pytest
from playwright.sync_api import expect

from annotations.models import Assignment, Judgment
from annotations.voting import standing_vote
from support.rows import row
from tiebreak.projects.configuration import configure

pytestmark = pytest.mark.browser

QUESTIONS = {"accuracy": "Which is more accurate?", "tone & wit": "Which is kinder?", "safety": "Which is safer?"}
CRITERIA = [{"name": name, "question": question} for name, question in QUESTIONS.items()]


@pytest.fixture(autouse=True)
def study(project, load):
    configure(project, {"criteria": CRITERIA}, actor="test")
    load([row(number) for number in range(2)])


def saved():
    vote = standing_vote(Assignment.objects.get(state="voted"))
    return [vote.criteria[name] for name in QUESTIONS], vote.preference


def choice(page, name, answer):
    return page.get_by_role("radiogroup", name=QUESTIONS[name]).get_by_role("radio", name=answer, exact=True)


def test_the_numbers_answer_each_question_in_turn_and_then_vote(annotator_page, press, check_page):
    page = annotator_page()
    page.keyboard.press("1")
    expect(page.get_by_role("status")).to_have_text("A much better. Next: Which is kinder?")
    check_page(page)
    page.keyboard.type("4k46")
    expect(page.get_by_role("status")).to_contain_text("Overall")
    assert not Judgment.objects.exists()
    press(page, "3")
    assert saved() == ([3, 0, -2], 1)
    expect(page.locator(".criterion :checked")).to_have_count(0)
    press(page, "u")
    expect(choice(page, "safety", "B better")).to_be_checked()
    page.keyboard.type("kk7")
    press(page, "3")
    assert saved() == ([3, -3, -2], 1)


def test_tab_and_the_arrow_keys_answer_too(annotator_page, press):
    page = annotator_page()
    page.get_by_role("textbox", name="Reason").focus()
    for steps in (1, 2, 3):
        page.keyboard.press("Tab")
        for _ in range(steps):
            page.keyboard.press("ArrowRight")
    expect(page.locator(".criterion.current")).to_contain_text("Which is safer?")
    page.keyboard.press("Tab")
    press(page, "7")
    assert saved() == ([2, 1, 0], -3)


def test_a_draft_keeps_each_answer_with_its_question(annotator_page, project):
    page = annotator_page()
    page.keyboard.type("16")
    configure(project, {"criteria": CRITERIA[::-1]}, actor="test")
    page.reload()
    expect(choice(page, "accuracy", "A much better")).to_be_checked()
    expect(choice(page, "tone & wit", "B better")).to_be_checked()
    expect(page.locator(".criterion.current")).to_contain_text("Which is safer?")


@pytest.mark.parametrize("script", [True, False])
def test_a_missing_answer_is_named_on_a_phone_and_nothing_is_lost(annotator_page, check_page, script):
    page = annotator_page(phone=True, has_touch=True, color_scheme="dark", java_script_enabled=script)
    choice(page, "accuracy", "A better").tap()
    choice(page, "safety", "Tie").tap()
    page.get_by_role("textbox", name="Reason").fill("Worth keeping")
    page.get_by_role("button", name="B better").tap()
    expect(page.get_by_role("alert")).to_have_text("Not saved. Answer “Which is kinder?”.")
    if script:
        expect(choice(page, "tone & wit", "A much better")).to_be_focused()
        expect(page.locator("html[data-busy]")).to_have_count(0)
        check_page(page)
    choice(page, "tone & wit", "B slightly better").tap()
    page.get_by_role("button", name="B better").tap()
    expect(page.locator(".receipt")).to_be_visible()
    assert (saved(), Judgment.objects.get().reason) == (([2, -1, 0], -2), "Worth keeping")


def test_a_dozen_questions_leave_room_to_read(annotator_page, project, press):
    criteria = [{"name": f"c{number}", "question": f"Question {number}?"} for number in range(12)]
    configure(project, {"criteria": criteria, "scale": "simple"}, actor="test")
    page = annotator_page()
    assert page.locator(".ballot").bounding_box()["height"] < page.viewport_size["height"] / 2
    page.keyboard.type("1" * 11)
    expect(page.get_by_text("Question 11?").first).to_be_in_viewport(ratio=1)
    page.keyboard.press("3")
    press(page, "2")
    assert sorted(standing_vote(Assignment.objects.get(state="voted")).criteria.values()) == [-3] + [3] * 11
