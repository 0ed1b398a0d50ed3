import gzip
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from annotations.leasing import lease_next
from annotations.models import Annotator, Comparison, Judgment, Prompt, Response
from support.crowd import new_annotator
from support.rows import row
from tiebreak.files import options, pipeline
from tiebreak.files.models import Import
from tiebreak.files.readers import Source
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.models import Project

TABLES = (Prompt, Response, Comparison, Judgment, Annotator)


def test_gzip_a_byte_order_mark_and_crlf_read_as_the_clean_file(command, load, tmp_path):
    rows = [row(1, winner="a"), row(2)]
    path = tmp_path / "no-extension"
    path.write_bytes(gzip.compress("\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig")))
    assert command("import", "study", path)["added"] == 2
    assert load(rows)["duplicates"] == 2


def test_characters_that_cannot_be_stored_are_replaced_and_counted(load):
    report = load([row(response_a="half \ud83d", response_b="nul \x00 whole \U0001f600", metadata={"\x00": 1})])
    assert report["replaced_characters"] == 3
    assert {response.text for response in Response.objects.all()} == {"half \ufffd", "nul \ufffd whole \U0001f600"}


def test_skip_bad_keeps_the_rest_and_lists_the_lines(command, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join([json.dumps(row(1)), "{broken", "", "[1]", json.dumps(row(2))]))
    report = command("import", "study", path, "--skip-bad")
    assert (report["read"], report["added"], [bad["line"] for bad in report["rejected"]]) == (4, 2, [2, 4])


def test_a_dry_run_or_a_refusal_stores_nothing_not_even_the_project(command, jsonl):
    report = command("import", "new", jsonl([row(1), row(1)]), "--dry-run")
    assert (report["added"], report["duplicates"]) == (1, 1)
    with pytest.raises(CommandError, match="Nothing was imported"):
        command("import", "new", jsonl([row(1)]), jsonl([row(2, preference=9)]))
    assert not Project.objects.exists()


def test_the_row_limit_counts_over_all_files(command, jsonl):
    report = command("import", "study", jsonl([row(1), row(2)]), jsonl([row(3), row(4)]), "--max-rows", 3)
    assert (report["read"], report["added"], report["notes"][-1]) == (3, 3, "Stopped at the limit of 3 rows.")


def test_map_reads_a_field_from_another_column(load):
    load([row(verdict="b")], "--map", "winner=verdict")
    assert Judgment.objects.get().winner == "b"
    with pytest.raises(CommandError, match="Cannot map 'loser_name'"):
        load([row()], "--map", "loser_name=x")


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"", "no rows"), (b"\x1f\x8b\x08", "read")])
def test_a_file_that_cannot_be_read_is_named(command, tmp_path, content, cause):
    path = tmp_path / "rows.jsonl"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(CommandError, match=f"rows.jsonl: .*{cause}"):
        command("import", "study", path)


def test_a_killed_import_shows_nothing_and_the_next_one_clears_it_away(project, load, jsonl, monkeypatch):
    monkeypatch.setattr(pipeline, "ROWS_PER_WRITE", 2)
    load([row(0, winner="a", count=3)])
    before = [table.objects.count() for table in TABLES]
    rows = [row(number, winner="b", annotator=f"a{number}") for number in range(6)]

    def die_midway(done, total, message):
        if Judgment.with_hidden.count() > 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pipeline.import_files(
            project, [Source(jsonl(rows), "rows")], options.ImportOptions(), actor="test", progress=die_midway
        )
    assert Comparison.with_hidden.count() > 1
    assert [table.objects.count() for table in TABLES] == before
    assert Comparison.objects.get().votes == 3
    assert lease_next(new_annotator(project))[0] is None
    assert load(rows)["added"] == 6
    assert Judgment.with_hidden.count() == 7
    assert sorted(Comparison.with_hidden.values_list("votes", flat=True)) == [1, 1, 1, 1, 1, 4]


def test_numbers_that_json_cannot_write_are_missing(command, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps(row(winner="a"))[:-1] + ', "confidence": NaN, "metadata": [1e999, -Infinity, 0.5]}')
    command("import", "study", path)
    assert list(Judgment.objects.values_list("confidence", "metadata")) == [(None, "[null,null,0.5]")]


def test_rejects_can_be_mended_and_imported(command, tmp_path):
    path, rejects = tmp_path / "rows.jsonl", tmp_path / "rejects.jsonl"
    lines = [json.dumps(row(1, winner="a")), json.dumps(row(2, winner="dunno")), json.dumps(row(3))[:-1] + ";}"]
    path.write_text("\n".join(lines))
    assert command("import", "study", path, "--skip-bad", "--rejects", rejects)["rejects_file"] == str(rejects)
    assert "line 2: winner must be" in json.loads(rejects.read_text().splitlines()[0])["rejected_because"]
    rejects.write_text(rejects.read_text().replace("dunno", "b").replace(";}", "}"))
    mended = command("import", "study", rejects)
    assert (mended["added"], mended["notes"], Comparison.objects.count()) == (2, [], 3)
    with pytest.raises(CommandError, match="is being imported"):
        command("import", "study", path, "--skip-bad", "--rejects", path)


def test_a_cause_is_said_once(command, load, tmp_path):
    with pytest.raises(CommandError, match=r"line 2: .* \(also 3, 4, 5, 6, 7 and more\)") as refusal:
        load([row(), *[row(preference=9)] * 20])
    assert str(refusal.value).count("preference must be") == 1
    (tmp_path / "rows.jsonl").write_text("{'prompt': 'Python, not JSON'}\n" * 20)
    with pytest.raises(CommandError, match=r"^[^\n]*line 1: not valid JSON .* No row can be read as jsonl.$"):
        command("import", "study", tmp_path / "rows.jsonl", "--skip-bad")


def test_the_api_takes_a_table_with_its_options_and_serves_the_rejects(project, api):
    client, table = api("curator"), "left,right,winner\nx,y,1\nx,y,7,spare\n"
    client.post("/api/v1/projects/study/imports/?winners=1=b&skip_bad=true", table, content_type="text/csv")
    run((job := project.jobs.get()).pk)
    job.refresh_from_db()
    assert Judgment.objects.get().winner == "b"
    route = f"rejects/{job.result['rejects_file']}/"
    assert json.loads(client.get(f"/api/v1/projects/study/{route}").getvalue())["winner"] == "7"
    stranger = api("curator", project=find_or_create_project("other"))
    assert stranger.get(f"/api/v1/projects/other/{route}").status_code == 404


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
