"""A curator goes from a flag to a changed leaderboard, and back."""

import pytest
from playwright.sync_api import expect

from support.disputed import swayed_study
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run

pytestmark = pytest.mark.browser


def test_from_a_flag_to_a_changed_leaderboard(new_page, load, command, signed_in, sign_in, serious_violations):
    # The model only flags here, so the change is the curator's alone.
    command("project", "study", "--set", "trust_model=false")
    load(swayed_study())
    command("fit", "study")
    signed_in("curator")
    page = new_page()
    sign_in(page, "curator")

    def leader():
        page.goto("/admin/p/study/")
        return min(("model-alpha", "model-beta"), key=page.locator("#leaderboard").inner_text().index)

    def confirm(button):
        page.get_by_label("Reason").fill("Checked their votes")
        page.get_by_role("button", name=button).click()
        expect(page.get_by_text("Rebuilding the results")).to_be_visible()
        for job in Job.objects.due():
            run(job.pk)
        expect(page.locator("#ranks")).to_contain_text("2 of 2 ranks differ")

    assert leader() == "model-beta"
    page.get_by_role("link", name="Review annotators").click()
    expect(page.get_by_text("Picked left in 100% of 60 votes")).to_be_visible()
    page.get_by_role("link", name="lefty").click()
    expect(page.get_by_text("Verdict: always left")).to_be_visible()
    record = page.url
    assert serious_violations(page) == []
    page.get_by_role("link", name="Exclude").click()
    expect(page.locator("#preview")).to_contain_text("20 lost")
    expect(page.get_by_role("row", name="model-alpha")).to_contain_text("2 → 1")
    confirm("Exclude")
    assert leader() == "model-alpha"

    page.goto(record)
    page.get_by_role("link", name="Undo").click()
    confirm("Undo")
    assert leader() == "model-beta"
