import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from support.rows import row
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project

GOOD = json.dumps(row())


@pytest.fixture
def web(signed_in):
    return signed_in("curator")


@pytest.fixture
def send(web):
    """Uploads the lines, and returns the address of their preview."""

    def post(*lines):
        file = SimpleUploadedFile("<b>rows.jsonl", "\n".join(lines).encode())
        return web.post("/admin/p/study/import/", {"file": file, "kind": "comparisons"}).url

    return post


@pytest.fixture
def upload(project, web, send):
    """Uploads the lines, starts and runs the job, and returns the page that followed it."""

    def start(*lines, **options):
        response = web.post(send(*lines), {"start": "1", **options})
        if response.status_code == 200:
            return response
        assert "Waiting for a worker" in web.get(response.url).text
        run(project.jobs.first().pk)
        return web.get(response.url)

    return start


def test_the_preview_shows_format_rows_and_columns_before_anything_starts(project, web, send, signed_in):
    review = send("question;left;right;worker;winner", "<i>Why so?;x;y;w;y", "How so?;x;y;w;2")
    page = web.get(review).text
    for shown in ("csv/rows", "&lt;i&gt;Why so?", "worker (detected)", "could mean either side"):
        assert shown in page
    changed = web.post(review, {"map_annotator": "=", "winners": "2=tie"}).text
    assert "Ignored columns: worker." in changed
    assert "could mean either side" not in changed
    assert not project.jobs.exists()
    stranger = signed_in("curator", "stranger", find_or_create_project("other"))
    assert stranger.get(review.partition("?")[0]).status_code == 404


def test_a_file_that_is_not_understood_starts_only_once_it_is_mapped(project, upload):
    lines = ("p,one,two", "Why?,So.,Thus.")
    refused = upload(*lines)
    assert "no columns are known" in refused.text
    assert "Thus." in refused.text
    assert not project.jobs.exists()
    assert upload(*lines, map_prompt="=p", map_response_a="=one", mapping="response_b = two").context["report"]["added"]


def test_a_bad_line_stops_the_import_and_is_named(project, upload, web):
    page = upload(GOOD, "not JSON")
    assert "Nothing was imported" in page.text
    assert "<td>&lt;b&gt;rows.jsonl</td><td>2</td>" in page.text
    assert not project.imports.exists()
    assert "jsonl/rows" in web.get(page.context["review"]).text


def test_skipped_lines_can_be_downloaded(project, upload, web, signed_in):
    page = upload(GOOD, "not JSON", skip_bad="on")
    report = page.context["report"]
    assert (report["added"], report["rejected_count"]) == (1, 1)
    link = f"/admin/p/study/import/rejects/{report['rejects_file']}/"
    assert link in page.text
    assert web.get(link).getvalue() == b"not JSON\n"
    stranger = signed_in("curator", "stranger", find_or_create_project("other"))
    assert [stranger.get(path).status_code for path in (page.request["PATH_INFO"], link)] == [404, 404]


def test_a_dry_run_adds_nothing(project, upload):
    assert "Would be added" in upload(GOOD, dry_run="on").text
    assert not project.imports.exists()


def test_a_bad_mapping_is_refused_before_any_job(project, upload):
    assert "Line 1" in upload(GOOD, mapping="prompt").context["form"].errors["mapping"][0]
    assert not project.jobs.exists()


def test_changing_the_options_starts_from_those_that_were_tried(project, web, upload):
    line = json.dumps({"prompt": "Why?", "answers": ["So.", "Thus."], "winner": "a"})
    nested = "response_a=answers.0\nresponse_b=answers.1"
    checked = upload(line, dry_run="on", annotator_kind="model", annotator="judge", mapping=nested)
    page = web.get(checked.context["review"])
    options = page.context["form"].options()
    assert (options.annotator_kind, options.annotator, options.dry_run) == ("model", "judge", True)
    assert 'value="model" selected' in page.text
    assert 'value="=answers.1" selected' in page.text


def test_advice_names_the_pages_controls_and_no_flags(web, send, upload):
    unmapped, coded = send("p,one,two", "Why?,So.,Thus."), send("prompt,response_a,response_b,winner", "p,x,y,2")
    for url, control in ((unmapped, "under “Columns”"), (coded, "“Winners” set to")):
        text = web.get(url).text
        assert control in text
        assert not re.search(r"[ (]--(map|winners)", text)
    spaced = web.get(send("prompt,response_a,response_b,Better answer", "p,x,y,a", "q,x,y,b")).text
    assert "Read it with winner = &#x27;Better answer&#x27; under “Columns” or" in spaced
    anonymous = [json.dumps(row(number, winner="a")) for number in range(3)]
    upload(*anonymous[:2])
    assert "use “The same votes” under “Identical votes”" in upload(*anonymous[1:]).text


@pytest.mark.parametrize(
    ("page", "kind"),
    [("router/", "scores"), ("controller/", "conversations"), ("controller/conversation/add/", "conversations")],
)
def test_an_import_link_opens_its_own_kind(web, page, kind):
    answer = web.get(f"/admin/p/study/{page}")
    link = answer.get("Location") or re.search(r'href="(/admin/p/study/import/[^"]*)"', answer.text)[1]
    assert f'value="{kind}" selected' in web.get(link).text
