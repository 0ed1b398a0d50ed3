import json

from django.core.files.uploadedfile import SimpleUploadedFile

from support.rows import row
from tiebreak.files.models import Import
from tiebreak.jobs.models import Job
from tiebreak.jobs.running import run

SUM = {"prompt": "Twelve squared?", "response_a": "124", "response_b": "144", "model_a": "birch", "model_b": "alder"}


def read_as(report):
    return {example["line"]: dict(example["read_as"]) for example in report["examples"]}


def test_a_report_shows_three_rows_of_different_verdicts(load):
    rows = [row(at, winner="a") for at in range(5)] + [SUM | {"preference": -1, "annotator": "r1"}]
    shown = read_as(load([*rows, SUM | {"winner": "tie", "annotator": "oak", "annotator_kind": "model"}]))
    assert list(shown) == [1, 6, 7]
    assert shown[6] == {
        "prompt": "Twelve squared?",
        "verdict": "B is slightly better",
        "won": "alder: 144",
        "lost": "birch: 124",
        "voter": "r1",
    }
    assert (shown[7]["verdict"], shown[7]["voter"]) == ("a tie", "oak (a judge model)")
    assert list(read_as(load([row(at, winner="a") for at in range(10, 15)], "--dry-run"))) == [1, 2, 3]


def test_other_kinds_show_their_fields(load):
    shown = read_as(load([{"task": "Spell it", "scores": {"alder": 1}}], "--kind", "scores"))
    assert shown == {1: {"task": "Spell it", "scores": "{'alder': 1}"}}


def test_no_example_keeps_the_start_of_an_erased_text(project, api, command, load):
    secret = "The key to the boathouse is under the third stone. " * 5
    rows = [SUM | {"prompt": secret, "winner": "a"}]
    answer = api("curator").post("/api/v1/projects/study/imports/", {"rows": rows}, format="json")
    run(answer.json()["id"])
    assert "boathouse" in json.dumps(Job.objects.get(pk=answer.json()["id"]).result)
    command("erase", "study", "--containing", secret, "--yes")
    assert load(rows)["examples"] == []
    stored = [*Job.objects.values_list("result"), *Import.objects.values_list("report")]
    assert "boathouse" not in json.dumps(stored)


def test_the_admin_shows_them_before_the_import_and_follows_the_mapping(project, admin_client):
    file = SimpleUploadedFile("votes.jsonl", json.dumps(SUM | {"winner": "a", "second_look": "b"}).encode())
    review = admin_client.post("/admin/p/study/import/", {"file": file, "kind": "comparisons"})["Location"]
    assert '<dt>Won</dt><dd dir="auto">birch: 124' in admin_client.get(review).text
    assert '<dt>Won</dt><dd dir="auto">alder: 144' in admin_client.post(review, {"map_winner": "=second_look"}).text
    assert not project.imports.exists()
