"""A new user clicks from prompts to a verdict."""

import pytest
from playwright.sync_api import expect

from support.stand_in import completion, responses_in, usual
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run

pytestmark = pytest.mark.browser


def test_from_prompts_to_a_verdict(project, new_page, sign_in, signed_in, stand_in, settings, serious_violations):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["127.0.0.0/8"]
    stand_in.answer = lambda body: usual(body) if responses_in(body) else completion(f"{body['model']} answer")
    signed_in("curator")
    sign_in(page := new_page(), "curator")

    def click(name, role="link"):
        page.get_by_role(role, name=name, exact=True).first.click()

    def next_step(name):
        click("From prompts to a verdict")
        expect(page.locator("[aria-current=step] .tb-primary")).to_have_text(name)
        click(name)

    def finish_job(kind):
        expect(page.get_by_text("Waiting for a worker")).to_be_visible()
        run(Job.objects.get(kind=kind).pk)

    page.goto("/admin/p/study/")
    click("Start from prompts")
    assert serious_violations(page) == []
    click("Paste prompts")
    page.get_by_label("Prompts").fill("\n".join(f"Question {number}?" for number in range(20)))
    click("Import", "button")
    finish_job("import")
    page.goto("/admin/p/study/steps/")
    for name, model in (("new", "good"), ("old", "poor")):
        next_step("Add an endpoint")
        for label, value in {"Name": name, "URL": stand_in.url, "Model": model}.items():
            page.get_by_label(label, exact=True).fill(value)
        assert serious_violations(page) == []
        click("Add endpoint", "button")
        click("Make a test call", "button")
        expect(page.get_by_text(f"It said: {model} answer")).to_be_visible()

    next_step("Generate responses")
    for name in ("new", "old"):
        page.get_by_role("checkbox", name=name).check()
    for kind, done in (("generate", "Responses generated: 40"), ("judge", "Comparisons judged by new: 20")):
        click("Estimate", "button")
        expect(page.get_by_text("Calls to make: 40")).to_be_visible()
        assert serious_violations(page) == []
        click("Start", "button")
        finish_job(kind)
        expect(page.get_by_text(done)).to_be_visible(timeout=15_000)
        next_step("Judge the comparisons" if kind == "generate" else "Invite annotators")

    page.goto("/admin/p/study/judges/")
    expect(page.get_by_text("nothing is known of how good it is")).to_be_visible()
    assert serious_violations(page) == []
    click("From prompts to a verdict")
    click("See the verdict")
    expect(page.get_by_role("heading", name="By judge models alone: new is better than old")).to_be_visible()
