import json

from annotations.crowds.anonymisation import anonymise
from annotations.models import Annotator
from learning import jobs
from learning.jobs import UPDATE
from learning.versions.models import ModelVersion
from learning.versions.swapping import activate, roll_back
from support.crowd import new_annotator, vote_on_next
from support.disputed import swayed_study
from support.rows import row
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure
from tiebreak.webhooks.models import Delivery, Event


def news(event):
    return [delivery.payload["data"] for delivery in Delivery.objects.filter(event=event).order_by("pk")]


def test_a_study_finishes_once_and_again_after_it_reopens(project, webhook, load, command):
    def finishes_after_the_job():
        run_now(UPDATE, project, progress=silent)
        return [(data["reason"], data["votes"]) for data in news(Event.STUDY_FINISHED)]

    def refit_after(**changes):
        configure(project, changes, actor="test")
        command("fit", "study")

    load([row(0, winner="a")])
    # No batch ever fills, and imported votes alone finish nothing.
    refit_after(overlap=1, max_overlap=1, update_mode="mini-batch", batch_votes=100)
    load([row(1), row(2)])
    annotator = new_annotator(project)
    vote_on_next(annotator)
    assert finishes_after_the_job() == []
    vote_on_next(annotator)
    assert not Delivery.objects.exists()
    assert finishes_after_the_job() == [("no_votes_wanted", 3)]
    refit_after(name="Renamed")
    assert len(finishes_after_the_job()) == 1

    load([row(3), row(4)])
    refit_after(budget_votes=3)
    vote_on_next(annotator)
    assert finishes_after_the_job() == [("no_votes_wanted", 3), ("budget_spent", 4)]


def test_a_refit_that_missed_the_last_vote_leaves_the_news_to_the_next(project, webhook, load, command, monkeypatch):
    configure(project, {"overlap": 1, "max_overlap": 1}, actor="test")
    load([row(0)])
    annotator, store = new_annotator(project), jobs.store_fit
    monkeypatch.setattr(jobs, "store_fit", lambda fit: (vote_on_next(annotator), store(fit))[1])
    command("fit", "study")
    assert news(Event.STUDY_FINISHED) == []
    command("fit", "study")
    assert [data["votes"] for data in news(Event.STUDY_FINISHED)] == [1]


def test_an_annotator_is_news_once_and_anonymising_reaches_the_log(webhook, load, command):
    rows = swayed_study()
    load(rows)
    command("fit", "study")
    load([row(999, annotator="lefty", winner="a")])
    command("fit", "study")
    [data] = news(Event.ANNOTATOR_FLAGGED)
    lefty = Annotator.objects.get(name="lefty")
    assert (data["annotator"], data["flags"][0]) == ({"id": lefty.pk, "name": "lefty"}, "one_sided")
    assert not any(one["prompt"] in json.dumps(data) for one in rows)
    anonymise(lefty, actor="test")
    assert news(Event.ANNOTATOR_FLAGGED)[0]["annotator"]["name"] == lefty.name != "lefty"


def test_every_swap_is_news_without_the_curators_words(project, webhook):
    for number in (1, 2):
        version = ModelVersion.objects.create(project=project, kind="toy", number=number, settings={}, metrics={})
        activate(version, actor="test")
    roll_back(project, "toy", actor="test", reason="private words")
    swaps = news(Event.VERSION_SWAPPED)
    moves = [(data["decision"], data["previous"], data["version"]) for data in swaps]
    assert moves == [("activation", None, 1), ("activation", 1, 2), ("rollback", 2, 1)]
    assert "private" not in json.dumps(swaps)


def test_a_withdrawal_that_stops_a_version_is_news_and_its_preview_is_not(project, webhook, load, command):
    batch = load([row(number, winner="a") for number in range(9)])["batch"]
    command("project", "study", "--set", "reward_epochs=1")
    command("reward", "train", "study", "--force", "--encoder", "lexical")
    for flags in (["--dry-run"], [], ["--undo"]):
        command("retract", "study", batch, *flags)
    moves = [(one["decision"], one["version"], one["withdrawn"]) for one in news(Event.VERSION_SWAPPED)]
    assert moves == [("swap", 1, []), ("fallback", None, [f"import {batch} was retracted"]), ("reinstatement", 1, [])]
