"""Columns and shapes that `import` and `rank` must read alike."""

import json

import pytest
from django.core.management import CommandError

from annotations.models import Judgment
from learning import rank
from tiebreak.errors import BadInput

HEADER = "instruction,output_1,output_2,model_1,model_2,preference\n"
SIDES = {f"response_{side}": {"id": side, "text": side, "model_id": side * 2} for side in "ab"}
DATA = {"prompt": "Q", "answer1": "a", "answer2": "b", "model1": "aa", "model2": "bb"}
RIGHT = {"completed_by": 1, "result": [{"value": {"selected": "right"}}]}


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "votes.csv").write_text(text)
        return tmp_path / "votes.csv"

    return write


def stored():
    return list(Judgment.objects.order_by("pk").values_list("preference", flat=True))


@pytest.mark.parametrize(("codes", "winners"), [("221", "1=a,2=b"), ("110", "0=a,1=b")])
@pytest.mark.parametrize("shaped", [False, True])
def test_codes_for_the_sides_are_not_taken_for_grades(command, table, codes, winners, shaped):
    rows = "".join(f"{'more,' * shaped}Q,one,two,x,y,{code}\n" for code in codes)
    path, advice = table("input," * shaped + HEADER + rows), f"--map winner=preference --winners {winners}"
    with pytest.raises(CommandError, match=advice):
        command("import", "study", path)
    with pytest.raises(BadInput, match=advice):
        rank(path)
    command("import", "study", path, *advice.split())
    assert stored() == [-3, -3, 3]
    assert command("rank", path, *advice.split())["models"][0]["name"] == "y"


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("model_a,model_b,preference\nx,y,2\n", []),
        ("left,right,preference\nx,y,2\n", ["--map", "preference=preference"]),
        ("left,right,preference\n" + "x,y,2\n" * 300 + "x,y,-1\n", []),
    ],
    ids=["our names", "mapped", "a late negative"],
)
def test_grades_stay_grades(command, table, text, flags):
    command("import", "study", path := table(text), *flags)
    assert stored()[0] == 2
    assert command("rank", path, *flags)["models"][0]["name"] == "x"


@pytest.mark.parametrize(("name", "yes", "no"), [("tie", "1", "0"), ("Draw", "TRUE", "FALSE"), ("is_tie", "yes", "")])
def test_a_tie_beside_a_winner_and_a_loser_is_no_win(command, table, name, yes, no):
    path = table(f"winner,loser,{name}\n" + f"x,y,{yes}\n" * 3 + f"x,y,{no}\n")
    command("import", "study", path)
    assert stored() == [0, 0, 0, 3]
    assert rank(path)["tie_probability"] == 0.75
    with pytest.raises(BadInput, match="line 2: tie must be"):
        rank(table(f"winner,loser,{name}\nx,y,perhaps\n"))


def test_a_tie_beside_a_chosen_response_is_no_win(load):
    load([{"prompt": "Q", "chosen": "one", "rejected": "two", "is_tie": tied} for tied in (True, False)])
    assert stored() == [0, 3]


@pytest.mark.parametrize("more", ["prompt", "input"])
def test_rank_names_the_columns_that_it_ignores(command, table, capsys, more):
    report = command("rank", table(f"model_a,model_b,winner,Evaluator,Votes,n,{more}\nx,y,a,annotator-1,9,9,Q\n"))
    assert report["notes"] == [
        "Extra columns, taken as metadata: Votes, n. If one is a field, read it with --map FIELD=COLUMN."
    ]
    assert report["notes"][0] in capsys.readouterr().err
    assert report["annotators"][0]["name"] == "annotator-1"


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "Q", **SIDES, "preference": "PREFER_B"},
        {"id": 1, "data": DATA, "annotations": [RIGHT]},
        {"prompt": "Q", "chosen": "b", "rejected": "a", "chosen_model": "bb", "rejected_model": "aa"},
        {"model_a": "aa", "model_b": "bb", "north": "b", "south": "bb"},
    ],
)
def test_rank_reads_the_shapes_that_import_does(tmp_path, record):
    (path := tmp_path / "log.json").write_text(json.dumps([record]))
    assert [model["name"] for model in rank(path, plain=True)["models"]] == ["bb", "aa"]


def test_a_bad_value_is_named_by_its_record(tmp_path):
    records = [{"model_a": "x", "model_b": "y", "north": "a", "south": "b", "count": count} for count in (1, 0)]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    with pytest.raises(BadInput, match="line 2: count"):
        rank(path)
