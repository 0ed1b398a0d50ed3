import pytest
from django.core.management import CommandError

from routing.router.models import RETRAIN
from support.routing import fresh, scored
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent


def test_imported_scores_are_reference_rows_only_until_there_is_a_router(project, load, retrain, prices):
    assert retrain()["decision"] == "no-data"
    load(scored(400), "--kind", "scores")
    assert retrain("--prices", prices)["reference_rows"] == 400
    assert load(scored(400), "--kind", "scores")["duplicates"] == 400
    load(fresh(), "--kind", "scores")
    result = run_now(RETRAIN, project, progress=silent)
    assert (result["decision"], result["reference_rows"], result["production_rows"]) == ("swap", 400, 200)


def test_scores_on_another_scale_are_refused(load):
    with pytest.raises(CommandError, match="from 0 to 1, or be true or false, and those in elm, fir do not"):
        load([{"prompt": "Add 2", "elm": 7, "fir": 9}], "--kind", "scores")
