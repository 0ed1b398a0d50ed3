"""The columns that no field is read from become metadata."""

import csv
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet

from annotations.models import Comparison, Judgment
from annotations.stored_slices import ProjectSlicer
from support.results import exported
from support.rows import row
from support.workbooks import workbook
from tiebreak.projects.models import Project

PAIR = {"prompt": "Sides?", "response_a": "Six.", "response_b": "Five."}
TOPIC = {"topic": "shapes"}
CHATS = {
    f"conversation_{side}": [{"role": "user", "content": "Sides?"}, {"role": "assistant", "content": side}]
    for side in "ab"
}
LEFT = {"from_name": "best", "type": "pairwise", "value": {"selected": "left"}}
RANKED = [{"value": [{"value": f"answer_{n}", "rank": n} for n in (1, 2, 3)], "user_id": "u", "status": "submitted"}]
SHAPES = {
    "flat": PAIR | TOPIC | {"winner": "a"},
    "annotator columns": PAIR | TOPIC | {"rater_1": "a", "rater_2": "b"},
    "battles": CHATS | TOPIC | {"model_a": "alder", "model_b": "birch", "winner": "model_a", "turn": 1},
    "chosen": TOPIC | {"prompt": "Sides?", "chosen": "Six.", "rejected": "Five.", "margin": 2},
    "pool": TOPIC | {"prompt": "Sides?", "generations": ["6", "5", "4"], "ratings": [3, 2, 1], "models": list("xyz")},
    "columns": TOPIC | {"prompt": "Sides?", "x_response": "6", "y_response": "5", "x_score": 2, "y_score": 1},
    "both orders": PAIR | TOPIC | {"g1_winner": "tie", "g2_winner": "tie", "g1_judgment": "Alike.", "g2_judgment": "."},
    "mturk": {
        **{f"Input.{name}": cell for name, cell in (PAIR | TOPIC).items()},
        **{"HITId": "H1", "AssignmentId": "A1", "WorkerId": "W1", "Reward": "$0.10", "Answer.winner": "a"},
    },
    "toloka": {
        **{f"INPUT:{name}": cell for name, cell in (PAIR | TOPIC).items()},
        **{"OUTPUT:result": "a", "GOLDEN:result": "a", "ASSIGNMENT:worker_id": "W1", "ASSIGNMENT:link": "x"},
    },
    "label studio": {"id": 1, "data": PAIR | TOPIC, "annotations": [{"completed_by": 1, "result": [LEFT]}]},
    "label studio rows": PAIR | TOPIC | {"annotation_id": 1, "lead_time": 9, "choice": "a", "updated_at": "2025"},
    "argilla": {
        "fields": {"prompt": "Sides?", "answer_1": "6", "answer_2": "5", "answer_3": "4"} | TOPIC,
        "responses": {"order": RANKED},
    },
}


def stored(model=Judgment):
    return [json.loads(one or "null") for one in model.objects.order_by("pk").values_list("metadata", flat=True)]


def slices(slug, *keys):
    slicer = ProjectSlicer(Project.objects.get(slug=slug))
    fields = [f"metadata.{key}" for key in keys]
    return {name: {value: len(votes) for value, votes in slicer.groups(name).items()} for name in fields}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_keeps_an_extra_column_and_nothing_that_it_reads(load, shape):
    report = load([SHAPES[shape]])
    assert stored() == [TOPIC] * report["added"] != []
    assert any(note.startswith("Extra columns, taken as metadata") and "topic." in note for note in report["notes"])


@pytest.mark.parametrize("shape", SHAPES)
def test_the_votes_are_the_same_without_metadata(load, shape):
    record = SHAPES[shape] | {"metadata": {"source": "web"}}
    added = load([record], "--map", "metadata=")["added"]
    assert stored() == [None] * added != []
    assert load([record])["duplicates"] == added


def test_gold_and_waiting_rows_leave_it_with_their_comparisons(load):
    load([row(1, winner="a", topic="gold")], "--kind", "gold")
    load([row(2, topic="waiting")])
    assert stored(Comparison) == [{"topic": "gold"}, {"topic": "waiting"}]


@pytest.mark.parametrize(
    ("given", "topic", "expected"),
    [
        ({"topic": "own", "n": 1}, "extra", {"topic": "own", "n": 1}),
        ({"topic": None}, "extra", {"topic": "extra"}),
        ("a note", "extra", {"topic": "extra", "metadata": "a note"}),
        (["a note"], " ", ["a note"]),
        (None, [], None),
    ],
)
def test_a_metadata_column_loses_nothing(load, given, topic, expected):
    load([row(winner="a", metadata=given, topic=topic)])
    assert stored() == [expected]


