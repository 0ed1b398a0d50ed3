from routing.router.examples import Example, join_trajectories, merge_by_task
from routing.router.formats import parse_line
from support.routing import trajectory


def joined(records):
    rows, unpaired = join_trajectories(Example(parse_line(record)) for record in records)
    return [row.line for row in rows], len(unpaired)


def test_the_latest_decision_and_outcome_join_whatever_their_order():
    late = trajectory("h", "new words", "2026-02-01T00:00:00Z", model="dear", quality=0, source="judge")
    (row,), unpaired = joined([*late[::-1], *trajectory("h", "old words"), trajectory("alone", "x")[0]])
    assert (row.task, row.scores, row.source, row.tier, unpaired) == ("new words", {"dear": 0}, "judge", "mid", 1)


def test_scores_outrank_quality_and_the_openrouter_name_outranks_the_model():
    decision, outcome = trajectory("h", "task", quality=0.25)
    assert joined([{**decision, "openrouter_model": "vendor/x"}, outcome])[0][0].scores == {"vendor/x": 0.25}
    assert joined([decision, {**outcome, "scores": {"a": 1, "b": None}}])[0][0].scores == {"a": 1}


def test_repeats_of_a_task_are_one_row_of_means():
    tables = [{"a": 1}, {"a": 0, "b": 1}]
    (row,) = merge_by_task(Example(parse_line({"task": "t", "scores": scores})) for scores in tables)
    assert row.line.scores == {"a": 0.5, "b": 1}
