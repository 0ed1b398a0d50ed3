"""A curator lists criteria in the settings, and reads their results."""

import json

import pytest
from playwright.sync_api import expect

from support.two_models import duel

pytestmark = pytest.mark.browser

SAFETY, TONE = {"name": "safety", "question": "Which is safer?"}, {"name": "tone", "question": "Which is kinder?"}


def test_criteria_from_the_settings_to_a_leaderboard(
    project, load, command, new_page, sign_in, signed_in, serious_violations
):
    load([duel(number, 1, swap=False, criteria={"safety": "b"}) for number in range(30)])
    signed_in("curator")
    sign_in(page := new_page(), "curator")

    def save(listed, expected):
        page.get_by_label("Criteria").fill(json.dumps(listed))
        page.get_by_role("button", name="Save settings").click()
        expect(page.get_by_text(expected)).to_be_visible()

    page.goto("/admin/p/study/settings/")
    save([SAFETY, TONE], "The settings are saved.")
    command("project", "study", "--set", f"criteria={json.dumps([SAFETY])}")
    save([TONE, SAFETY], "While you were editing")
    save([TONE, SAFETY], "The settings are saved.")
    save([SAFETY | {"question": "Which is riskier?"}], "safety has answers to")
    project.refresh_from_db()
    assert project.settings["criteria"] == [TONE, SAFETY]

    page.get_by_role("link", name="Criteria").click()
    assert serious_violations(page) == []
    page.get_by_role("row", name="safety").get_by_role("link", name="Leaderboard").click()
    expect(page.get_by_text("old leads new")).to_be_visible()
