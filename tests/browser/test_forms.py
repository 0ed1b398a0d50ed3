"""Forms that are clicked twice, reloaded, or left open while somebody else saves."""

import re
import time

import pytest
from playwright.sync_api import expect

from annotations.crowds.entry import create_link
from annotations.crowds.models import Worker
from annotations.models import Annotator, Comparison, Gold, Judgment
from learning.feedback.models import Category, Event, Snapshot
from support.feedback import thumb
from support.rows import row
from tiebreak.files.models import Import
from tiebreak.jobs.models import Job
from tiebreak.projects.credentials import revoke
from tiebreak.projects.invites import create_invite
from tiebreak.projects.models import Invite, Member, Project, Token
from tiebreak.submissions.middleware import SentForm
from tiebreak.webhooks.models import Webhook
from tiebreak.webhooks.subscriptions import rotate_secret

pytestmark = pytest.mark.browser
ADMIN = "/admin/p/study/"


@pytest.fixture
def double_click(monkeypatch):
    """The second click comes while the server, which has acted on the first, has not yet answered."""
    keep, claim, posts = SentForm.keep, SentForm.claim, []

    def keep_once_clicked_again(form, *arguments):
        for _ in range(250):
            if posts.count(form.key) < 2:
                time.sleep(0.02)
        keep(form, *arguments)

    def click(page, name):
        posts.clear()
        with monkeypatch.context() as patch:
            patch.setattr(SentForm, "claim", lambda form, request: posts.append(form.key) or claim(form, request))
            patch.setattr(SentForm, "keep", keep_once_clicked_again)
            button = page.get_by_role("button", name=name, exact=True).first
            with page.expect_event("load"):
                button.evaluate("button => { button.click(); setTimeout(() => button.click(), 200); }")
        assert posts == posts[:1] * 2

    return click


@pytest.fixture
def curator(new_page, signed_in, sign_in):
    signed_in("curator")
    page = new_page()
    sign_in(page, "curator")
    return page


def fill(page, url, /, **fields):
    page.goto(url)
    for name, value in fields.items():
        page.locator(f"[name={name}]").fill(value)


def test_a_double_click_joins_and_starts(project, load, new_page, double_click):
    load([row(number) for number in range(3)])
    _, invite = create_invite(project, actor="test", max_uses=1)
    fill(page := new_page(), f"/join/{invite}/", name="newcomer", password="a long password")
    double_click(page, "Join")
    expect(page).to_have_url("/p/study/")

    _, entry = create_link(project, actor="test", name="Pilot", consent="Agree.", quota=2, completion_code="DONE")
    fill(page := new_page(phone=True), f"/enter/{entry}/", worker_id="w1")
    page.get_by_label("I have read this").check()
    double_click(page, "Start")
    expect(page).to_have_url("/p/study/")
    assert Worker.objects.count() == 1


def test_a_double_click_acts_once_in_the_admin(load, curator, double_click, jsonl):
    load([row(winner="a", annotator="hasty")])
    gold = {"prompt": "Two and two?", "response_a": "Four.", "response_b": "Five."}
    for url, fields, button, made in (
        (f"decide/exclude/?ids={Annotator.objects.get().pk}", {"reason": "Too quick"}, "Exclude", "Decision saved"),
        (f"adjudication/{Comparison.objects.get().pk}/", {}, "Both are bad", "Both are bad."),
        ("gold/write/", gold, "Add gold", "Two and two?"),
        ("snapshot/", {"name": "Before"}, "Take the snapshot", "Before"),
        ("settings/", {"overlap": "4"}, "Save settings", "The settings are saved."),
        ("feedback/category/add/", {"name": "billing"}, "Save", "was added successfully"),
        ("projects/project/add/", {"name": "Second"}, "Create project", "Start with a file."),
    ):
        fill(curator, ADMIN + url, **fields)
        double_click(curator, button)
        expect(curator.locator("body")).to_contain_text(made)
    assert (Gold.objects.count(), Snapshot.objects.count(), Project.objects.count()) == (1, 1, 2)

    curator.goto(ADMIN + "import/")
    curator.locator("input[type=file]").set_input_files(jsonl([row(5)]))
    double_click(curator, "Preview")
    double_click(curator, "Import")
    expect(curator.locator("#job-panel")).to_contain_text("Waiting for a worker")
    assert Job.objects.filter(kind="import").count() == 1


