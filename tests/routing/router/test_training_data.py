import pytest
from django.apps import apps
from django.core.management import CommandError

from routing.router.batches import BatchList
from routing.router.models import StoredLine
from routing.router.vote_scores import vote_examples
from support.routing import PRICES, fresh, scored, trajectory
from support.rows import row
from tiebreak.progress import silent


def unpriced(**fields):
    return [{**row, "scores": {"misspelt": 1}} for row in scored(20, seed=5, **fields)]


def test_broken_and_unpaired_lines_are_counted_and_pair_across_imports(trained, retrain, jsonl, load):
    path = jsonl([*trajectory("a", "one"), trajectory("b", "two")[0], {"type": "outcome"}])
    path.write_text(path.read_text() + '{"type": "deci\n')
    result = retrain("--in", path)
    assert [result[name] for name in ("decision", "paired", "unpaired", "malformed")] == ["below-threshold", 1, 1, 2]
    assert f"{path}, line 4: " in result["malformed_lines"][0]
    assert load([trajectory("b", "two")[1]], "--kind", "trajectories")["added"] == 1
    assert [retrain()[name] for name in ("paired", "unpaired")] == [2, 0]
    assert retrain(rows=[])["decision"] == "no-data"


def test_votes_become_trust_weighted_scores(project, load, retrain, prices):
    sides = dict(zip(("model_a", "model_b"), PRICES, strict=True))
    votes = [(0, "a", "one"), (0, "b", "two"), (0, "a", "out"), (1, "both_bad", "one"), (2, "tie", "one")]
    load([row(number, **sides, winner=winner, annotator=name) for number, winner, name in votes])
    annotators = apps.get_model("annotations.Annotator").objects
    for name, weight in (("one", 1), ("two", 0.25), ("out", 0)):
        annotators.filter(name=name).update(fixed_weight=weight)
    found = {entry.line.task: entry.line.scores for entry in vote_examples(BatchList(project), silent)}
    assert found == {
        "Question 0?": pytest.approx({"cheap": 0.8, "dear": 0.2}),
        "Question 1?": {"cheap": 0, "dear": 0},
        "Question 2?": {"cheap": 0.5, "dear": 0.5},
    }
    result = retrain("--prices", prices)
    assert (result["decision"], result["reference_rows"]) == ("swap", 3)
    assert retrain()["untried_rows"] == 0


def test_a_file_with_an_unpriced_model_does_not_stop_later_retrains(trained, retrain):
    with pytest.raises(CommandError, match=r"No price for 'misspelt'.*Nothing was stored"):
        retrain(rows=unpriced())
    assert StoredLine.objects.count() == 400
    result = retrain("--filter-source", "judge", rows=fresh(source="judge") + unpriced(source="agent"))
    assert (result["paired"], result["filtered_out"], result["decision"]) == (200, 20, "swap")


def test_outcomes_of_an_unpriced_model_wait_for_its_price(project, trained, retrain, api):
    curator, base = api("curator"), "/api/v1/projects/study/"
    mixed = [{**row, "scores": {**row["scores"], "misspelt": 1}} for row in fresh()]
    assert curator.post(f"{base}outcomes/", {"rows": mixed + unpriced()}).status_code == 201
    result = retrain()
    assert (result["decision"], result["production_rows"], result["metrics"]["models"]) == ("swap", 200, 2)
    assert project.gate_decisions.last().reason.endswith("Left out for want of a price: misspelt.")
    curator.post(f"{base}router/prices/", {"misspelt": {"input": 1, "output": 1}})
    result = retrain("--dry-run")
    assert (result["production_rows"], result["metrics"]["models"]) == (220, 3)
