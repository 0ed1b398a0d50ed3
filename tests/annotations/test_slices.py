import csv
import json

import pytest

from annotations import adjudication
from annotations.models import Comparison, Judgment
from annotations.slices import NONE, describe_where, parse_where
from annotations.stored_slices import ProjectSlicer
from learning.offline import log
from learning.offline.rich_log import LogSlicer
from support.rows import row
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Hints
from tiebreak.progress import silent

CHAT = [{"role": role, "content": "x" * 400} for role in ("user", "assistant", "user")]
ROWS = [
    row(0, winner="a", category="code", annotator="n10", metadata={"tags": ["x", "y"], "run": {"seed": 1.0}}),
    row(1, winner="b", category="code", annotator="n9", prompt="é" * 199, metadata={"tags": "y", "hard": True}),
    row(2, winner="a", category="safety", prompt="é" * 200, metadata={"hard": "TRUE", "run": {"seed": "1"}}),
    row(3, winner="a", prompt=CHAT, metadata=["not", "an", "object"]),
    row(4, metadata={"tags": "waiting"}),
    row(4, winner="tie"),
]
SLICES = {
    "category": {"code": [0, 1], "safety": [2], NONE: [3, 4]},
    "annotator": {"n9": [1], "n10": [0], NONE: [2, 3, 4]},
    "turns": {"1": [0, 1, 2, 4], "2": [3]},
    "length": {"short": [0, 1, 4], "medium": [2], "long": [3]},
    "metadata.hard": {"true": [1, 2], NONE: [0, 3, 4]},
    "metadata.run.seed": {"1": [0, 2], NONE: [1, 3, 4]},
    "metadata.tags": {"waiting": [4], "x": [0], "y": [0, 1], NONE: [2, 3]},
}


def of_file(data, *fields):
    return LogSlicer(log.open_log(data, Hints(), silent, fields=fields).study)


def keys():
    return list(Judgment.objects.order_by("pk").values_list("pk", flat=True))


def places(groups, ids):
    return [(value, sorted(map(ids.index, votes))) for value, votes in groups.items()]


@pytest.fixture(params=["file", "project"])
def sliced(request, project, load, jsonl):
    """A slicer of ROWS, and its votes' ids."""
    if request.param == "file":
        return of_file(jsonl(ROWS)), list(range(5))
    load(ROWS)
    return ProjectSlicer(project), keys()


def test_a_file_and_a_project_have_the_same_slices_in_the_same_order(sliced):
    slicer, ids = sliced
    assert [name for name in slicer.fields() if name != "import"] == list(SLICES)
    assert list(slicer.values()) == slicer.fields()
    for name, wanted in SLICES.items():
        assert slicer.values()[name] == list(wanted)
        assert places(slicer.split(name), ids) == list(wanted.items())


def test_values_of_a_field_are_alternatives_and_fields_must_all_match(sliced):
    slicer, ids = sliced
    where = parse_where(["category=code", " category = safety ", "metadata.hard=True"])
    assert describe_where(where) == "category is code or safety and metadata.hard is true"
    assert (chosen := slicer.select(where)) == {ids[1], ids[2]}
    assert places(slicer.split("length", chosen), ids) == [("short", [1]), ("medium", [2])]
    assert (slicer.select({}), slicer.select({"category": [NONE], "annotator": ["n9"]})) == (None, set())


def test_an_unknown_field_or_value_lists_the_known_ones(sliced):
    for given, cause in {
        "category=saftey": r"Did you mean 'safety'\? The known ones are: code, safety",
        "categry=code": "There is no field 'categry'.* category, annotator",
        "metadata.tag=x": "Did you mean 'metadata.tags'",
        "metadata=x": "There is no field 'metadata'",
        "length=huge": "short, medium, long",
        "category=": "FIELD=VALUE",
        "": "FIELD=VALUE",
    }.items():
        with pytest.raises(BadInput, match=cause):
            sliced[0].select(parse_where([given]))


