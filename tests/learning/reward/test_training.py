import pytest
from django.core.management import CommandError

from learning.encoder.encoders import DEFAULT
from learning.reward.dataset import load_dataset
from learning.reward.training import TRAIN
from tiebreak.errors import BadInput
from tiebreak.jobs.queue import cancel
from tiebreak.jobs.worker import run, run_now
from tiebreak.progress import silent

from .study import is_held_out, vote


@pytest.mark.parametrize(("encoder", "sentences"), [("lexical", 100), (DEFAULT, 24)])
def test_it_sees_a_wrong_ending(default_encoder, load, reward, jsonl, encoder, sentences):
    body = "We carry the tens over, and then we add up the columns. " * sentences
    right, wrong = f"{body}So all is checked and right.", f"{body}So all is guessed and wrong."
    load([{"prompt": f"Sum {at}?", "chosen": right, "rejected": wrong} for at in range(60)])
    assert reward("train", "--encoder", encoder)["decision"] == "swap"
    (pair,) = reward("score", "--in", jsonl([{"prompt": "Sum?", "response_a": right, "response_b": wrong}]))["scores"]
    assert pair["score_a"] > pair["score_b"] + 0.01


def test_the_gate_refuses_the_same_model_takes_a_better_one_and_rolls_back(trained, load, reward, project):
    assert reward("train")["decision"] == "no-improvement"
    load([vote(number, right=False, count=9) for number in range(60)], "--identical", "new")
    assert reward("train", "--dry-run")["decision"] == "would-swap"
    assert reward("train")["version"] == 2
    assert reward("evaluate")["accuracy"] == 1
    assert reward("rollback")["version"] == 1
    assert reward("evaluate")["accuracy"] == 0


@pytest.mark.parametrize("held_out", [False, True])
def test_one_vote_gives_a_first_version_only_by_force(load, reward, held_out):
    assert reward("train")["decision"] == "no-data"
    load([next(vote(n) for n in range(99) if is_held_out(n) == held_out)])
    assert reward("train")["decision"] == "below-threshold"
    with pytest.raises(CommandError, match="no reward model yet"):
        reward("score")
    first = reward("train", "--force")
    assert (first["swapped"], first["metrics"]["accuracy"]) == (True, None)
    with pytest.raises(CommandError, match="No held-out prompt"):
        reward("evaluate")
    assert reward("train")["decision"] == "below-threshold"
    assert reward("train", "--force")["version"] == 2


def test_a_first_version_that_does_not_beat_guessing_does_not_serve(load, reward, signed_in):
    load([vote(number, right=not is_held_out(number)) for number in range(60)])
    result = reward("train")
    assert (result["swapped"], result["version"]) == (False, None)
    assert "serves once it beats guessing" in result["reason"]
    assert "Train and serve untested" in signed_in("curator").get("/admin/p/study/reward/").text


def test_gold_excluded_and_textless_votes_are_left_out(load, project):
    load([vote(1), vote(2), vote(3, annotator="annotator-1"), {"model_a": "x", "model_b": "y", "winner": "a"}])
    load([vote(2)], "--kind", "gold")
    project.annotator_set.update(status="excluded")
    assert {prompt for prompt, _ in load_dataset(project, silent).examples.replies} == {"Question 1?"}


def test_cancelling_stores_nothing(load, reward, project, monkeypatch):
    monkeypatch.setattr("tiebreak.jobs.queue.PROGRESS_SECONDS", 0)
    load([vote(number) for number in range(9)])
    with pytest.raises(BadInput, match="cancelled"):
        run_now(TRAIN, project, progress=lambda _, __, doing: "epoch 2" in doing and cancel(project.jobs.first()))
    assert not project.gate_decisions.exists()


def test_excluding_a_voter_stops_it_until_it_is_trained_without_them(load, reward, command, project):
    load([vote(number) for number in range(60)])
    load([vote(number, annotator="ann") for number in range(60, 70)])
    load([vote(next(filter(is_held_out, range(70, 99))), annotator="held-out")])
    reward("train")

    def decide(name, decision, *flags):
        return command("curate", "study", name, "--decision", decision, "--reason", "Because.", *flags)

    decide("held-out", "exclude")
    assert reward("score")["version"] == 1
    preview = decide("ann", "exclude", "--preview")
    for decision, *flags in (["exclude"], ["weigh", "--weight", 0]):
        decide("ann", decision, *flags)
        with pytest.raises(CommandError, match=r"No reward model serves .* annotator \d+ no longer count"):
            reward("score")
        decide("ann", "reinstate")
        assert reward("score")["version"] == 1
    assert "would stop serving" in preview["notes"][0]
    assert "has stopped serving" in command("curate", "study", "ann", "--kind", "model")["notes"][0]
    for job in project.jobs.filter(status="waiting").order_by("pk"):
        run(job.pk)
    assert (reward("score")["version"], project.jobs.filter(status="failed").count()) == (2, 0)


def test_a_text_that_is_replaced_while_retracted_taints_it_for_good(trained, command, reward, project):
    batch = project.imports.get().pk
    command("retract", "study", batch)
    command("erase", "study", "--containing", "Sorry", "--replace", "Alas", "--yes")
    command("retract", "study", batch, "--undo")
    with pytest.raises(CommandError, match="No reward model serves"):
        reward("score")
    assert reward("train")["version"] == 2
    assert [one["withdrawn"] for one in command("versions", "study")["versions"]] == [["a text was erased"], []]


def test_a_text_that_is_replaced_during_training_voids_the_run(load, reward, command, project):
    load([vote(number) for number in range(60)])
    pending = [("erase", "study", "--containing", "Sorry", "--replace", "Alas", "--yes")]

    def meanwhile(done, total, doing):
        if "epoch" in doing and pending:
            command(*pending.pop())

    assert run_now(TRAIN, project, progress=meanwhile)["decision"] == "withdrawn"
    run(project.jobs.get(kind=TRAIN, status="waiting").pk)
    assert reward("score")["version"] == 1
