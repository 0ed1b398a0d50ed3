import random

import numpy as np
import pyarrow as pa
import pytest

import learning
from annotations.formats.columns import find_layout
from tiebreak.errors import BadInput

A, B, WINNER = ["x", "y", "x", "z", "y"], ["y", "x", "z", "y", "z"], ["a", "b", "tie", "b", "a"]


def scores(report):
    return {model["name"]: model["score"] for model in report["models"]}


def simulated(texts):
    """Each comparison is shown both ways round. One annotator always picks left, and one is hasty."""
    chance, rows = random.Random(4), []
    for _ in range(500):
        prompt, (a, b), who = chance.randrange(8), chance.sample(range(4), 2), chance.randrange(6)
        lead = 3 if who == 0 else max(-3, min(3, round(a - b + chance.gauss(0, 1))))
        row = {
            "model_a": f"m{a}",
            "model_b": f"m{b}",
            "annotator": f"annotator-{who}",
            "count": chance.choice([1, 1, 2]),
        }
        row |= {"preference": lead} if who % 2 else {"winner": "a" if lead > 0 else "b" if lead else "both_bad"}
        row |= {"seconds": chance.uniform(1, 4 if who == 5 else 60), "confidence": chance.choice([None, 0.2, 0.9])}
        if texts:
            asked = [{"role": "user", "content": f"Q{prompt}"}] if who % 2 else f"Q{prompt}"
            said = {f"response_{side}": "- **item**\n" * ((model * prompt) % 5) for side, model in (("a", a), ("b", b))}
            row |= {"prompt": asked, **said}
        else:
            row["prompt_id"] = prompt
        rows.append(row)
    return rows


def assert_same_as_project(command, path):
    for flags in ([], ["--plain"]):
        ranked, stored = command("rank", path, *flags), command("leaderboard", "study", *flags)
        assert ranked["votes"] == stored["votes"]
        assert ranked["models"] == [pytest.approx(model, abs=1e-3) for model in stored["models"]]
    keys = ("name", "votes", "weight", "flags", "reasons")
    stored = command("annotators", "study")["annotators"]
    assert [[one[key] for key in keys] for one in ranked["annotators"]] == [
        [one[key] for key in keys] for one in stored
    ]
    return ranked


@pytest.mark.parametrize("texts", [False, True])
def test_a_file_ranks_as_its_import_does(command, jsonl, texts):
    command("import", "study", path := jsonl(simulated(texts)))
    worst = assert_same_as_project(command, path)["annotators"][0]
    assert (worst["name"], worst["weight"], worst["flags"][0]) == ("annotator-0", 0, "one_sided")


def test_gold_rulings_and_judge_models_count_as_in_a_project(command, jsonl):
    rows = simulated(texts=True)
    for row in rows[:60]:
        row |= {"purpose": "gold", "gold": {"winner": "a" if row["model_a"] > row["model_b"] else "b"}}
    rows[60]["purpose"] = "ruling"
    for row in rows[400:]:
        row |= {"annotator": "judge", "annotator_kind": "model"}
    command("import", "study", path := jsonl(rows))
    assert_same_as_project(command, path)


def test_lists_arrays_tables_and_rows_agree():
    expected = learning.rank(model_a=A, model_b=B, winner=WINNER)
    columns = {"model_a": A, "model_b": B, "winner": WINNER}
    assert list(scores(expected)) == ["x", "y", "z"]
    assert learning.rank(**{name: np.array(column) for name, column in columns.items()}) == expected
    assert learning.rank(pa.table(columns)) == learning.rank(pa.table(columns).to_pylist()) == expected
    unused = pa.DictionaryArray.from_arrays([1, 2, 3, 2, 1], ["junk", "a", "b", "tie"])
    assert learning.rank(pa.table(columns | {"winner": unused})) == expected


