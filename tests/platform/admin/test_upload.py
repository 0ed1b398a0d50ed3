import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from support.rows import row
from tiebreak.jobs.running import run
from tiebreak.projects.configuring import find_or_create_project

GOOD = json.dumps(row())


@pytest.fixture
def upload(project, signed_in):
    """Uploads the lines, runs the job, and returns the page that followed it."""
    web = signed_in("curator")

    def send(*lines, **options):
        file = SimpleUploadedFile("<b>rows.jsonl", "\n".join(lines).encode())
        response = web.post("/admin/import/", {"file": file, "kind": "comparisons", **options})
        if response.status_code == 200:
            return response
        assert "Waiting for a worker" in web.get(response.url).text
        run(project.jobs.first().pk)
        return web.get(response.url)

    return send


def test_a_bad_line_stops_the_import_and_is_named(project, upload):
    page = upload(GOOD, "not JSON")
    assert "Nothing was imported" in page.text
    assert "<td>&lt;b&gt;rows.jsonl</td><td>2</td>" in page.text
    assert not project.imports.exists()


def test_bad_lines_can_be_skipped_and_columns_mapped(project, upload, signed_in):
    page = upload(GOOD.replace('"prompt"', '"question"'), "not JSON", skip_bad="on", mapping="prompt = question")
    assert (page.context["report"]["added"], page.context["report"]["rejected_count"]) == (1, 1)
    assert project.prompt_set.get().text == "Question 0?"
    stranger = signed_in("curator", "stranger", find_or_create_project("other"))
    assert stranger.get(page.request["PATH_INFO"]).status_code == 404


def test_a_dry_run_adds_nothing(project, upload):
    assert "Would be added" in upload(GOOD, dry_run="on").text
    assert not project.imports.exists()


def test_a_bad_mapping_is_refused_before_any_job(project, upload):
    assert "Line 1" in upload(GOOD, mapping="prompt").context["form"].errors["mapping"][0]
    assert not project.jobs.exists()