def test_every_container_gives_the_same_slices(project, command, tmp_path):
    extras = [
        {"level": 1.0, "hard": True, "tags": ["x", "y"], "about": {"lang": "en"}, "day": datetime(2025, 1, 2)},  # noqa: DTZ001
        {"level": float("nan"), "hard": False, "tags": [], "about": {"lang": None}, "day": None},
    ]
    rows = [row(number, winner="a", **more) for number, more in enumerate(extras)]
    grid = [list(rows[0]), *(["" if cell is None else str(cell) for cell in one.values()] for one in rows)]
    (tmp_path / "t.jsonl").write_text("".join(json.dumps(one, default=datetime.isoformat) + "\n" for one in rows))
    (tmp_path / "t.xlsx").write_bytes(workbook(grid))
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(grid)
    for ending in ("jsonl", "xlsx", "parquet", "csv"):
        command("import", ending, tmp_path / f"t.{ending}")
        assert slices(ending, "about.lang", "day", "hard", "level", "tags") == {
            "metadata.about.lang": {"en": 1, "(none)": 1},
            "metadata.day": {"2025-01-02": 1, "(none)": 1},
            "metadata.hard": {"false": 1, "true": 1},
            "metadata.level": {"1": 1, "(none)": 1},
            "metadata.tags": {"x": 1, "y": 1, "(none)": 1},
        }


def test_values_that_json_cannot_hold_fail_no_row_and_survive_an_export(load, command, tmp_path):
    odd = {"blob": b"\xff\x00", "price": Decimal("1.50"), "day": date(2025, 1, 2), "far": float("inf")}
    parquet.write_table(pa.Table.from_pylist([row(1, winner="a", **odd)]), tmp_path / "t.parquet")
    command("import", "study", tmp_path / "t.parquet")
    load(
        [
            row(
                2,
                winner="a",
                huge=10**400,
                cell='["\\u0000", NaN]',
                broken="['half",
                deep=json.loads("[" * 98 + "]" * 98),
            )
        ]
    )
    before = stored()
    assert before == [
        {"blob": "\ufffd\ufffd", "price": "1.50", "day": "2025-01-02"},
        {"huge": str(10**400), "cell": ["\ufffd"], "broken": "['half"},
    ]
    assert [one["metadata"] for one in exported(command, tmp_path, "judgments")] == before
    command("import", "copy", tmp_path / "study-judgments.jsonl")
    assert stored() == before * 2
    assert slices("copy", "huge") == {"metadata.huge": {str(10**400): 1, "(none)": 1}}


def test_long_cells_are_left_out_and_noted(load):
    texts = {f"text{letter}x": letter * (900 + at) for at, letter in enumerate("pqrst")}
    notes = load([row(winner="a", embedding=[0.125] * 400, essay="x" * 1001, **texts, **TOPIC)])["notes"]
    assert list(stored()[0]) == [*list(texts)[:4], "topic"]
    assert notes[1].startswith("Ignored columns: embedding, essay, texttx.")
    assert notes[2].startswith("Cells over 1,000 characters")


def test_nothing_is_kept_that_identifies_a_worker(load):
    personal = {"Rater name": "Ann Lee", "PROLIFIC_PID": "5f", "session_id": "s", "ip": "192.0.2.1", "curator": "Bo"}
    hidden = {"contact": "ann@example.com", "client": {"user_id": 7, "os": "linux"}}
    notes = load([row(winner="a", annotator="r1", rater_country="NZ", **personal, **hidden)])["notes"]
    assert stored() == [{"rater_country": "NZ", "client": {"os": "linux"}}]
    assert notes[1].startswith(f"Ignored columns: {', '.join(personal)}.")


def test_a_column_that_is_switched_off_or_derived_is_not_kept(load):
    derived = {"quality": "high", "weight": 1, "comparison_id": 7, "Unnamed: 0": 0}
    load([row(winner="a", date="2025-01-02", tools={"search": True}, **derived)], "--map", "time=")
    assert stored() == [None]


def test_a_column_named_simulated_does_not_relabel_peoples_votes(load):
    load([row(winner="a", simulated=True)])
    assert slices("study", "simulated") == {"metadata.simulated": {"true": 1}}
    assert not Judgment.objects.filter(metadata__contains='"simulated":true').exists()


def test_a_column_that_first_comes_late_is_kept(load):
    load([*(row(number, winner="a") for number in range(250)), row(-1, winner="a", **TOPIC)])
    assert stored()[-2:] == [None, TOPIC]


def test_a_log_without_texts_is_sliced_by_its_turns(project, load):
    load([{"question_id": 81, "turn": turn, "model_a": "x", "model_b": "y", "winner": "a"} for turn in (1, 2)])
    assert list(ProjectSlicer(project).groups("turns")) == ["1", "2"]
