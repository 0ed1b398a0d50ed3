import io
import json
import zipfile
from pathlib import Path

import pytest
from django.core.management import CommandError

from annotations.exports.formats import FORMATS
from annotations.exports.slices import file_labels
from support.feedback import thumb
from support.results import exported
from support.rows import row

ROWS = [
    row(
        number,
        winner="a",
        category=["code", "../safety"][number % 2],
        annotator=name,
        metadata={"even": not number % 2},
    )
    for number in range(20)
    for name in ("ann", "bob")[: 1 + (number < 15)]
]


def prompts(file):
    return {json.loads(line)["prompt"] for line in Path(file["file"]).read_text().splitlines()}


@pytest.mark.parametrize("few", [0, 5000])
def test_where_filters_every_format_as_category_does(load, command, tmp_path, monkeypatch, few):
    monkeypatch.setattr("annotations.exports.consensus.FEW_VOTES", few)
    load([*ROWS, row(20, winner="both_bad", category="code", metadata={"even": True}), row(21, winner="both_bad")])
    load([row(22, winner="a", ranking="e" * 32, category="code", metadata={"even": True})])
    load([row(23, winner="a", ranking="f" * 32)])
    for name in FORMATS:
        wanted = exported(command, tmp_path, name, "--category=code")
        assert 0 < len(wanted) < len(exported(command, tmp_path, name))
        assert exported(command, tmp_path, name, "--where=metadata.even=true", "--where=length=short") == wanted


def test_by_writes_a_file_for_each_value_and_a_prompt_keeps_its_side(load, command, tmp_path):
    load(ROWS)
    flags = ("--by=annotator", "--where=category=code", "--test-share=0.3", "--card")
    report = command("export", "study", "--format=dpo", "-o", tmp_path / "out.jsonl", *flags)
    names = [f"out.{name}.{side}.jsonl" for name in ("ann", "bob") for side in ("train", "test")]
    assert [Path(one["file"]).name for one in report["files"]] == names
    ann_train, ann_test, bob_train, bob_test = map(prompts, report["files"])
    assert (len(ann_train | ann_test), len(bob_train | bob_test), report["rows"]) == (10, 8, 18)
    assert (bob_train <= ann_train, set() < bob_test <= ann_test, ann_train & ann_test) == (True, True, set())
    card = Path(report["card"]).read_text()
    for part in ("| `where` | category=code |", "| `by` | annotator |", '"config_name": "bob"'):
        assert part in card


def test_file_names_are_safe_and_distinct():
    values = ["../x", "x", "X", "a/b", "a\\b", "", "..", "\n", "é" * 300, "é" * 301, "𠀀" * 200, "(none)", "数学"]
    labels = file_labels(values)
    assert len({label.casefold() for label in labels.values()}) == len(values)
    assert all(0 < len(label.encode()) < 180 and not {*"./\\\n"} & {*label} for label in labels.values())
    assert (labels["(none)"], labels["数学"]) == ("none", "数学")


def test_the_api_and_the_admin_give_a_zip(load, api, signed_in):
    load(ROWS)
    query = {"format": "pairs", "by": "category", "where": ["annotator=ann", "annotator=bob"]}
    web = signed_in("curator")
    for answer in (
        api("viewer").get("/api/v1/projects/study/export/", query),
        web.post("/admin/p/study/export/", query),
    ):
        archive = zipfile.ZipFile(io.BytesIO(b"".join(answer.streaming_content)))
        assert archive.namelist() == ["study-pairs.safety.jsonl", "study-pairs.code.jsonl"]
    assert "The known ones are: ann, bob." in web.post("/admin/p/study/export/", query | {"where": "annotator=x"}).text


def test_by_needs_a_file_name_and_a_vote(load, command):
    load([*ROWS, row(20, winner="a", category="poems")])
    asked = ("export", "study", "--format=dpo", "--by=category")
    assert "Rows by category: ../safety 10, code 10, poems 1." in command(*asked, "--dry-run")["notes"]
    with pytest.raises(CommandError, match="-o FILE"):
        command(*asked)
    with pytest.raises(CommandError, match="no file to write"):
        command(*asked, "--dry-run", "--where=category=poems", "--where=annotator=ann")


def test_feedback_rows_have_a_category_and_a_prompt_and_no_other_field(load, command, tmp_path):
    load(ROWS[:1])
    load([thumb(prompt="Why? " * 50, response="So.", category="debugging")], "--kind=feedback")
    for where, count in {"category=debugging": 1, "length=medium": 1, "turns=1": 3, "annotator=ann": 2}.items():
        assert len(exported(command, tmp_path, "kto", f"--where={where}")) == count
    files = command("export", "study", "--format=kto", "--by=metadata.even", "-o", tmp_path / "kto.jsonl")["files"]
    assert [(one["value"], one["rows"]) for one in files] == [("true", 2), ("(none)", 1)]
