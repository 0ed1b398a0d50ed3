"""Single sign-on, by clicking, against oidc-provider-mock. It is another site than ours, as a real one would be."""

import pytest
from django.contrib.auth.models import User
from playwright.sync_api import expect

from annotations.models import Judgment
from support.oidc import DISCOVERY
from tiebreak.projects.invites import create_invite
from tiebreak.projects.members import add_member

pytestmark = pytest.mark.browser


@pytest.fixture
def page(new_page, live_server, provider, sso, load):
    sso(site=live_server.url, NAME="Example ID", LOGOUT="provider")
    load([{"prompt": f"Question {number}", "response_a": "Yes", "response_b": "No"} for number in range(3)])
    return new_page(may_visit=[provider.url])


def through_provider(page, subject, button="Sign in with Example ID"):
    page.get_by_role("button", name=button).click()
    page.get_by_placeholder("sub").fill(subject)
    page.get_by_role("button", name="Authorize").click()


def test_an_annotator_signs_in_votes_and_signs_out_at_both_sites(page, provider, press, check_page):
    provider.knows("ada", groups=["raters"])
    page.goto("/p/study/")
    check_page(page)
    through_provider(page, "ada")
    page.wait_for_url("/p/study/")
    press(page, "1")
    assert Judgment.objects.get().annotator.name == "ada"
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("button", name="End session").click()
    page.wait_for_url("/login/")
    provider.knows("ada", groups=[])
    through_provider(page, "ada")
    expect(page.get_by_text("Your groups no longer give you a role in study.")).to_be_visible()


def test_a_curator_signs_in_at_the_admin_and_takes_a_membership_from_groups(page, provider, serious_violations):
    provider.knows("ada", groups=["leads"])
    page.goto("/admin/p/study/projects/member/")
    assert [fault for fault in serious_violations(page) if "tb-" in fault[1]] == []
    through_provider(page, "ada")
    expect(page.get_by_text("Single sign-on, with a role from groups")).to_be_visible()
    page.get_by_role("link", name="ada", exact=True).click()
    page.get_by_label("Follows groups").uncheck()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Your own access follows your groups.")).to_be_visible()
    User.objects.update(is_superuser=True)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Single sign-on", exact=True)).to_be_visible()


def test_someone_who_is_refused_gets_in_by_an_invite_link(page, provider, project, check_page):
    provider.knows("ada", groups=["sales"])
    page.goto("/login/")
    through_provider(page, "ada")
    expect(page.get_by_text("you have no role in any project here")).to_be_visible()
    check_page(page)
    page.goto(f"/join/{create_invite(project, actor='test')[1]}/")
    check_page(page)
    through_provider(page, "ada", "Join with Example ID")
    expect(page.get_by_role("region", name="Prompt")).to_contain_text("Question")


def test_a_password_works_during_an_outage_and_its_account_is_linked_afterwards(page, provider, project, check_page):
    add_member(project, "old-name", "annotator", actor="test", user=User.objects.create_user("old-name", None, "word"))
    provider.knows("ada")
    page.goto("/login/")
    page.get_by_role("button", name="Sign in with Example ID").click()
    page.get_by_role("button", name="Deny").click()
    expect(page.get_by_text("The sign-in was cancelled")).to_be_visible()
    page.get_by_role("link", name="Go to the sign-in page").click()
    provider.instead[DISCOVERY] = lambda: ("Down", 503)
    page.get_by_role("button", name="Sign in with Example ID").click()
    expect(page.get_by_role("heading", name="Single sign-on is not working")).to_be_visible()
    page.get_by_role("link", name="Go to the sign-in page").click()
    page.get_by_label("Name").fill("old-name")
    page.get_by_label("Password").fill("word")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Link this account").click()
    provider.instead.clear()
    page.get_by_label("Your password here").fill("word")
    check_page(page)
    through_provider(page, "ada", "Continue to Example ID")
    expect(page.get_by_text("Your account is linked.")).to_be_visible()
    expect(page.get_by_text("old-name")).to_be_visible()
