import gzip
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from annotations.models import Comparison, Prompt
from support.rows import row
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run

IMPORTS = "/api/v1/projects/study/imports/"
LINES = "".join(json.dumps(row(number, question=f"Mapped {number}")) + "\n" for number in range(3)).encode()


def finished(client, answer):
    assert answer.status_code == 202, answer.text
    run(answer.json()["id"])
    return client.get(answer["Location"]).json()


def upload():
    return SimpleUploadedFile("rows.jsonl", LINES)


@pytest.mark.parametrize(
    "send",
    [
        lambda client: client.post(IMPORTS, {"file": upload(), "map": "prompt=question"}, format="multipart"),
        lambda client: client.post(IMPORTS, {"file": upload(), "map": '{"prompt": "question"}'}, format="multipart"),
        lambda client: client.post(
            IMPORTS, {"rows": [json.loads(line) for line in LINES.splitlines()], "map": {"prompt": "question"}}
        ),
        lambda client: client.post(IMPORTS + "?map=prompt=question", LINES, content_type="application/x-ndjson"),
        lambda client: client.post(
            IMPORTS + "?map=prompt=question", gzip.compress(LINES), content_type="application/gzip"
        ),
    ],
)
def test_a_service_imports_in_every_form(api, send):
    service = api("service")
    assert finished(service, send(service))["result"]["added"] == 3
    assert sorted(Prompt.objects.values_list("text", flat=True)) == ["Mapped 0", "Mapped 1", "Mapped 2"]
    [listed] = service.get(IMPORTS).json()["results"]
    assert (listed["actor"], listed["report"]["added"]) == ("service", 3)
    assert service.get(f"/api/v1/imports/{listed['id']}/").json() == listed


def test_a_dry_run_in_the_query_holds_for_any_body(api):
    curator = api("curator")
    assert finished(curator, curator.post(IMPORTS + "?dry_run=true", {"rows": [row()]}))["result"]["added"] == 1
    assert not Comparison.objects.exists()


def test_a_bad_row_stops_the_import_unless_skipped(api):
    curator, rows = api("curator"), [row(0), row(1, winner="c")]
    job = finished(curator, curator.post(IMPORTS, {"rows": rows}))
    assert job["status"] == "failed"
    assert "line 2: winner must be" in job["error"]
    report = finished(curator, curator.post(IMPORTS, {"rows": rows, "skip_bad": True}))["result"]
    assert (report["added"], [bad["line"] for bad in report["rejected"]]) == (1, [2])


def test_rows_are_mended_as_a_files_are(api):
    curator, body = api("curator"), json.dumps({"rows": [row(prompt="a\0b\ud83d", confidence=float("nan"))]})
    job = finished(curator, curator.post(IMPORTS, body, content_type="application/json"))
    assert job["result"]["replaced_characters"] == 2
    assert Prompt.objects.get().text == "a\ufffdb\ufffd"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "file"),
        ({"file": "/some/path"}, "file"),
        ({"rows": []}, "rows"),
        ({"rows": {"a": 1}}, "rows"),
        ({"rows": [{}], "kind": "poems"}, "kind"),
        ({"rows": [{}], "map": {"colour": "x"}}, "map"),
        ({"rows": [{}], "map": {"prompt": 1}}, "map"),
        ({"rows": [{}], "map": ["prompt"]}, "map"),
        ({"rows": [{}], "dryrun": True}, "dryrun"),
    ],
)
def test_bad_options_are_refused_before_a_job_is_made(api, body, field):
    answer = api("curator").post(IMPORTS, body)
    assert (answer.status_code, list(answer.json())) == (400, [field])
    assert not Job.objects.exists()


def test_a_second_file_is_refused_not_dropped(api):
    answer = api("curator").post(IMPORTS, {"file": [upload(), upload()]}, format="multipart")
    assert (answer.status_code, list(answer.json())) == (400, ["file"])


def test_a_file_over_the_limit_or_cut_short_is_refused(api):
    curator = api("curator")
    for length, status in ((2**40, 413), (len(LINES) + 1, 400)):
        wire = {"CONTENT_LENGTH": str(length), "wsgi.input": upload()}
        assert curator.post(IMPORTS, LINES, content_type="application/x-ndjson", **wire).status_code == status


def test_annotators_may_not_import(api):
    assert api("annotator").post(IMPORTS, {"rows": [row()]}).status_code == 403
