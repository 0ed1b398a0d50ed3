import pytest

from routing.router.joining import Entry, by_task, join
from routing.router.lines import parse_line
from support.routing import trajectory
from tiebreak.errors import BadInput


def joined(records):
    rows, unpaired = join(Entry(parse_line(record)) for record in records)
    return [row.line for row in rows], len(unpaired)


def test_the_latest_decision_and_outcome_join_whatever_their_order():
    late = trajectory("h", "new words", "2026-02-01T00:00:00Z", model="dear", quality=0, source="judge")
    (row,), unpaired = joined([*late[::-1], *trajectory("h", "old words"), trajectory("alone", "x")[0]])
    assert (row.task, row.scores, row.source, row.tier, unpaired) == ("new words", {"dear": 0}, "judge", "mid", 1)


def test_scores_outrank_quality_and_the_openrouter_name_outranks_the_model():
    decision, outcome = trajectory("h", "task", quality=0.25)
    assert joined([{**decision, "openrouter_model": "vendor/x"}, outcome])[0][0].scores == {"vendor/x": 0.25}
    assert joined([decision, {**outcome, "scores": {"a": 1, "b": None}}])[0][0].scores == {"a": 1}


@pytest.mark.parametrize(("complexity", "tier"), [(0, "cheap"), (0.339, "cheap"), (0.34, "mid"), (0.67, "strong")])
def test_tiers(complexity, tier):
    assert parse_line({**trajectory("h", "task")[0], "complexity": complexity}).tier == tier


def test_repeats_of_a_task_are_one_row_of_means():
    tables = [{"a": 1}, {"a": 0, "b": 1}]
    (row,) = by_task(Entry(parse_line({"task": "t", "scores": scores})) for scores in tables)
    assert row.line.scores == {"a": 0.5, "b": 1}


def test_a_key_ignores_how_the_row_was_saved():
    cells = parse_line({"task": "t", "scores": '{"b": "0.5", "a": 1.0}', "embedding": "[1, 2]"})
    assert cells.key() == parse_line({"task": "t", "scores": {"a": 1, "b": 0.5}, "embedding": [1.0, 2.0]}).key()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scores": {"a": 1.5}}, "scores.a must be a number from 0 to 1"),
        ({"scores": {"a": None}}, "scores is missing"),
        ({"scores": [1]}, "must be an object"),
        ({"scores": {" ": 1}}, "name is empty"),
        ({"task": " "}, "task is missing"),
        ({"costs": {"a": -1}}, "costs.a"),
        *(({"embedding": bad}, "finite numbers") for bad in ([1, float("nan")], [10**400], ["1"], [[1]], 3)),
        ({"type": "outcome"}, "task_hash is missing"),
    ],
)
def test_a_bad_row_says_why(change, cause):
    with pytest.raises(BadInput, match=cause):
        parse_line({"task": "t", "scores": {"a": 1}, **change})
