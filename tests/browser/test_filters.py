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
