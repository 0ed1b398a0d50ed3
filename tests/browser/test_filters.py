import pytest
from playwright.sync_api import expect

from support.rows import row

pytestmark = pytest.mark.browser


def test_the_leaderboard_and_export_forms_say_what_a_filter_missed(new_page, load, signed_in, sign_in):
    load([row(number, winner="a", category="safety", time="2024-03-01" if number else None) for number in range(5)])
    signed_in("curator")
    sign_in(page := new_page(), "curator")
    page.goto("/admin/p/study/leaderboard/?category=saftey")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'safety'?")
    page.get_by_label("Category").select_option("safety")
    page.get_by_label("From (UTC)").fill("2024-01-01")
    page.get_by_label("Count every vote alike").check()
    page.get_by_role("button", name="Show", exact=True).click()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("without a time are in no period")).to_be_visible()
    expect(page.get_by_label("Count every vote alike")).to_be_checked()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_role("link", name="Export").first.click()
    page.get_by_label("Category").fill("saftey")
    page.get_by_role("button", name="Download").click()
    expect(page.get_by_text("The known ones are: safety.")).to_be_visible()


def add_filter(page, field, value):
    page.get_by_label("Filter by").select_option(field)
    page.get_by_role("combobox", name="Value").select_option(label=value)
    page.get_by_role("button", name="Add filter").click()


def test_slices_are_chosen_by_clicking_and_no_choice_is_lost(new_page, load, signed_in, sign_in, serious_violations):
    load(
        [row(n, winner="a", category=["code", "<i>"][n % 2], metadata={"lang": ["de", "en"][n < 8]}) for n in range(12)]
    )
    signed_in("curator")
    sign_in(page := new_page(phone=True), "curator")
    page.goto("/admin/p/study/leaderboard/?a=model-beta&b=model-alpha&plain=on")
    add_filter(page, "category", "<i>")
    expect(page.get_by_text("They met in 6 votes")).to_be_visible()
    page.get_by_label("Split by").select_option("length")
    add_filter(page, "metadata.lang", "en")
    expect(page.get_by_text("They met in 4 votes")).to_be_visible()
    with page.expect_navigation():
        page.get_by_role("button", name="Compare").click()
    page.get_by_role("button", name="Remove the filter category=<i>").click()
    expect(page.get_by_text("They met in 8 votes")).to_be_visible()
    expect(page.get_by_role("heading", name="By length")).to_be_visible()
    expect(page.get_by_label("Model A")).to_have_value("model-beta")
    expect(page.get_by_label("Count every vote alike")).to_be_checked()
    assert serious_violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.goto("/admin/p/study/export/")
    add_filter(page, "category", "<i>")
    page.get_by_label("Split by").select_option("metadata.lang")
    page.get_by_label("Only count").check()
    page.get_by_role("button", name="Download").click()
    expect(page.get_by_text("Rows by metadata.lang: de 2, en 4.")).to_be_visible()
    expect(page.get_by_role("list", name="Filters in use")).to_contain_text("category is <i>")