def test_a_double_click_reports_no_failure_on_the_other_forms(project, load, curator, double_click, settings):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["127.0.0.0/8"]
    load([row(number, winner="a", annotator=name) for number in range(2) for name in ("first", "second")])
    load([thumb("down", prompt="Why?", response="Because.")], "--kind", "feedback")
    curator.on("dialog", lambda dialog: dialog.accept())

    def send(url, /, *buttons, **fields):
        fill(curator, ADMIN + url, **fields)
        for button in buttons:
            if button == "Preview":
                with curator.expect_event("load"):
                    curator.get_by_role("button", name=button).click()
            else:
                double_click(curator, button)
            expect(curator.locator(".tb-error, .errorlist, .errornote, [role=alert].tb-bad")).to_have_count(0)
            expect(curator.locator("body")).not_to_contain_text(
                re.compile("expired|not found|has already|Still working")
            )

    first, batch = Annotator.objects.get(name="first").pk, Import.objects.earliest("pk").pk
    send("", "Refit")
    send(f"jobs/job/{Job.objects.latest('pk').pk}/change/", "Cancel job", "Retry")
    send("annotations/gold/", "Add starter gold")
    send(f"gold/{Gold.objects.latest('pk').pk}/edit/", "Save", explanation="Mended.")
    send(f"projects/member/{Member.objects.get().pk}/change/", "Save")
    send("entry-link/", "Create link", name="Pilot", consent="Agree.", quota="2", completion_code="DONE")
    send("crowds/entrylink/", re.compile("^Revoke"))
    send("webhook/", "Add webhook", url="http://127.0.0.1:9/")
    webhook = f"webhooks/webhook/{Webhook.objects.get().pk}/change/"
    for button in ("Switch off", "Switch on", "Rotate the secret", "Remove"):
        send(webhook, button)
    send("endpoints/price/add/", "Save", model="large", input="1", output="2")
    send(f"thumbs/{Event.objects.get().pk}/rival/", "Queue the comparison", response="For this reason.")
    send(f"decide/suspend/?ids={first}", "Suspend", reason="Too quick")
    send(f"decisions/undo/?entries={project.audit_entries.latest('pk').pk}", "Undo", reason="A mistake")
    send(f"annotators/{first}/kind/model/", "Change")
    send("rename/", "Preview", "Confirm", old="model-alpha", new="model-gamma")
    send("erase/", "Preview", "Erase for good", containing="Question 1")
    send(f"imports/{batch}/retract/", "Preview", "Retract")
    send("", "Vote yourself")
    send("delete/", "Delete for good", confirm="study")
    expect(curator.get_by_text("Deleted the project study")).to_be_visible()


def test_a_ready_page_shows_the_same_secret_after_a_double_click_and_a_reload(
    curator, double_click, settings, live_server
):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["127.0.0.0/8", "::1/128"]
    for url, fields, model in (
        ("token/", {"name": "pipeline"}, Token),
        ("invite/", {}, Invite),
        ("webhook/", {"url": live_server.url}, Webhook),
    ):
        fill(curator, ADMIN + url, **fields)
        double_click(curator, curator.locator("form.tb-form .tb-primary").inner_text())
        secret = curator.locator("#secret").input_value()
        curator.reload()
        expect(curator.locator("#secret")).to_have_value(secret)
        assert model.objects.count() == 1


