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


def test_an_evaluation_says_when_scores_are_estimated(trained, project, jsonl):
    def said(rows):
        out = io.StringIO()
        call_command("router", "evaluate", project.slug, "--in", str(jsonl(rows)), stdout=out)
        return out.getvalue()

    whole = scored(20, seed=6)
    assert "estimated" not in said(whole)
    assert "Missing scores are estimated" in said([{**row, "scores": {"cheap": 1}} for row in whole])
