import re

import pytest
from playwright.sync_api import expect

from annotations.crowds.entry import create_link
from annotations.models import Assignment, Comparison, Gold, Judgment
from support.rows import row
from tiebreak.projects.configuration import configure

pytestmark = pytest.mark.browser


@pytest.mark.parametrize(("scheme", "phone"), [("light", False), ("dark", True)])
def test_a_worker_goes_from_consent_to_a_code(new_page, project, load, press, serious_violations, scheme, phone):
    load([row(number) for number in range(4)])
    for comparison in Comparison.objects.all()[:2]:
        Gold.objects.create(project=project, comparison=comparison, direction=1, explanation="The first one is true.")
    configure(project, {"qualification_size": 2, "qualification_pass": 0.5, "gold_rate": 0}, actor="test")
    Comparison.objects.exclude(gold=None).update(wanted=0)
    _, secret = create_link(project, actor="test", consent="We keep your **votes**.", quota=1, completion_code="C0DE")
    page = new_page(phone=phone, color_scheme=scheme)

    def check(text):
        expect(page.locator("main")).to_contain_text(text)
        assert serious_violations(page) == [], text
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), text

    def answer(right):
        press(page, "1" if Assignment.objects.get(state="open").flipped != right else "7")

    page.goto(f"/enter/{secret}/")
    check("We keep your votes.")
    page.get_by_label("Your worker id").fill("pid-1")
    page.get_by_label("I have read this").check()
    page.get_by_role("button", name="Start").click()
    page.wait_for_url("/p/study/")
    check("Qualification round, question 1 of 2")
    answer(right=False)
    check("Not quite")
    press(page, "c")
    answer(right=True)
    check("The first one is true.")
    press(page, "c")
    check("You passed")
    press(page, "c")
    press(page, "2")
    check("C0DE")
    expect(page.get_by_role("link", name="Hand in your code")).to_be_visible()


@pytest.fixture
def study(project, load):
    """Makes entry links to a project with two comparisons that each want one vote."""
    configure(project, {"gold_rate": 0, "overlap": 1}, actor="test")
    load([row(1), row(2)])
    terms = {"consent": "We keep your votes.", "quota": 1, "completion_code": "C0DE"}
    return lambda **changes: f"/enter/{create_link(project, actor='test', **terms | changes)[1]}/"


@pytest.fixture
def shows(serious_violations):
    def check(page, text):
        expect(page.locator("main")).to_contain_text(text)
        assert serious_violations(page) == [], text
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), text

    return check


def start(page, link, worker_id):
    page.goto(f"{link}?PROLIFIC_PID={worker_id}")
    page.get_by_label("I have read this").check()
    page.get_by_role("button", name="Start").click()
    page.wait_for_url("/p/study/")
    return page


def test_those_without_a_code_are_told_what_to_do(new_page, study, press, shows):
    link = study()
    skipping = start(new_page(phone=True), link, "skipping")
    for _ in range(2):
        skipping.keyboard.press("s")
        press(skipping, "1")
    shows(skipping, "There is no completion code")
    holding = [start(new_page(), link, name) for name in ("first", "second")]
    waiting = start(new_page(phone=True), link, "waiting")
    shows(waiting, "Others hold all the work")
    press(holding[0], "1")
    Assignment.objects.filter(state="open").update(state="expired")
    waiting.get_by_role("link", name="Check again").click()
    shows(waiting, "Which response is better?")


def test_a_stale_tab_asks_before_it_replaces_the_last_answer(new_page, study, press, shows):
    page = start(new_page(), study(), "pid-1")
    stale = page.context.new_page()
    stale.goto("/p/study/")
    for tab, reason, key in ((page, "Thought through", "1"), (stale, "Second thoughts", "7")):
        tab.get_by_role("textbox", name="Reason", exact=True).fill(reason)
        tab.locator("main").focus()
        press(tab, key)
    shows(stale, "already voted “A much better” here, with the reason “Thought through”")
    expect(stale.get_by_role("textbox", name="Reason", exact=True)).to_have_value("Second thoughts")
    assert Judgment.objects.get().reason == "Thought through"
    press(stale, "7")
    shows(stale, "Last vote saved: B much better")
    press(stale, "u")
    press(stale, "4")
    shows(stale, "Last vote saved: Tie")
    expect(stale.locator(".completion")).to_contain_text("C0DE")


def test_a_pilots_code_outlasts_the_main_study_and_its_link(new_page, study, press, shows, command):
    pilot, page = study(), new_page(phone=True)
    press(start(page, pilot, "pid-1"), "1")
    press(start(page, study(completion_code="MAIN"), "pid-1"), "1")
    shows(page, "MAIN")
    command("entry-link", "study", "--revoke", pilot)
    page = new_page(phone=True)
    page.goto(pilot)
    shows(page, "This study has closed")
    page.get_by_label("Your worker id").fill("PID-1")
    page.get_by_role("button", name="Continue").click()
    shows(page, "C0DE")


def test_a_curator_makes_a_link_for_mturk_and_pays_from_the_report(new_page, study, signed_in, sign_in, press, shows):
    signed_in("curator")
    curator, worker = new_page(), new_page()
    sign_in(curator, "curator")
    curator.goto("/admin/p/study/entry-link/")
    terms = {
        "name": "batch-1",
        "consent": "Agreed?",
        "quota": "1",
        "completion_code": "C0DE",
        "id_parameter": "workerId",
    }
    for name, value in terms.items():
        curator.locator(f"#id_{name}").fill(value)
    curator.get_by_role("button", name="Create link").click()
    expect(curator.locator("body")).to_contain_text("no button, so they copy it")
    worker.goto(re.search(r"/enter/[\w-]+/", curator.content())[0] + "?workerId=A1&hitId=H1&assignmentId=AS1")
    worker.get_by_label("I have read this").check()
    worker.get_by_role("button", name="Start").click()
    worker.wait_for_url("/p/study/")
    press(worker, "1")
    shows(worker, "Copy it into the site that sent you")
    curator.get_by_role("link", name="Paid crowds").click()
    curator.get_by_role("link", name="Work report").click()
    expect(curator.locator("#result_list tbody")).to_contain_text(
        re.compile("A1.*batch-1.*Completed.*C0DE.*H1.*AS1", re.S)
    )