def test_a_ready_page_says_on_reload_that_its_secret_was_withdrawn(curator, settings, live_server):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["127.0.0.0/8", "::1/128"]
    for url, fields, model, withdraw in (
        ("token/", {"name": "pipeline"}, Token, revoke),
        ("invite/", {}, Invite, revoke),
        ("webhook/", {"url": live_server.url}, Webhook, rotate_secret),
    ):
        fill(curator, ADMIN + url, **fields)
        curator.locator("form.tb-form .tb-primary").click()
        expect(curator.locator("#secret")).to_be_visible()
        withdraw(model.objects.get(), actor="test")
        curator.reload()
        expect(curator.get_by_role("heading", name="That secret has been withdrawn")).to_be_visible()
        assert model.objects.count() == 1


def test_a_stale_tab_saves_only_what_it_changed_and_asks_before_it_replaces(project, curator):
    def save(page, button="Save settings"):
        with page.expect_event("load"):
            page.get_by_role("button", name=button, exact=True).click()
        project.refresh_from_db()

    other, third = curator.context.new_page(), curator.context.new_page()
    fill(curator, ADMIN + "settings/", guidelines="Prefer\nthe truth.")
    curator.locator("[name=auto_suspend]").check()
    fill(other, ADMIN + "settings/", overlap="4")
    fill(third, ADMIN + "settings/", guidelines="Prefer brevity.")
    save(curator)
    save(other)
    assert (project.guidelines, project.settings) == ("Prefer\nthe truth.", {"auto_suspend": True, "overlap": 4})
    save(third)
    expect(third.locator(".tb-error")).to_contain_text(
        "While you were editing, this was changed to “Prefer the truth.”"
    )
    assert project.guidelines == "Prefer\nthe truth."
    save(third)
    assert (project.guidelines, project.settings) == ("Prefer brevity.", {"auto_suspend": True, "overlap": 4})

    category = Category.objects.create(project=project, name="billing")
    fill(curator, f"{ADMIN}feedback/category/{category.pk}/change/", keywords="refund")
    fill(other, curator.url, tools="pay")
    save(curator, "Save")
    save(other, "Save")
    assert Category.objects.values_list("keywords", "tools").get(pk=category.pk) == ("refund", "pay")


def test_a_stale_tab_asks_before_it_replaces_a_ruling(load, curator):
    load([row(winner="a")])
    other, url = curator.context.new_page(), f"{ADMIN}adjudication/{Comparison.objects.get().pk}/"
    fill(other, url, reason="B is shorter.")
    fill(curator, url)
    for page, answer, standing in ((curator, "a", "a"), (other, "b", "a"), (other, "b", "b")):
        with page.expect_event("load"):
            page.locator(f"button[value={answer}]").click()
        assert Judgment.objects.rulings().get().winner == standing
        if answer != standing:
            expect(page.get_by_role("alert")).to_contain_text("While this page was open, curator ruled")
    assert Judgment.objects.rulings().get().reason == "B is shorter."


def test_the_second_half_of_a_slow_double_click_does_nothing_on_the_next_page(load, curator):
    load([row(number, winner=side, annotator=side) for number in range(2) for side in "ab"])
    curator.goto(f"{ADMIN}adjudication/{Comparison.objects.earliest('pk').pk}/")
    with curator.expect_event("load"):
        curator.locator("button[value=a]").click()
    curator.locator("button[value=a]").hover()
    curator.mouse.down(click_count=2)
    curator.mouse.up(click_count=2)
    with curator.expect_event("load"):
        curator.get_by_role("button", name="Leave for later").click()
    assert Judgment.objects.rulings().count() == 1


def test_going_back_to_a_form_does_not_bring_back_old_values(project, curator):
    def save(page, **fields):
        for name, value in fields.items():
            page.locator(f"[name={name}]").fill(value)
        with page.expect_event("load"):
            page.get_by_role("button", name="Save settings").click()

    fill(curator, ADMIN + "settings/")
    save(curator, overlap="4")
    fill(other := curator.context.new_page(), ADMIN + "settings/")
    save(other, overlap="7")
    curator.go_back()
    save(curator, currency="EUR")
    project.refresh_from_db()
    assert project.settings == {"overlap": 7, "currency": "EUR"}
