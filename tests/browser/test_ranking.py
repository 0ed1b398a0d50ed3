"""Ordering several responses by keys, by dragging, by touch and without scripts."""

import pytest
from playwright.sync_api import expect

from annotations.crowds.entry import create_link
from annotations.models import Assignment, Comparison, Gold, Judgment
from annotations.voting import standing_vote
from support.rows import row
from tiebreak.projects.configuration import configure

pytestmark = pytest.mark.browser


@pytest.fixture
def pools(project, load):
    def make(size, prompts=2, **settings):
        configure(project, {"task": "rank", "rank_size": size, "gold_rate": 0, **settings}, actor="test")
        responses = [{"text": f"The answer is number {n}.", "model": f"secret-{n}"} for n in range(size)]
        load([{"prompt": f"Question {number}?", "responses": responses} for number in range(prompts)])

    return make


def saved():
    return standing_vote(Assignment.objects.filter(state="voted").latest("closed")).ranks


def board(page):
    return ["".join(slot.locator(".chip").all_text_contents()) for slot in page.locator(".slot").all()]


def point(page, selector, across=0.5):
    box = page.locator(selector).bounding_box()
    return box["x"] + across * box["width"], box["y"] + box["height"] / 2


def test_rank_move_revise_and_skip_by_keys_alone(annotator_page, pools, press, check_page):
    pools(4, prompts=3)
    page = annotator_page()
    status, texts = page.get_by_role("status"), page.locator(".response .formatted").all_inner_texts()
    assert "secret" not in page.content()
    expect(page.locator(".tally")).to_contain_text("0 done · 3 left")
    page.keyboard.type("313")
    expect(status).to_have_text("C: rank 3, tied with A. The order is B, then A and C. Next: D, not ranked.")
    page.keyboard.type("4kh")
    assert board(page) == ["B", "C", "A", "D"]
    page.keyboard.type("hwnClose call")
    page.keyboard.press("Escape")
    check_page(page)
    press(page, "v")
    expect(status).to_contain_text("1 done · 2 left Last vote saved: B = C > A > D.")
    # By the texts on the screen, not by the places that the server keeps.
    rank_of = dict(zip(map(str.strip, texts), (2, 1, 1, 3), strict=True))
    for vote in Judgment.objects.all():
        a, b = rank_of[vote.comparison.response_a.text], rank_of[vote.comparison.response_b.text]
        assert (vote.preference, vote.confidence, vote.reason) == (3 * ((a < b) - (a > b)), 0.6, "Close call")
    assert (Judgment.objects.count(), board(page)) == (6, [""] * 4)
    press(page, "u")
    assert board(page) == ["BC", "A", "D", ""]
    page.get_by_role("button", name="D, rank 3").focus()
    for _ in range(4):
        page.keyboard.press("ArrowLeft")
    expect(status).to_have_text("D: rank 1. The order is D, then B and C, then A.")
    press(page, "v")
    assert saved() == [3, 2, 2, 1]
    page.keyboard.press("s")
    press(page, "1")
    assert Assignment.objects.filter(state="skipped").count() == 1


def test_an_untouched_or_half_done_order_is_not_a_ranking_and_its_draft_is_kept(annotator_page, pools, press):
    pools(3)
    page = annotator_page()
    press(page, "v")
    expect(page.get_by_role("alert")).to_have_text("Not saved. Give a rank to A, B and C.")
    page.keyboard.type("21")
    press(page, "v")
    expect(page.get_by_role("alert")).to_have_text("Not saved. Give a rank to C.")
    page.reload()
    assert (board(page), Judgment.objects.count()) == (["B", "A", ""], 0)
    page.keyboard.press("2")
    press(page, "v")
    assert saved() == [2, 1, 2]


