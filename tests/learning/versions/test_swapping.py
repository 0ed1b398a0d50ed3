from functools import partial

import numpy as np
import pytest

from annotations.curation import decide
from annotations.models import Judgment
from learning.encoder.encoders import pin
from learning.stats.gate import Verdict
from learning.versions.lineage import Lineage
from learning.versions.models import GateDecision, ModelVersion
from learning.versions.serving import active_model, active_version
from learning.versions.swapping import Candidate, roll_back, submit
from support.crowd import at_once
from support.rows import row
from tiebreak.errors import Conflict
from tiebreak.jobs import models, queue
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent


@pytest.fixture
def train(project, monkeypatch):
    """Puts forward a model that is one number, through a real job."""

    def job(context):
        given = dict(context.arguments)
        lineage = Lineage().plus({Judgment: given.pop("votes", ())})
        candidate = Candidate(
            {"value": np.array(given.pop("value"))}, pin("lexical"), "1.1", {}, {"loss": 0.5}, lineage
        )
        against = None if given.pop("first", False) else active_version(project, "toy")
        return submit(context, "toy", Verdict(given.pop("decision"), "Because."), candidate, against=against, **given)

    monkeypatch.setitem(models.KINDS, "toy", None)
    del models.KINDS["toy"]
    queue.register("toy", job, label="Toy")
    return lambda value, decision="swap", **more: run_now(
        "toy", project, {"value": value, "decision": decision, **more}, progress=silent
    )


def value_of(version):
    return int(version.arrays()["value"])


def test_swaps_reach_a_running_process_and_rollbacks_walk_back(project, train):
    with pytest.raises(Conflict, match="no toy model yet"):
        active_model(project, "toy", value_of)
    served = []
    for value, decision in ((1, "swap"), (2, "regression"), (3, "swap"), (4, "swap")):
        train(value, decision)
        served.append(active_model(project, "toy", value_of))
    for _ in range(2):
        roll_back(project, "toy", actor="curator")
        served.append(active_model(project, "toy", value_of))
    assert served == [1, 1, 3, 4, 3, 1]
    with pytest.raises(Conflict, match="no earlier"):
        roll_back(project, "toy", actor="curator")
    with pytest.raises(TypeError):
        active_version(project, "toy").save()


def test_a_dry_run_stores_nothing_and_a_held_version_waits_for_a_curator(project, train, api, signed_in):
    assert train(1, dry_run=True)["decision"] == "would-swap"
    assert not GateDecision.objects.exists()
    train(1)
    assert (train(2, hold=True)["swapped"], active_model(project, "toy", value_of)) == (False, 1)
    held, web = ModelVersion.objects.get(number=2), signed_in("curator", "in-the-admin")
    assert "Awaits approval" in web.get(f"/admin/p/study/versions/modelversion/{held.pk}/change/").text
    client = api("curator")
    assert client.post(f"/api/v1/versions/{held.pk}/activate/", {}, "json").data["swapped"]
    assert [one["active"] for one in client.get("/api/v1/projects/study/versions/").data["results"]] == [True, False]
    for _ in range(2):
        web.post(f"/admin/p/study/versions/modelversion/{held.pk}/swap/", {"rollback": ""})
    assert active_model(project, "toy", value_of) == 1


@pytest.mark.django_db(transaction=True)
def test_of_runs_that_judged_against_the_same_version_only_one_swaps(project, train):
    results = at_once(lambda value: train(value, first=True), [1, 2, 3])
    assert sum(result["swapped"] for result in results) == ModelVersion.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_whichever_commits_first_of_a_swap_and_a_withdrawal_nothing_tainted_serves(project, train, load):
    load([row(number, winner="a", annotator=f"voter-{number}") for number in range(5)])
    for vote in Judgment.objects.select_related("annotator"):
        swap = partial(train, vote.pk, votes=[vote.pk])
        exclusion = partial(decide, project, [vote.annotator], "exclude", actor="curator", reason="Careless.")
        assert at_once(lambda act: act(), [swap, exclusion])[0]["decision"] in ("swap", "withdrawn")
        assert active_version(project, "toy") is None