def test_long_lists_equal_their_counts():
    listed = learning.rank(model_a=A * 2000 + ["w"], model_b=B * 2000 + [" x"], winner=WINNER * 2000 + ["left"])
    counted = learning.rank(model_a=[*A, "w"], model_b=[*B, "x"], winner=[*WINNER, "a"], count=[2000] * 5 + [1])
    assert listed["votes"] == 10_001
    assert listed["models"] == [pytest.approx(model, abs=1e-3) for model in counted["models"]]


def test_plain_scores_are_log_odds():
    report = learning.rank(model_a=["x"] * 2, model_b=["y"] * 2, winner=["a", "b"], count=[30_000, 10_000], plain=True)
    assert scores(report)["x"] == pytest.approx(np.log(3) / 2, abs=1e-3)


@pytest.mark.parametrize(
    ("columns", "winners"),
    [
        ({"left": A, "right": B, "Winner": ["x", "X", "Draw", "y", "y"]}, ""),
        ({"model 1": A, "model 2": B, "label": [0, 1, 2, 1, 0]}, "0=a,1=b,2=tie"),
    ],
)
def test_other_spellings_of_the_winner(columns, winners):
    expected = scores(learning.rank(model_a=A, model_b=B, winner=WINNER))
    assert scores(learning.rank(columns, winners=winners)) == expected
    layout = find_layout(columns, winners=winners)
    assert [layout.canonical(row)["winner"] for row in pa.table(columns).to_pylist()] == WINNER


def test_models_named_like_sides_are_told_apart_by_the_whole_log():
    pairs = {"left": ["B", "C", "C"], "right": ["A", "A", "B"]}
    assert list(scores(learning.rank(pairs | {"winner": ["A", "A", "C"]}))) == ["A", "C", "B"]
    assert list(scores(learning.rank(pairs | {"winner": ["A", "A", "A"]}))) == ["C", "B", "A"]
    assert list(scores(learning.rank(winner=["A", "B"], loser=["B", "C"]))) == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"winner": ["a", "b", "q", "b", "q"]}, "Row 3: winner must be"),
        ({"winner": [1, 0, 1, 0, 2]}, "Row 1: winner '1' could mean"),
        ({"winner": ["a", None, "a", "a", "a"]}, "Row 2: the row has neither"),
        ({"model_b": [*B[:4], " "]}, "Row 5: model_b is missing"),
        ({"count": [1, 1, 1, -2, 1]}, "Row 4: count must be"),
        ({"confidence": [1, 1, 7, 1, 1]}, "Row 3: confidence must be"),
        ({"preference": [1, 1, 0, -1, 1]}, "Row 2: preference contradicts"),
        ({"winner": ["a"]}, "equally long"),
        ({"model_a": [], "model_b": [], "winner": []}, "no rows"),
        ({"winner": None}, "--map winner=COLUMN"),
    ],
)
def test_bad_input_names_its_row(change, cause):
    with pytest.raises(BadInput, match=cause):
        learning.rank(**{"model_a": A, "model_b": B, "winner": WINNER} | change)


def test_style_control_needs_texts():
    assert [one["name"] for one in learning.rank(simulated(True), style_control=True)["style"]][:2] == [
        "length",
        "lists",
    ]
    assert learning.rank(model_a=A, model_b=B, winner=WINNER, style_control=True)["style"] == []


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("llmfao/crowd-comparisons.csv", (8931, 59, 124)),
        ("llmfao/gpt4-crowd-comparisons.csv", (2139, 59, 0)),
        ("mtbench/human.jsonl", (3355, 6, 65)),
        ("mtbench/gpt4_pair.jsonl", (2400, 6, 1)),
        ("pandalm/votes.jsonl.gz", (2997, 5, 3)),
        ("arena/counts.csv", (1_670_250, 129, 0)),
    ],
)
def test_real_logs_rank_with_no_mapping(real_data, name, counts):
    report = learning.rank(real_data / "preferences" / name, plain=True)
    assert (report["votes"], len(report["models"]), len(report["annotators"])) == counts