@pytest.mark.parametrize("phone", [False, True])
def test_dragging_places_ties_and_inserts(annotator_page, pools, touch, check_page, phone):
    pools(8)
    page = annotator_page(phone=phone, has_touch=phone, color_scheme="dark" if phone else "light")

    def drag(letter, rank, across=0.5):
        start = point(page, f".chip[data-letter={letter}]")
        end = point(page, f".slot[data-rank='{rank}']", across) if rank else (start[0], 200)
        if phone:
            touch(page, [start], [(start[0] + 20, start[1] - 20)], [end])
        else:
            page.mouse.move(*start)
            page.mouse.down()
            page.mouse.move(*end, steps=3)
            page.mouse.up()

    check_page(page)
    for move in [("C", 1), ("A", 2), ("H", 2), ("B", 1, 0.1), ("D", 2, 0.9), ("E", 8), ("F", 8, 0.9), ("G", None)]:
        drag(*move)
    assert board(page) == ["B", "C", "D", "AH", "", "", "E", "F"]
    expect(page.get_by_role("status")).to_contain_text("F: rank 8.")
    # With no dragging: choose a response, and then its rank.
    page.get_by_role("button", name="G, not ranked").click()
    expect(page.get_by_role("region", name="Response G")).to_be_in_viewport()
    page.get_by_role("button", name="Rank 5", exact=True).click()
    check_page(page)
    page.get_by_role("button", name="Save ranking").click()
    expect(page.locator(".receipt")).to_contain_text("B > C > D > A = H > G > E > F")


def test_ranking_works_without_javascript(annotator_page, pools):
    pools(3, prompts=1)
    page = annotator_page(phone=True, java_script_enabled=False)
    for letter, rank in zip("ABC", "313", strict=True):
        page.get_by_role("radiogroup", name=f"Rank of response {letter}").get_by_label(rank).check()
    page.get_by_label("High").press("Enter")
    page.get_by_role("button", name="Save ranking").click()
    page.get_by_role("link", name="Revise last").click()
    expect(page.get_by_role("radiogroup", name="Rank of response C").get_by_label("2")).to_be_checked()
    assert saved() == [2, 1, 2]


def test_the_best_response_is_rewritten_and_marks_name_the_nearest(annotator_page, pools, press, check_page):
    pools(3, rewrites=True)
    page = annotator_page()
    page.keyboard.press("m")
    expect(page.locator(".marks-note")).to_contain_text("A against B")
    expect(page.locator("mark")).to_have_count(3)
    page.keyboard.type("231iSurely: ")
    expect(page.locator("ins")).to_have_text("Surely:")
    page.keyboard.press("Escape")
    check_page(page)
    press(page, "v")
    assignment = Assignment.objects.get(state="voted")
    vote = standing_vote(assignment)
    assert (vote.rewrite, vote.rewritten) == ("Surely: " + assignment.responses[2].text, 2)


def test_a_paid_worker_qualifies_on_a_pair_and_then_ranks(new_page, project, load, pools, press):
    load([row(9)])
    Gold.objects.create(project=project, comparison=Comparison.objects.get(), direction=0, explanation="Much alike.")
    Comparison.objects.update(wanted=0)
    pools(3, prompts=3, qualification_size=1)
    _, secret = create_link(project, actor="test", consent="We keep your votes.", quota=2, completion_code="C0DE")
    page = new_page(phone=True)
    page.goto(f"/enter/{secret}/")
    page.get_by_label("Your worker id").fill("pid-1")
    page.get_by_label("I have read this").check()
    page.get_by_role("button", name="Start").click()
    page.wait_for_url("/p/study/")
    press(page, "4")
    expect(page.locator("main")).to_contain_text("Much alike.")
    for key in "cc":
        press(page, key)
    for _ in range(2):
        page.keyboard.type("123")
        press(page, "v")
    expect(page.locator("main")).to_contain_text("You gave 2 answers. Last vote saved: A > B > C.")
    expect(page.get_by_text("C0DE", exact=True)).to_be_visible()
