import json

import pytest

from learning import rank
from tiebreak.errors import BadInput

SIDES = {f"response_{side}": {"id": side, "text": side, "model_id": side * 2} for side in "ab"}
DATA = {"prompt": "Q", "answer1": "a", "answer2": "b", "model1": "aa", "model2": "bb"}
RIGHT = {"completed_by": 1, "result": [{"value": {"selected": "right"}}]}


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
