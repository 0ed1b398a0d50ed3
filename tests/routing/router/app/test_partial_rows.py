import io

import pytest
from django.core.management import CommandError, call_command

from routing.router.models import StoredLine
from support.routing import fresh, scored


def unpriced(**fields):
    return [{**row, "scores": {"misspelt": 1}} for row in scored(20, seed=5, **fields)]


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


def test_a_file_of_nothing_but_broken_lines_is_no_data(trained, retrain, tmp_path):
    path = tmp_path / "trajectories.jsonl"
    for text, malformed in (('{"type": "deci', 1), ('{"type": "deci\nsion"}\n', 2), ("{bad\nworse\n{\n", 3)):
        path.write_text(text)
        result = retrain("--in", path)
        assert (result["decision"], result["malformed"]) == ("no-data", malformed)


def test_an_evaluation_says_when_scores_are_estimated(trained, project, jsonl):
    def said(rows):
        out = io.StringIO()
        call_command("router", "evaluate", project.slug, "--in", str(jsonl(rows)), stdout=out)
        return out.getvalue()

    whole = scored(20, seed=6)
    assert "estimated" not in said(whole)
    assert "Missing scores are estimated" in said([{**row, "scores": {"cheap": 1}} for row in whole])
