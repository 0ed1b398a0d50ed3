import pytest
from playwright.sync_api import expect

from annotations.crowds.links import create_link
from annotations.models import Assignment, Comparison, Gold
from support.rows import row
from tiebreak.projects.configuring import configure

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
