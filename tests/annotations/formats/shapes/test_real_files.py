import pytest
from django.core.management import CommandError
from django.db.models import Sum

from annotations.models import Annotator, Gold, Judgment

JUDGE = ("--annotator-kind", "model")
# Options, format, rows, votes and annotators.
FILES = {
    "llmfao/crowd-comparisons.csv": ((), "csv/rows", 8931, 8931, 124),
    "llmfao/votes.jsonl.gz": ((), "jsonl/rows", 8931, 8931, 124),
    "llmfao/gold.jsonl": (("--kind", "gold"), "jsonl/rows", 7, 0, 0),
    "llmfao/gpt4-crowd-comparisons.csv": ((*JUDGE, "--annotator", "gpt-4"), "csv/rows", 2139, 2139, 1),
    "mtbench/human.jsonl": ((), "jsonl/rows", 3355, 3355, 65),
    "mtbench/gpt4_pair.jsonl": (JUDGE, "jsonl/rows", 2400, 2400, 1),
    "pandalm/votes.jsonl.gz": ((), "jsonl/rows", 2997, 2997, 3),
    "pandalm/judges.jsonl.gz": (JUDGE, "jsonl/rows", 1973, 1973, 2),
    "arena/human.jsonl.gz": ((), "jsonl/rows", 13_440, 13_440, 0),
    "arena/judges.jsonl.gz": (JUDGE, "jsonl/rows", 40_320, 40_320, 3),
    "arena/counts.csv": ((), "csv/rows", None, 1_670_250, 0),
    "shapes/llamafactory-dpo.json": ((), "json/llama-factory", 30, 30, 0),
    "shapes/openai-dpo.jsonl": ((), "jsonl/openai-dpo", 12, 12, 0),
    "shapes/label-studio.json": ((), "json/label-studio", 5, 5, 2),
}
UNPAIRED = "shapes/llamafactory-kto.json"


@pytest.fixture
def folder(real_data):
    return real_data / "preferences"


def test_no_file_is_left_out(folder):
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")} == {*FILES, UNPAIRED}


@pytest.mark.parametrize("name", FILES)
def test_counts(folder, project, command, name):
    options, spelled, rows, votes, annotators = FILES[name]
    rows = rows or len((folder / name).read_text().splitlines()) - 1
    report = command("import", "study", folder / name, *options)
    assert (report["format"], report["read"], report["added"], report["rejected"]) == (spelled, rows, rows, [])
    assert Judgment.objects.aggregate(total=Sum("count", default=0))["total"] == votes
    assert Annotator.objects.filter(kind="model" if "model" in options else "person").count() == annotators
    assert Gold.objects.count() == (rows if "gold" in options else 0)


def test_unpaired_rows_are_pointed_to_feedback(folder, project, command):
    with pytest.raises(CommandError, match="--kind feedback"):
        command("import", "study", folder / UNPAIRED)
