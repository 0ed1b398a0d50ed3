import pytest
from playwright.sync_api import expect

from annotations.models import Focus
from support.two_models import duel, duels, hidden_loss

pytestmark = pytest.mark.browser


@pytest.fixture
def curator_page(new_page, signed_in, sign_in):
    def open_page(**options):
        signed_in("curator")
        sign_in(page := new_page(**options), "curator")
        page.goto("/admin/p/study/")
        page.get_by_role("link", name="Compare models").click()
        return page

    return open_page


@pytest.mark.parametrize("phone", [False, True])
def test_a_curator_finds_the_loss_and_shares_it(load, curator_page, new_page, serious_violations, phone):
    load(hidden_loss(annotator="marguerite", reason="A reason"))
    page = curator_page(phone=phone)
    expect(
        page.get_by_role("heading", name="new is better than old, but worse where category is safety")
    ).to_be_visible()
    assert serious_violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.get_by_label("New model (A)").select_option("old")
    page.get_by_label("Model to beat (B)").select_option("new")
    page.get_by_label("Filter by").select_option("category")
    page.get_by_role("combobox", name="Value").select_option(label="safety")
    page.get_by_role("button", name="Add filter").click()
    verdict = {"role": "heading", "name": "old is better than new where category is safety."}
    expect(page.get_by_role(**verdict)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    assert verdict["name"] in download.value.path().read_text()

    page.get_by_role("link", name="Share a link").click()
    page.get_by_role("button", name="Create link").click()
    colleague = new_page(phone=phone)
    colleague.goto(page.get_by_label("Report link", exact=True).input_value())
    expect(colleague.get_by_role(**verdict)).to_be_visible()
    assert "marguerite" not in colleague.content()
    assert serious_violations(colleague) == []
    assert colleague.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.get_by_role("link", name="See all report links").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("The report link is revoked.")).to_be_visible()
    assert colleague.reload().status == 404


def test_a_curator_collects_for_the_pair_and_releases_it(load, curator_page):
    load([*duels(wins=2, losses=1), *(duel(number) for number in range(10, 20))])
    page = curator_page()
    page.get_by_role("button", name="Ask only them").click()
    expect(page.get_by_text("Annotators get only new against old")).to_be_visible()
    expect(page.get_by_label("Votes are still coming in")).to_be_checked()
    page.get_by_role("button", name="Hand out every comparison again").click()
    expect(page.get_by_role("button", name="Ask them first")).to_be_visible()
    assert not Focus.objects.exists()
