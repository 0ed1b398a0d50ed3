import pytest
from playwright.sync_api import expect

from tiebreak import http
from tiebreak.backups.restore import PAUSED
from tiebreak.projects.invites import create_invite
from tiebreak.webhooks import subscriptions

pytestmark = pytest.mark.browser


def test_an_annotator_becomes_a_curator_and_makes_a_viewers_token(new_page, project, signed_in, sign_in):
    signed_in("annotator", "ada")
    sign_in(page := new_page(), "ada")
    page.goto(f"/join/{create_invite(project, 'curator', actor='test')[1]}/")
    page.get_by_role("button", name="Become a curator").click()
    page.get_by_role("link", name="Admin", exact=True).click()
    page.get_by_role("link", name="Access").click()
    page.get_by_role("link", name="API tokens").click()
    page.get_by_role("link", name="New token").first.click()
    page.get_by_label("Name").fill("dashboard")
    page.get_by_label("Role").select_option("Viewer")
    page.get_by_role("button", name="Create token").click()
    expect(page.get_by_text("Send it with every request")).to_be_visible()
    assert project.members.get(name="dashboard").role == "viewer"


def test_a_paused_webhook_without_its_key_is_brought_back(new_page, project, signed_in, sign_in, settings, monkeypatch):
    # The address is only judged. Nothing is sent.
    monkeypatch.setattr(http, "resolve", lambda host: ["93.184.215.14"])
    webhook = subscriptions.add_webhook(project, "https://hooks.invalid/", actor="test")
    subscriptions.pause_webhooks(actor="restore", reason=PAUSED)
    settings.SECRET_KEY, settings.OLD_SECRET_KEYS = "another key", []
    signed_in("curator")
    sign_in(page := new_page(), "curator")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(own := f"/admin/p/study/webhooks/webhook/{webhook.pk}/change/")
    page.get_by_role("button", name="Switch on").click()
    expect(page.get_by_text("It stays off")).to_be_visible()
    expect(page.get_by_text(PAUSED)).to_be_visible()
    page.get_by_role("button", name="Rotate the secret").click()
    expect(page.get_by_text("The receiver checks")).not_to_contain_text("old one")
    page.goto(own)
    page.get_by_role("button", name="Switch on").click()
    expect(page.get_by_text("Not tried yet")).to_be_visible()
    expect(page.get_by_text(PAUSED)).to_have_count(0)
