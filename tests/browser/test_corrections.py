"""A curator takes back an import, merges a model, erases a text and deletes the project, each after its preview."""

import pytest
from playwright.sync_api import expect

from annotations.models import Annotator, Judgment, Prompt, Response
from support.rows import row
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run
from tiebreak.projects.models import Project

pytestmark = pytest.mark.browser


def test_each_correction_shows_its_preview_and_then_acts(new_page, load, signed_in, sign_in, serious_violations):
    load([row(number, winner="a", annotator="gpt") for number in range(3)])
    load([row(7, model_a="modle-alpha", winner="b")])
    signed_in("curator")
    page = new_page()
    sign_in(page, "curator")

    def click(role, name):
        page.get_by_role(role, name=name).first.click()

    def confirm(previewed, button, outcome):
        click("button", "preview")
        expect(page.locator("#preview")).to_contain_text(previewed)
        assert serious_violations(page) == []
        click("button", button)
        page.wait_for_url("**/corrections/**")
        for job in Job.objects.due():
            run(job.pk)
        expect(page.locator("#job-panel")).to_contain_text(outcome)

    for link, button, outcome, votes in (
        ("Retract this", "Retract", "Retracted", 3),
        ("Undo the", "Restore", "Restored", 4),
    ):
        page.goto("/admin/p/study/files/import/")
        click("link", "rows-1.jsonl")
        click("link", link)
        confirm("votes 1", button, outcome)
        assert Judgment.objects.count() == votes

    click("link", "Data")
    click("link", "Rename or merge")
    page.get_by_label("Current name").fill("modle-alpha")
    page.get_by_label("New name").fill("model-beta")
    click("button", "preview")
    # A changed answer is previewed again, not acted on.
    page.get_by_label("New name").fill("model-alpha")
    click("button", "Confirm")
    expect(page.locator("#preview")).to_contain_text("into model-alpha")
    confirm("cannot be undone", "Confirm", "Merged")
    assert Response.objects.filter(model="model-alpha").count() == 4

    page.goto(f"/admin/p/study/annotations/prompt/{Prompt.objects.latest('pk').pk}/change/")
    click("link", "Erase this prompt")
    confirm("Votes that go with it: 1", "Erase for good", "Erased")
    assert Prompt.objects.count() == 3

    page.goto(f"/admin/p/study/annotations/annotator/{Annotator.objects.get().pk}/change/")
    click("link", "This is a judge model")
    expect(page.locator("#preview")).to_contain_text("3 votes would leave the results")
    click("button", "Change")
    expect(page.get_by_text("Now a judge model: gpt")).to_be_visible()

    click("link", "Settings")
    click("link", "Delete the project")
    expect(page.locator("#preview")).to_contain_text("votes 3")
    page.get_by_label("Short name").fill("study")
    click("button", "Delete for good")
    expect(page.get_by_text("Deleted the project study")).to_be_visible()
    assert not Project.objects.exists()