def test_a_vote_is_under_every_import_that_brought_it(project, load):
    load(ROWS[:2])
    load(ROWS[1:3])
    first, second = map(str, project.imports.order_by("pk").values_list("pk", flat=True))
    assert places(ProjectSlicer(project).split("import"), keys()) == [(first, [0, 1]), (second, [1, 2])]


def test_a_value_of_other_votes_is_known_and_selects_nothing(project, load):
    load(ROWS)
    slicer = ProjectSlicer(project, keys()[:2])
    assert slicer.select({"category": ["safety"]}) == set()
    assert list(slicer.split("annotator")) == ["n9", "n10"]
    with pytest.raises(BadInput, match="code, safety"):
        slicer.select({"category": ["poems"]})


def test_a_ruling_stays_in_the_slices_of_the_vote_that_it_replaces(project, load, command, tmp_path):
    load(ROWS[:2])
    adjudication.rule(Comparison.objects.earliest("pk"), "b", actor="test")
    command("export", "study", "--format", "judgments", "-o", path := tmp_path / "votes.jsonl")
    for slicer, ids in ((ProjectSlicer(project), keys()), (of_file(path), [0, 1, 2])):
        assert places(slicer.split("metadata.tags"), ids) == [("x", [0, 2]), ("y", [0, 1, 2])]
        assert "metadata.curator" not in slicer.fields()
    assert list(map(len, ProjectSlicer(project).split("import").values())) == [3]


BARE = [
    {
        "model_a": "x",
        "model_b": "y",
        "winner": "ab"[n % 2],
        "Category": ["code", ""][n % 2],
        "lang": ["en", "de"][n // 20],
    }
    | {"metadata": {"tier": n // 30}}
    for n in range(40)
]


@pytest.mark.parametrize("kind", ["jsonl", "csv", "rows"])
def test_a_bare_log_is_sliced_by_columns(kind, jsonl, tmp_path, monkeypatch):
    monkeypatch.delattr(log, "_rich_log")
    data = BARE if kind == "rows" else jsonl(BARE)
    if kind == "csv":
        with (data := tmp_path / "votes.csv").open("w", newline="") as file:
            cells = ({**one, "metadata": json.dumps(one["metadata"])}.values() for one in BARE)
            csv.writer(file).writerows([BARE[0], *cells])
    slicer = of_file(data, "category", "metadata.lang", "metadata.tier")
    assert slicer.select({"category": ["code"], "metadata.lang": ["de"], "metadata.tier": ["0"]}) == {
        20,
        22,
        24,
        26,
        28,
    }
    with pytest.raises(BadInput, match=r"Did you mean 'metadata.lang'.* metadata.tier"):
        of_file(data, "metadata.lng").split("metadata.lng")
    assert len(of_file(data).study.votes) == 2


def test_a_bare_log_without_the_field_is_still_summed(jsonl):
    slicer = of_file(jsonl([{"model_a": "x", "model_b": "y", "winner": "a", "lang": "en"}] * 40), "category")
    assert (len(slicer.study.votes), slicer.groups("category")) == (1, {})
    with pytest.raises(BadInput, match=r"The fields with values are: metadata.lang"):
        slicer.split("category")


def test_a_bare_logs_extra_columns_are_read_as_an_import_reads_them(project, command, tmp_path):
    lines = ["model_a,model_b,winner,tags,email", "x,y,a,\"['p', 'q']\",a@b.org", "x,y,b,nan,c", "y,x,b, q ,d"]
    (path := tmp_path / "votes.csv").write_text("\n".join(lines))
    command("import", "study", path)
    read = of_file(path, "metadata.tags", "metadata.email")
    for slicer, ids in ((ProjectSlicer(project), keys()), (read, [0, 1, 2])):
        assert places(slicer.split("metadata.tags"), ids) == [("p", [0]), ("q", [0, 2]), (NONE, [1])]
        assert "metadata.email" not in slicer.fields()
